"""Writing new data sets: simulated from nothing, or synthesised from real scans."""

import shutil
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np

from octavo import synthesis as synthesisers
from octavo.api.patches import gan_run, write_patches
from octavo.api.reading import Words, open_dataset, overrides
from octavo.api.synthesisers import fit_scan_generator, targets_for
from octavo.api.training import start, writes
from octavo.core.errors import OctavoError
from octavo.core.scan import DataSet, LabelledScan, Spacing, aliases
from octavo.core.work import Progress, in_threads, silent
from octavo.draw.overlays import contact_sheet
from octavo.io.datasets import write_dataset
from octavo.io.files import CONTACT_SHEET, PathLike, new_folder, require_empty
from octavo.io.generators import FOLDER
from octavo.io.models import CHECKPOINTS, PROGRESS
from octavo.recipes.settings import Settings
from octavo.simulate import SCHEME, Protocol, draw_diseases, known_diseases, simulate_eye
from octavo.synthesis.learned.settings import LEARNED
from octavo.synthesis.patches.settings import METHODS

MAX_SCANS = 1_000_000
SHEET_SCANS = 8


def simulate_dataset(
    out: PathLike,
    n: int,
    *,
    seed: int = 0,
    diseased: float = 0.5,
    diseases: Sequence[str] = (),
    protocol: Protocol | None = None,
    progress: Progress = silent,
) -> None:
    """Write the scans of `n` simulated eyes, with exact masks.

    A share `diseased` of the eyes are ill: with all of `diseases`, or else with a random few.
    """
    if not 0 <= diseased <= 1:
        raise OctavoError(f"a share of {diseased} diseased eyes; give one from 0 to 1")
    chosen, named = protocol or Protocol(), known_diseases(diseases)

    def make(index: int, rng: np.random.Generator) -> list[LabelledScan]:
        # Spread evenly, so that even a tiny set has the share that was asked for.
        ill = int((index + 1) * diseased) > int(index * diseased)
        own = (named or draw_diseases(rng)) if ill else ()
        return list(simulate_eye(f"sim{seed}_{index:05d}", rng, chosen, own))

    like = DataSet((), SCHEME, chosen.spacing, "simulated")
    _write(Path(out), like, make, n, seed, "Simulating", progress)


def synthesise(
    data: DataSet | PathLike,
    out: PathLike,
    n: int,
    *,
    synthesis: str = "default",
    minutes: float | None = None,
    steps: int | None = None,
    unlabelled: PathLike | None = None,
    settings: Settings | None = None,
    seed: int = 0,
    layers: Words = None,
    regions: Words = None,
    patient_pattern: str | None = None,
    resize_masks: bool = False,
    device: str = "auto",
    progress: Progress = silent,
) -> None:
    """Write `n` new scans made from a data set's, with masks in its encoding.

    The patch GANs write patches instead. Methods that learn take `settings`, leave their generator
    in `out`, and need `minutes` for the whole call (5 by default), or `steps`.
    """
    synthesis, settings, run = synthesisers.known(synthesis), settings or Settings(), None
    settings.require_use(None, synthesis)
    pictures = targets_for(synthesis, unlabelled)
    if synthesis in METHODS:
        run = gan_run(settings, minutes, steps, seed, progress, device)
    elif synthesis in LEARNED:
        _require_count(n, seed)
        run = start(minutes, steps, seed, progress, device)
    require_empty(Path(out), but=(CHECKPOINTS, PROGRESS) if run else ())
    if not isinstance(data, DataSet):
        data = open_dataset(data, overrides(layers, regions, patient_pattern, resize_masks))
        data = data.whole() if run else data
    if run and synthesis in METHODS:
        write_patches(synthesis, data, Path(out), n, settings, run)
        return
    generator = run and fit_scan_generator(synthesis, data, settings, run, out, pictures, n)
    if run and not writes():
        return
    synthesiser = generator or synthesisers.SYNTHESISERS[synthesis](data)
    order = np.random.default_rng(abs(seed)).permutation(len(data.scans))
    # Diseased and normal bases in turn, so that even a few samples show both.
    ill = np.array([data.scans[i].is_diseased(data.scheme) for i in order])
    order = order[np.argsort(np.where(ill, ill.cumsum(), (~ill).cumsum() + 0.5))]
    # Digests rather than names, which can hold a patient's; they still keep a split clean.
    origin: dict[str, list[str]] = defaultdict(list)
    for real in data.scans:  # A volume's B-scans share its name.
        origin[real.name] += [real.digest(), *real.bases]
    alias = aliases(scan.patient for scan in data.scans)

    def make(index: int, rng: np.random.Generator) -> list[LabelledScan]:
        scan = synthesiser.sample(order[index % len(order)], rng)
        bases = tuple(dict.fromkeys(digest for name in scan.bases for digest in origin[name]))
        patient = alias.get(scan.patient)
        return [replace(scan, name=f"syn{seed}_{index:05d}", patient=patient, bases=bases)]

    # Rescaled scans have no true spacing.
    like = replace(data, spacing=Spacing())
    # Synthetic sets get passed around, so the real scans stay out of this one.
    keep = partial(generator.save, with_scans=False) if generator else None
    _write(Path(out), like, make, n, seed, "Synthesising", progress, keep, synthesis == "mixed")


def _require_count(n: int, seed: int) -> None:
    if not 0 < n <= MAX_SCANS or seed < 0:
        raise OctavoError(f"ask for 1 to {MAX_SCANS:,} scans, with a seed that isn't negative")


def _write(
    out: Path,
    like: DataSet,
    make: Callable[[int, np.random.Generator], list[LabelledScan]],
    n: int,
    seed: int,
    stage: str,
    progress: Progress,
    save_generator: Callable[[Path], None] | None = None,
    sparse: bool = False,
) -> None:
    _require_count(n, seed)
    shown: list[LabelledScan] = []

    def scans() -> Iterator[list[LabelledScan]]:
        made = in_threads(lambda i: make(i, np.random.default_rng([seed, i])), range(n))
        for count, pages in enumerate(made, 1):
            shown.extend([pages[len(pages) // 2]] * (count <= SHEET_SCANS))
            progress(stage, count / n)
            yield pages

    with new_folder(out, but=(CHECKPOINTS,) if save_generator else ()) as folder:
        write_dataset(folder, like, scans(), sparse)
        contact_sheet(shown, like.scheme).save(folder / CONTACT_SHEET, compress_level=1)
        if save_generator:
            save_generator(folder / FOLDER)
    if save_generator:
        shutil.rmtree(out / CHECKPOINTS, ignore_errors=True)
