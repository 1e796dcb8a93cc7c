"""Fitting a synthesiser to keep, and opening one that was kept."""

from __future__ import annotations  # For `inspect.signature`: some types are never loaded.

import shutil
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from octavo import synthesis
from octavo.api.patches import as_dataset, fit_patch_gan, gan_run
from octavo.api.training import require_training, resumable, start, unlabelled_pictures, writes
from octavo.core.arrays import Array, Bytes
from octavo.core.errors import OctavoError
from octavo.core.scan import DataSet, digest
from octavo.core.work import Progress, silent
from octavo.io.datasets import survey
from octavo.io.files import PathLike
from octavo.io.generators import read_generator
from octavo.io.models import CHECKPOINTS
from octavo.recipes.settings import Settings
from octavo.synthesis.patches.settings import METHODS

if TYPE_CHECKING:
    from octavo.engine.loop import Run
    from octavo.synthesis.learned.generator import ScanGenerator
    from octavo.synthesis.patches.generator import PatchGenerator


def fit_synthesiser(
    name: str,
    data: DataSet | PathLike | tuple[Array, Array],
    *,
    minutes: float | None = None,
    steps: int | None = None,
    unlabelled: PathLike | None = None,
    settings: Settings | None = None,
    seed: int = 0,
    work: PathLike | None = None,
    device: str = "auto",
    progress: Progress = silent,
) -> ScanGenerator | PatchGenerator:
    """Fit any method of synthesis on a data set, for `minutes` (5 by default) or `steps`.

    "stylegan2" and "dcgan" make patches, and also take patches (N, 32, 32) with their classes.
    "registration" learns from `unlabelled` scans too. A stopped run resumes from the folder `work`.
    """
    name, settings = synthesis.known(name), settings or Settings()
    pictures = targets_for(name, unlabelled)
    generator: ScanGenerator | PatchGenerator
    if name in METHODS or isinstance(data, tuple):
        run = gan_run(settings, minutes, steps, seed, progress, device)
        patches = data if isinstance(data, tuple) else as_dataset(data)
        generator = fit_patch_gan(name, patches, settings, run, work)[0]
    else:
        settings.require_use(None, name)
        run = start(minutes, steps, seed, progress, device)
        generator = fit_scan_generator(name, as_dataset(data), settings, run, work, pictures)
    if work is not None and writes():
        shutil.rmtree(Path(work, CHECKPOINTS), ignore_errors=True)
    return generator


def targets_for(name: str, unlabelled: PathLike | None) -> list[Bytes]:
    """The unlabelled scans, for the one method that can use them."""
    if unlabelled is not None and name != "registration":
        raise OctavoError(f"{name} can't learn from unlabelled scans; only registration can")
    return unlabelled_pictures(unlabelled)


def fit_scan_generator(
    name: str,
    data: DataSet,
    settings: Settings,
    run: Run,
    work: PathLike | None,
    pictures: Sequence[Bytes],
    samples: int = 0,
) -> ScanGenerator:
    """Fit a generator of whole scans, leaving time to draw `samples` from it."""
    from octavo.synthesis.learned.generator import fit_generator

    run = resumable(run, work, name, settings.generator, data.digest(), *map(digest, pictures))
    return fit_generator(name, data, settings.generator, run, pictures, samples)


def load_synthesiser(
    folder: PathLike, data: DataSet | PathLike | None = None
) -> ScanGenerator | PatchGenerator:
    """Open a saved generator, or the one in a folder that `synthesise` wrote.

    One of whole scans takes its bases from `data`, which it needs if it was saved without any.
    """
    require_training()
    from octavo.synthesis.learned.generator import ScanGenerator
    from octavo.synthesis.patches.generator import PatchGenerator

    if read_generator(Path(folder))[0].get("method") in METHODS:
        return PatchGenerator.load(folder)
    generator = ScanGenerator.load(folder)
    if isinstance(data, DataSet):
        return generator.on(data)
    if data is not None:
        return generator.on(survey(Path(data), like=generator.scheme).usable())
    if not generator.bases:
        raise OctavoError(f"{folder}: holds no real scans to start from; give a data set as `data`")
    return generator
