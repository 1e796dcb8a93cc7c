"""Patch GANs: fitting, sampling, and comparing their patches with real ones."""

from __future__ import annotations  # For `inspect.signature`: some types are never loaded.

import shutil
from dataclasses import asdict, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from octavo.api.reading import read_dataset
from octavo.api.training import resumable, start, writes
from octavo.core.arrays import Array
from octavo.core.errors import OctavoError
from octavo.core.extras import require
from octavo.core.labels import LabelScheme
from octavo.core.patches import PatchSet, PatchSettings, class_names
from octavo.core.scan import DataSet, digest
from octavo.core.work import Progress, silent
from octavo.io.datasets import survey
from octavo.io.files import CONTACT_SHEET, PathLike, new_folder, require_empty, write_files
from octavo.io.generators import FOLDER
from octavo.io.models import CHECKPOINTS, PROGRESS
from octavo.recipes.settings import PATCH_RECIPES, Settings
from octavo.synthesis.patches.settings import METHODS

if TYPE_CHECKING:
    from octavo.engine.loop import Run
    from octavo.synthesis.patches.generator import PatchGenerator

MAX_PATCHES = 5_000_000


def as_dataset(data: DataSet | PathLike) -> DataSet:
    """A data set, read if it is a folder."""
    return data if isinstance(data, DataSet) else read_dataset(data)


def real_patches(
    data: DataSet | PathLike, settings: Settings | None = None, seed: int = 0
) -> PatchSet:
    """A data set's classed patches. `.take(indices)` cuts them."""
    data, sampling = as_dataset(data), (settings or Settings()).patches
    return PatchSet.of(data.scans, data.scheme, sampling, np.random.default_rng(seed))


def gan_run(
    settings: Settings,
    minutes: float | None,
    steps: int | None,
    seed: int,
    progress: Progress,
    device: str,
) -> Run:
    """The budget of a GAN alone, which its preset may supply."""
    steps = (settings.gan.steps or None) if minutes is None and steps is None else steps
    return replace(start(minutes, steps, seed, progress, device), stage="Fitting the GAN")


def fit_patch_gan(
    name: str,
    data: DataSet | tuple[Array, Array],
    settings: Settings,
    run: Run,
    work: PathLike | None,
    samples: int = 0,
) -> tuple[PatchGenerator, PatchSet]:
    """Fit a GAN, leaving enough of the run's time to draw `samples` from it."""
    from octavo.synthesis.patches.fitting import fit_gan, sampling_seconds
    from octavo.synthesis.patches.gan import GanTask

    if name.casefold() not in METHODS:
        raise OctavoError(f"{name} makes no patches; choose among {', '.join(METHODS)}")
    if isinstance(data, tuple):
        patches = PatchSet.of_arrays(*map(np.asarray, data))
        names = [str(k) for k in range(patches.classes.max() + 1)]
        origin: dict[str, Any] = {"data": digest(patches.images[0]) + digest(patches.classes)}
    else:
        patches = real_patches(data, settings, run.seed)
        chosen = [data.scheme.boundaries[i] for i in settings.patches.chosen(data.scheme)]
        names = class_names(chosen)
        origin = {
            "data": data.digest(),
            "scheme": data.scheme.to_json(),
            "scans": [scan.digest() for scan in data.scans],
            "sampling": asdict(replace(settings.patches, boundaries=tuple(chosen))),
        }
    task = GanTask(name.casefold(), patches, names, settings.gan, run.seed)
    if not run.steps:
        run = replace(run, seconds=run.seconds - sampling_seconds(task, samples))
        if run.seconds <= 0:
            raise OctavoError(f"{samples} patches would take all the minutes; allow more of them")
    run = resumable(run, work, task.method, settings, origin)
    generator = fit_gan(task, run, run.sheets())
    return replace(generator, record=generator.record | origin), patches


