"""Training a model."""

import hashlib
import logging
import math
import os
import shutil
import time
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

import octavo
from octavo import synthesis as synthesisers
from octavo.api.reading import Words, read_dataset, read_unlabelled
from octavo.core.arrays import Bytes
from octavo.core.errors import OctavoError
from octavo.core.extras import require
from octavo.core.scan import DataSet, digest
from octavo.core.work import Progress, silent
from octavo.inference.model import Model
from octavo.io.files import PathLike
from octavo.io.inputs import scans_in
from octavo.io.models import CHECKPOINTS, require_room
from octavo.recipes.settings import RECIPES, Settings

if TYPE_CHECKING:
    from octavo.engine.loop import Run

log = logging.getLogger(__name__)

DEFAULT_MINUTES = 5.0
CLOSING_SECONDS = 1.2  # Export, and the interpreter's own start and exit.
MAX_UNLABELLED = 500


def require_training() -> None:
    """Name the extra that training needs, if it is missing."""
    require("train", "torch", "onnx", "safetensors")
    os.environ.setdefault("PYTORCH_ENABLE_MPS_FALLBACK", "1")  # Apple GPUs lack some operations.


def join_processes(device: str = "auto") -> None:
    """Share all later training with the other processes that `accelerate launch` has started.

    Each of them must then make the same calls. Without a launcher, this does nothing.
    """
    if os.environ.get("WORLD_SIZE", "1") != "1":
        require("ddp", "torch", "accelerate")
        from octavo.engine import devices, processes

        processes.join(devices.choose(device, tried=False))
        if not processes.leads():
            logging.getLogger("octavo").setLevel(logging.ERROR)


def writes() -> bool:
    """Whether this process is the one, of those that train together, to write the outcome."""
    from octavo.engine.processes import leads

    return leads()


def start(
    minutes: float | None, steps: int | None, seed: int, progress: Progress, device: str
) -> Run:
    """Check a budget, start its clock, and load PyTorch."""
    started = time.monotonic()
    if minutes is not None and steps is not None:
        raise OctavoError("both minutes and steps are given; give one of them")
    minutes = DEFAULT_MINUTES if minutes is None and steps is None else minutes
    if not 0 < (minutes or steps or 0) < math.inf or seed < 0:
        raise OctavoError("minutes or steps must be above zero, and the seed can't be negative")
    require_training()
    from octavo.engine import devices, processes
    from octavo.engine.loop import Run

    seconds, shown = 60 * (minutes or 0) - CLOSING_SECONDS, progress if writes() else silent
    device = processes.GROUP.device or devices.choose(device)
    return Run(steps, seconds, started, seed, progress=shown, device=device)


def resumable(run: Run, folder: PathLike | None, *inputs: object) -> Run:
    """The run with checkpoints in `folder`, which only a run on the same inputs will take up.

    Minutes may change on resuming: schedules follow the share done, not the clock.
    """
    if folder is None:
        return run
    Path(folder).mkdir(parents=True, exist_ok=True)  # Fail now, not after the training.
    whole = hashlib.sha256(repr((octavo.__version__, run.steps, run.seed, *inputs)).encode())
    return replace(run, folder=Path(folder), fingerprint=whole.hexdigest())


def unlabelled_pictures(folder: PathLike | None) -> list[Bytes]:
    """An even sample of a folder's B-scans."""
    if folder is None:
        return []
    return read_unlabelled(Path(folder), scans_in(Path(folder)), MAX_UNLABELLED)


def train(
    data: DataSet | PathLike,
    out: PathLike | None = None,
    *,
    minutes: float | None = None,
    steps: int | None = None,
    recipe: str = "default",
    synthesis: str = "default",
    unlabelled: PathLike | None = None,
    settings: Settings | None = None,
    seed: int = 0,
    layers: Words = None,
    regions: Words = None,
    patient_pattern: str | None = None,
    resize_masks: bool = False,
    from_scratch: bool = False,
    overwrite: bool = False,
    device: str = "auto",
    progress: Progress = silent,
) -> Model:
    """Train on a data set for `minutes` in all (5 by default), or for `steps`, which repeats.

    The default recipe starts from the built-in model, unless `from_scratch`.
    With `out`, the model is saved there, and a run that was stopped resumes from there.
    `unlabelled` is a folder of scans without masks, and `settings` are for the papers' methods.
    `layers`, `regions` and `patient_pattern` are those of `read_dataset`.
    """
    run = start(minutes, steps, seed, progress, device)
    from octavo.recipes import training
    from octavo.recipes.plan import Plan

    recipe = RECIPES[0] if recipe.casefold() == "default" else recipe.casefold()
    synthesis = synthesisers.known(synthesis, recipe)
    pictures = unlabelled_pictures(unlabelled)
    settings = settings or Settings()
    if minutes or steps:  # A budget that is given wins over a preset's.
        settings = replace(settings, gan=replace(settings.gan, steps=0))
    plan = Plan(recipe, synthesis, seed, settings, pictures, recipe == "band" and not from_scratch)
    if out is not None:
        require_room(Path(out), overwrite)
    if not isinstance(data, DataSet):
        data = read_dataset(
            data,
            layers=layers,
            regions=regions,
            patient_pattern=patient_pattern,
            resize_masks=resize_masks,
        )
    run = resumable(run, out, data.digest(), plan, *map(digest, pictures))
    model = Model(training.train(data, plan, run))
    if out is not None and writes():
        model.save(out, overwrite)
        shutil.rmtree(Path(out, CHECKPOINTS), ignore_errors=True)
    return model
