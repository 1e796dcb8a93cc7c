"""Rebuilding the built-in model."""

import logging
import shutil
import zlib
from collections.abc import Sequence
from pathlib import Path

from octavo.api.batches import as_paths
from octavo.api.reading import read_unlabelled
from octavo.api.training import resumable, start, writes
from octavo.core.arrays import Bytes
from octavo.core.errors import OctavoError
from octavo.core.scan import digest
from octavo.core.work import Progress, silent
from octavo.inference.model import Model
from octavo.io.description import Description
from octavo.io.files import PathLike
from octavo.io.inputs import scans_in
from octavo.io.models import CHECKPOINTS, require_room
from octavo.simulate import SCHEME

log = logging.getLogger(__name__)

STEPS = 18_000
MAX_UNLABELLED = 2000


def is_kept_aside(path: Path, patient_pattern: str) -> bool:
    """Whether a file's patient is of the fifth that `pretrain` never learns from."""
    patient = Description(patient_pattern=patient_pattern).patient_of(path.stem)
    if patient is None:
        raise OctavoError(f"{path}: no patient in its name; make the pattern cover every scan")
    return zlib.crc32(patient.encode()) % 5 == 0


def pretrain(
    out: PathLike,
    *,
    unlabelled: PathLike | None = None,
    patient_pattern: str | None = None,
    after: PathLike | Sequence[PathLike] | None = None,
    steady: bool = False,
    minutes: float | None = None,
    steps: int | None = None,
    seed: int = 0,
    device: str = "auto",
    progress: Progress = silent,
) -> Model:
    """Train a model for any scanner on simulated scans, then on `unlabelled` ones too.

    With `patient_pattern`, a fifth of the patients are kept aside for scoring. `after` is a model
    from an earlier `pretrain` to train on, or several that grew from one, whose weights are then
    averaged. With `steady`, it only learns to give coarse scans the results of sharp ones. A run
    that was stopped resumes from `out`.
    """
    run = start(
        minutes, STEPS if minutes is None and steps is None else steps, seed, progress, device
    )
    from octavo.recipes import training

    require_room(Path(out), overwrite=False)
    earlier = {folder: Model.load(folder) for folder in as_paths(after or ())}
    for folder, model in earlier.items():
        if model.scheme != SCHEME or "data" in model.training:
            raise OctavoError(f"{folder}: learned from labels; give a model that pretrain made")
    if steady and not earlier:
        raise OctavoError("steadying needs a model; give one with --after")
    pictures: list[Bytes] = []
    if unlabelled is not None:
        jobs, pattern = scans_in(Path(unlabelled)), patient_pattern
        kept = [job for job in jobs if not (pattern and is_kept_aside(job.source, pattern))]
        log.info("%d of %d unlabelled files are kept aside.", len(jobs) - len(kept), len(jobs))
        pictures = read_unlabelled(Path(unlabelled), kept, MAX_UNLABELLED)
    kind = "steady" if steady else "pretrain"
    hashes = "".join(model.hash for model in earlier.values())
    run = resumable(run, out, kind, hashes, *map(digest, pictures))
    model = Model(training.pretrain(pictures, run, [x.files for x in earlier.values()], steady))
    if writes():
        model.save(out)
        shutil.rmtree(Path(out, CHECKPOINTS), ignore_errors=True)
    return model