def write_patches(
    name: str, data: DataSet, out: Path, n: int, settings: Settings, run: Run
) -> None:
    """Fit a GAN; write `n` of its patches, a contact sheet and the generator."""
    from octavo.synthesis.patches.fitting import comparison_sheet

    if not 0 < n <= MAX_PATCHES:
        raise OctavoError(f"ask for 1 to {MAX_PATCHES:,} patches")
    generator, real = fit_patch_gan(name, data, settings, run, out, n)
    if not writes():
        return
    patches, classes = generator.sample(n, run.seed)
    with new_folder(out, but=(CHECKPOINTS, PROGRESS)) as folder:
        np.savez(folder / "patches.npz", patches=patches, classes=classes)
        (folder / CONTACT_SHEET).write_bytes(comparison_sheet(generator, real))
        generator.save(folder / FOLDER)
    shutil.rmtree(out / CHECKPOINTS, ignore_errors=True)


def _with_its_data(
    generator: PatchGenerator | PathLike, data: DataSet | PathLike, settings: Settings
) -> tuple[PatchGenerator, DataSet, Settings]:
    """A generator, a data set, and the settings that cut its patches as the generator's were."""
    from octavo.synthesis.patches.generator import PatchGenerator

    if not isinstance(generator, PatchGenerator):
        generator = PatchGenerator.load(generator)
    if "sampling" not in generator.record:
        raise OctavoError("this generator was fitted on arrays; fit it on a data set to analyse it")
    sampling = dict(generator.record["sampling"])
    patches = PatchSettings(tuple(sampling.pop("boundaries")), **sampling)
    return generator, _labelled_like(generator, data), replace(settings, patches=patches)


def _labelled_like(generator: PatchGenerator, data: DataSet | PathLike) -> DataSet:
    scheme = LabelScheme.from_json(generator.record["scheme"])
    found = data if isinstance(data, DataSet) else survey(Path(data), like=scheme).usable()
    if found.scheme.layers != scheme.layers:
        raise OctavoError(f"{data}: has other layers than the generator's scans; label them alike")
    return found


def analyse(
    generator: PatchGenerator | PathLike,
    data: DataSet | PathLike,
    test: PathLike,
    out: PathLike,
    *,
    recipe: str = "patch-cifar",
    minutes: float | None = None,
    steps: int | None = None,
    settings: Settings | None = None,
    scans: int = 10,
    umap: bool = False,
    seed: int = 0,
    device: str = "auto",
    progress: Progress = silent,
) -> dict[str, Any]:
    """Train classifiers on real, synthetic and combined patches, and compare them on `test`.

    Each trains for a third of `minutes`, or for `steps`, and segments up to `scans` test scans.
    """
    run = start(minutes, steps, seed, progress, device)
    require("umap", *["umap"] * umap)
    from octavo.studies.patches import compare

    if recipe not in PATCH_RECIPES or scans < 0:
        raise OctavoError(f"give 0 or more scans, and a recipe among {', '.join(PATCH_RECIPES)}")
    require_empty(Path(out))
    generator, data, settings = _with_its_data(generator, data, settings or Settings())
    unseen = _labelled_like(generator, test)
    seen = {*generator.record["scans"], *(scan.digest() for scan in data.scans)}
    patients = {scan.patient for scan in data.scans} - {None}
    for scan in unseen.scans:
        if scan.digest() in seen or scan.patient in patients:
            raise OctavoError(f"{test}: {scan.name} is of a training patient; test on others")
    figures, files = compare(generator, data, unseen, recipe, settings, run, scans, umap)
    write_files({Path(out, name): content for name, content in files.items()})
    return figures


def fid(
    generator: PatchGenerator | PathLike,
    data: DataSet | PathLike,
    out: PathLike,
    *,
    n: int = 5000,
    progress: Progress = silent,
) -> dict[str, Any]:
    """The Fréchet Inception distance to `n` real patches after each tenth of a GAN's training."""
    require("fid", "torch", "timm")
    from octavo.studies import fid as study

    if n < 2:
        raise OctavoError("a distance needs at least 2 patches; raise -n")
    require_empty(Path(out))
    generator, data, settings = _with_its_data(generator, data, Settings())
    real = real_patches(data, settings).draw(n, np.random.default_rng(0), mirror=False)[0]
    distances = study.over_training(generator, real, study.inception(), progress)
    figures, files = study.report(generator, distances, n)
    write_files({Path(out, name): content for name, content in files.items()})
    return figures
