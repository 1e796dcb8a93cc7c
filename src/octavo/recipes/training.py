"""From a data set to a model."""

import logging
from collections.abc import Sequence
from dataclasses import asdict, replace
from typing import Any

import octavo
from octavo.core.arrays import Bytes
from octavo.core.errors import OctavoError
from octavo.core.scan import DataSet
from octavo.core.work import in_threads
from octavo.engine.checkpoint import to_bytes
from octavo.engine.export import to_onnx
from octavo.engine.loop import Run
from octavo.inference.retina import locate
from octavo.io.models import ModelFiles
from octavo.recipes import band, builtin, patch, validation
from octavo.recipes.plan import Plan, Trained
from octavo.recipes.settings import PATCH_RECIPES
from octavo.synthesis.learned.settings import LEARNED

log = logging.getLogger(__name__)

FEW_STEPS = 150  # From scratch; a third of that from the built-in model.


def train(data: DataSet, plan: Plan, run: Run) -> ModelFiles:
    """Set scans aside, and train one model."""
    split = validation.split(data, plan.seed)
    if (
        split.rejoins and plan.synthesis in LEARNED
    ):  # A generator is fitted once, so none rejoins it.
        split = validation.Split(data, data, (), False)
    log.info(split.describe())
    if plan.unlabelled and split.validation:
        log.info("Their other scans, if any are among the unlabelled ones, flatter that score.")
    return package(train_on(split, plan, run), split, plan)


def train_on(split: validation.Split, plan: Plan, run: Run) -> Trained:
    """One network, by the plan's recipe."""
    of_patches = plan.recipe in PATCH_RECIPES
    if of_patches:
        plan.settings.patches.chosen(split.everything.scheme)
    _require_retinas(split.everything)
    trained = (patch.train if of_patches else band.train)(split, plan, run)
    if (steps := trained.end.step) < FEW_STEPS / (3 if plan.pretrained else 1):
        log.warning("Only %d training steps: too few for a usable model. Train longer.", steps)
    return trained


def _require_retinas(data: DataSet) -> None:
    """Segmenting leaves blank what shows no retina, so say so before the time is spent."""
    seen = in_threads(lambda scan: locate(scan.image).visible, data.scans)
    unseen = [scan.name for scan, visible in zip(data.scans, seen, strict=True) if not visible]
    fault = "no retina stands out from the background; export it bright on dark"
    if len(unseen) > len(data.scans) / 2:
        raise OctavoError(f"{unseen[0]} and {len(unseen) - 1} other scan(s): {fault}")
    for name in unseen:
        log.warning("%s: %s; kept", name, fault)


def package(trained: Trained, split: validation.Split, plan: Plan) -> ModelFiles:
    """A trained network as a model, with the record of where it came from."""
    data = split.everything
    record = {
        "synthesis": plan.synthesis,
        "seed": plan.seed,
        "pretrained": plan.pretrained,
        "data": data.digest(),
        "scans": [scan.digest() for scan in split.at(1).scans],
        "unlabelled_scans": len(plan.unlabelled),
        "unchecked": list(data.unchecked),
        "spacing": asdict(data.spacing),
        "validation": {
            "method": split.describe(),
            "scans": [scan.digest() for scan in split.validation],
            "scores": trained.validation,
        },
    }
    return _files(trained, plan.recipe, sorted({len(scan.image) for scan in data.scans}), record)


def pretrain(
    unlabelled: Sequence[Bytes], run: Run, earlier: Sequence[ModelFiles], steady: bool
) -> ModelFiles:
    """Train a model like the built-in one, afresh or on from the mean of earlier rounds'."""
    weights = builtin.averaged([files.weights for files in earlier])
    trained = (builtin.steady if steady else builtin.train)(unlabelled, run, weights)
    rounds = [files.config["training"] for files in earlier]
    record = {
        "seed": run.seed,
        "earlier_steps": max((x.get("earlier_steps", 0) + x["steps"] for x in rounds), default=0),
        "unlabelled_scans": max([len(unlabelled), *(x["unlabelled_scans"] for x in rounds)]),
        "validation": {"method": "On simulated scans.", "scores": trained.validation},
    }
    # Half precision halves what ships. Both files then hold the same rounded weights.
    halved = to_bytes(trained.network.half().state_dict())
    trained.network.float()
    return replace(_files(trained, "band", [], record), weights=halved)


def _files(trained: Trained, recipe: str, rows: list[int], record: dict[str, Any]) -> ModelFiles:
    config = {
        "octavo": octavo.__version__,
        "recipe": recipe,
        "scheme": trained.scheme.to_json(),
        "geometry": asdict(trained.geometry),
        "rows": rows,
        "settings": trained.settings,
        "training": {**record, "steps": trained.end.step, "history": trained.end.history},
    }
    network = to_onnx(trained.network, trained.example)
    return ModelFiles(config, network, to_bytes(trained.network.state_dict()))
