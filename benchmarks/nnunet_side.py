"""The nnU-Net half of `against_nnunet.py` and `nnunet_accuracy.py`. Runs in its own environment.

python nnunet_side.py WORK [MINUTES DEVICE]

Plans a stock 2d configuration for the data set in WORK/raw, segments WORK/scans into
WORK/nnunet-out, and leaves its figures in WORK/nnunet.json.
"""

import importlib.metadata
import json
import os
import sys
import time
from pathlib import Path

import torch


def trained(plans: dict, dataset: dict, minutes: float, device: torch.device):
    """The stock trainer on all scans. Its learning rate falls by the clock, not by epochs."""
    from nnunetv2.experiment_planning.plan_and_preprocess_api import preprocess
    from nnunetv2.training.nnUNetTrainer.nnUNetTrainer import nnUNetTrainer

    preprocess([1], configurations=["2d"], num_processes=[4])
    trainer = nnUNetTrainer({**plans, "continue_training": False}, "2d", "all", dataset, device)
    trainer.on_train_start()
    trainer.network.train()
    start, steps = time.monotonic(), 0
    while (share := (time.monotonic() - start) / (60 * minutes)) < 1:
        for group in trainer.optimizer.param_groups:
            group["lr"] = trainer.initial_lr * (1 - share) ** 0.9
        trainer.train_step(next(trainer.dataloader_train))
        steps += 1
    trainer.on_train_end()
    return trainer.network.state_dict(), {"steps": steps, "batch": trainer.batch_size}


def main(work: Path, minutes: float = 0, device: str = "cpu") -> None:
    """Without `minutes`, the weights are untrained and nothing is mirrored: only time counts."""
    for name in ("raw", "preprocessed", "results"):
        os.environ[f"nnUNet_{name}"] = str(work / name)
    os.environ["nnUNet_compile"] = "false"  # noqa: SIM112
    from nnunetv2.experiment_planning import plan_and_preprocess_api as planning
    from nnunetv2.inference.predict_from_raw_data import nnUNetPredictor
    from nnunetv2.training.nnUNetTrainer.nnUNetTrainer import nnUNetTrainer
    from nnunetv2.utilities.plans_handling.plans_handler import PlansManager

    planning.extract_fingerprints([1], num_processes=2, check_dataset_integrity=not minutes)
    planning.plan_experiments([1])
    folder = next((work / "preprocessed").iterdir())
    plans = PlansManager(str(folder / "nnUNetPlans.json"))
    dataset = json.loads((folder / "dataset.json").read_text())
    configuration, where = plans.get_configuration("2d"), torch.device(device)
    network = nnUNetTrainer.build_network_architecture(
        plans, configuration, 1, plans.get_label_manager(dataset).num_segmentation_heads, False
    )
    weights, figures = (
        trained(plans.plans, dataset, minutes, where) if minutes else (network.state_dict(), {})
    )
    network.load_state_dict(weights)
    torch.set_num_threads(os.cpu_count())  # As nnUNetv2_predict does on a CPU.
    predictor = nnUNetPredictor(use_mirroring=bool(minutes), device=where, allow_tqdm=False)
    predictor.manual_initialization(
        network, plans, configuration, [weights], dataset, "nnUNetTrainer", (0, 1)
    )

    def predict(paths: list[Path], out: Path) -> float:
        out.mkdir()
        start = time.perf_counter()
        predictor.predict_from_files_sequential(
            [[str(path)] for path in paths], [str(out / path.stem) for path in paths]
        )
        return time.perf_counter() - start

    scans = sorted((work / "scans").iterdir())
    predict(scans[:2], work / "nnunet-warm")
    figures |= {
        "seconds": predict(scans, work / "nnunet-out"),
        "version": importlib.metadata.version("nnunetv2"),
        "patch": configuration.patch_size,
    }
    (work / "nnunet.json").write_text(json.dumps(figures))


if __name__ == "__main__":
    main(Path(sys.argv[1]), *map(float, sys.argv[2:3]), *sys.argv[3:])
