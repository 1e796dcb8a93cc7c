"""Segmenting one scan in memory, or many files to a folder."""

import logging
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

import numpy as np
from PIL import Image

from octavo.api.batches import Batch, as_paths, each_scan
from octavo.api.cluster import is_remote
from octavo.api.reading import read
from octavo.core.arrays import Array
from octavo.core.errors import OctavoError
from octavo.core.facts import Facts
from octavo.core.scan import Scan
from octavo.core.segmentation import Segmentation
from octavo.core.stacks import Stack
from octavo.core.work import Progress, silent
from octavo.draw.overlays import jpeg, result_picture
from octavo.inference.model import Model
from octavo.io import results
from octavo.io.cohort import Cohort
from octavo.io.files import PathLike
from octavo.io.formats import without_suffix
from octavo.io.inputs import Job, plan
from octavo.io.pictures import from_array
from octavo.io.summary import FAILURES, Doubt, most_doubtful_first, write_failures, write_summary
from octavo.measure.case import Case
from octavo.measure.thickness import Thickness
from octavo.measure.zones import Fovea

log = logging.getLogger(__name__)


@dataclass(frozen=True, eq=False, kw_only=True)
class Result(Segmentation):
    """A segmentation, with the scan and the hash of the model that it came from."""

    scan: Scan = field(repr=False)
    model: str

    def label(self, name: str) -> Array:
        """Where a label is, as booleans of shape (B-scans, rows, columns)."""
        names = [label.name for label in self.scheme.labels]
        if name not in names:
            raise KeyError(f"no label {name!r}; there are {names}")
        return np.equal(self.mask, names.index(name))

    def thickness(
        self, top: str, bottom: str | None = None, fovea: Fovea | None = None
    ) -> Thickness:
        """Between two boundaries, or of the layer or composite that `top` names."""
        case = Case.of_result(self.scan.title, self.scan, self, self.model)
        return replace(case, fovea=fovea).thickness(top, bottom)

    def overlay(self) -> Image.Image:
        """The result drawn on its scan."""
        return result_picture(self.scan, self)

    def _repr_jpeg_(self) -> bytes:
        return jpeg(self.overlay())


def _loaded(model: Model | PathLike | None, device: str) -> Model:
    if not isinstance(model, Model):
        model = Model.builtin() if model is None else Model.load(model)
    return model if device == "auto" else model.on(device)


def segment(
    scan: Scan | PathLike | Array, model: Model | PathLike | None = None, device: str = "auto"
) -> Result:
    """Segment a scan, a scan file or an array of greys; by default, with the built-in model."""
    if isinstance(scan, np.ndarray):
        scan = from_array(scan)
    scan = scan if isinstance(scan, Scan) else read(scan)
    model = _loaded(model, device)
    return Result(**vars(model.segment(scan)), scan=scan, model=model.hash)


def segment_files(
    inputs: PathLike | Sequence[PathLike],
    out: PathLike,
    model: Model | PathLike | None = None,
    *,
    overlay: bool = True,
    facts: Facts | None = None,
    cohort: PathLike | None = None,
    slices: bool = False,
    device: str = "auto",
    scheduler: str = "none",
    progress: Progress = silent,
) -> Batch:
    """Segment files and folder trees into `out`. A bad file is logged, and the rest go on.

    `facts` and the sheet `cohort` supply what files lack. With `slices`, the pictures in each
    folder are one volume. Results that are up to date are kept. `scheduler` is a Dask scheduler's
    address, or "local" for a cluster on this machine, or "auto" for one where that pays.
    """
    paths, out = as_paths(inputs), Path(out)
    if is_remote(scheduler):
        paths, out = [path.absolute() for path in paths], out.absolute()
        cohort = cohort and Path(cohort).absolute()
    loaded, sheet = _loaded(model, device), Cohort.read(Path(cohort)) if cohort else None
    # A missing device is then one error, and not one for each file.
    if not is_remote(scheduler) and loaded.prepare() != "cpu" and scheduler.casefold() == "auto":
        scheduler = "none"  # A process for each core would fill the GPU's memory.
    jobs, failures = plan(paths, out, results.is_free_for, facts, sheet, slices)
    if jobs:
        results.claim(out, loaded.scheme)

    def run(job: Job, scan: Scan[Stack]) -> tuple[Doubt, bool]:
        stem, origin = job.stem_of(scan), results.origin_of(scan)
        origin |= {"trained_on": True} if loaded.learned_from(scan) else {}
        if scan.series and not results.is_free_for(stem, job.source):
            raise OctavoError(f"{stem}: holds another scan's results; choose another folder")
        record = earlier = results.up_to_date(stem, origin, loaded.hash, loaded.unchecked, overlay)
        if not record:
            found = loaded.segment_lazily(scan)
            picture = jpeg(result_picture(scan, found)) if overlay else None
            record = results.write_result(stem, origin, found, loaded.hash, picture)
        return (record["confidence"], record["flags"]), bool(earlier)

    batch, doubts = Batch(failures=failures), {}
    outcomes = each_scan(jobs, run, batch.failures, "Segmenting", progress, scheduler)
    for job, scan, (doubt, kept) in outcomes:
        batch.done[job.stem_of(scan)], doubts[job.stem_of(scan)] = job.source, doubt
        batch.kept += kept
        if not sheet and job.stem.name != without_suffix(job.source.absolute()).name:
            log.info("%s: its name is taken, so its results are %s.*", job.source, job.stem)
    for stem in sorted(doubts, key=lambda stem: most_doubtful_first(doubts[stem])):
        if flags := tuple(doubts[stem][1]):
            log.warning("%s: %s; check it by eye", stem, "; ".join(flags))
            batch.flagged[stem] = flags
    try:
        if doubts:
            write_summary(out, doubts)
    except OctavoError as error:
        log.error(str(error))
        batch.failures.append(str(error))
    if jobs:
        write_failures(out / FAILURES, batch.failures)
    return batch
