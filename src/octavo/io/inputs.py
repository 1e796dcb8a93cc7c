"""Finding the scans among a command's inputs, and a name of its own for each one's results."""

import itertools
import logging
import os
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import asdict, dataclass, field, replace
from pathlib import Path

from octavo.core.errors import OctavoError
from octavo.core.facts import Facts
from octavo.core.scan import Scan
from octavo.core.stacks import Stack
from octavo.io.cohort import Cohort, Row, result_name, row_for
from octavo.io.description import FILE_NAME, read_description
from octavo.io.files import CONTACT_SHEET, child, files_under
from octavo.io.formats import is_scan_file, open_scans, suffix_of, without_suffix
from octavo.io.labelled import left_half
from octavo.io.listings import paired, scan_and_label_folders, scan_files
from octavo.io.pictures import SUFFIXES
from octavo.io.published import recognise
from octavo.io.results import ENDINGS, LABELS

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Job:
    """A scan file or a folder of slices, and its results' path without an ending."""

    source: Path
    stem: Path
    named: bool = False
    """Whether the user gave this very file, rather than a folder that holds it."""
    halves: bool = False
    facts: tuple[tuple[str, Facts], ...] = ()
    """Each with its origin, the weightiest first."""
    sheet: Path | None = None
    rows: list[Row] = field(default_factory=list, compare=False)

    def scans(self, pixels: bool = True) -> list[Scan]:
        """What the file holds, with what the user has said of it. It may need no `pixels`."""
        return [scan.whole() for scan in self.opened(pixels)]

    def opened(self, pixels: bool = True) -> list[Scan[Stack]]:
        """As `scans`; see `open_scans`."""
        scans = []
        for scan in open_scans(self.source, pixels):
            if self.sheet:
                if not (row := row_for(scan, self.rows)):
                    continue
                scan = row.facts.supply(row.naming(scan, self.sheet), "sheet")
            for origin, facts in self.facts:
                scan = facts.supply(scan, origin)
            scans.append(left_half(scan.whole()) if self.halves else scan)
        if not scans:
            raise OctavoError(
                f"{self.source}: holds no scan of that eye or series; correct the row"
            )
        return scans

    def stem_of(self, scan: Scan[Stack]) -> Path:
        """Where the results of one of its scans go."""
        return self.stem.with_name(self.stem.name + scan.ending)

    def discreet(self, message: object) -> str:
        """With a sheet, messages give the row, because a file's name can hold a patient's."""
        if not self.sheet:
            return str(message)
        row = f"{self.sheet}, row {self.rows[0].number}"
        text = str(message).replace(str(self.source), row)
        if self.source.parent.name:
            text = text.replace(f"{self.source.parent}{os.sep}", "")
        name = without_suffix(self.source).name
        return text.replace(name, "...") if len(name) > 3 and name not in row else text


def plan(
    inputs: Sequence[Path],
    out: Path,
    is_free: Callable[[Path, Path], bool] = lambda stem, source: True,
    facts: Facts | None = None,
    cohort: Cohort | None = None,
    slices: bool = False,
) -> tuple[list[Job], list[str]]:
    """One job per scan file, and a line for each input that holds none."""
    wanted: dict[str, Job] = {}
    failures: list[str] = []
    for given in inputs:
        found = scans_in(given, failures)
        said = (("option", facts or Facts()), (FILE_NAME, _stated(given, failures)))
        if not found:
            cause = (
                "holds no scan in a format that Octavo reads" if given.exists() else "doesn't exist"
            )
            failures.append(f"{given}: {cause}; check the path")
        for job in _as_volumes(found) if slices and given.is_dir() else found:
            wanted.setdefault(os.path.abspath(job.source), replace(job, facts=said))
    jobs = list(wanted.values())
    # A shell's pattern also names the pictures of an XML export, and a cube's second copy.
    named = [job.source for job in jobs if job.named and is_scan_file(job.source)]
    spare = {*named} - {*scan_files(named)}
    jobs = [job for job in jobs if job.source not in spare]
    if cohort:
        if failures:  # Their paths can hold patients' names.
            failures = [
                f"{len(failures)} input(s) can't be read; `octavo inspect` says why of each"
            ]
        jobs = _by_subject(jobs, cohort, failures)
    return list(_with_own_stems(jobs, out, is_free)), failures


def _as_volumes(jobs: list[Job]) -> Iterator[Job]:
    for job in jobs:
        if suffix_of(job.source) in (*SUFFIXES, ".dcm"):
            stem = (
                job.stem.parent if job.stem.parent.name else Path(job.source.absolute().parent.name)
            )
            job = replace(job, source=job.source.parent, stem=stem)
        yield job


def _by_subject(jobs: list[Job], cohort: Cohort, failures: list[str]) -> list[Job]:
    claimed: dict[int, list[Job]] = defaultdict(list)
    for job in jobs:
        if rows := cohort.rows_of(job.source):
            facts = rows[0].facts if len(rows) == 1 else replace(rows[0].facts, eye=None)
            visit = facts.visit if len({row.facts.visit for row in rows}) == 1 else None
            if len({row.facts.subject for row in rows}) > 1:
                facts = Facts(subject=f"row{rows[0].number}")
            stem = Path(result_name(replace(facts, visit=visit)))
            claimed[rows[0].number].append(replace(job, stem=stem, sheet=cohort.path, rows=rows))
    if unlisted := len(jobs) - sum(map(len, claimed.values())):
        folders = any(job.source.is_dir() and not cohort.rows_of(job.source) for job in jobs)
        why = " (any folder with a picture or a DICOM file counts as one volume)" * folders
        fault = f"has no row for {unlisted} of the files{why}; add their rows"
        failures.append(f"{cohort.path}: {fault}")
    for number in sorted(rows[0].number for rows in cohort.rows.values()):
        if len(claimed[number]) > 1:
            failures.append(f"{cohort.path}, row {number}: fits several files; give its folder too")
    if idle := [number for number, own in claimed.items() if not own]:
        log.warning("%s: %d row(s), such as row %d, fit no input.", cohort.path, len(idle), idle[0])
    return [own[0] for own in claimed.values() if len(own) == 1]


def _with_own_stems(
    jobs: list[Job], out: Path, is_free: Callable[[Path, Path], bool]
) -> Iterator[Job]:
    def key(stem: Path) -> str:  # Windows and macOS take A and a for one name.
        return stem.as_posix().casefold()

    stems = Counter(key(job.stem) for job in jobs)
    names = Counter((key(job.stem), suffix_of(job.source)) for job in jobs)
    taken = {*stems, Path(LABELS).stem}
    for job in jobs:
        stem, source = job.stem, job.source
        if (
            stems[key(stem)] > 1
            or key(stem) == Path(LABELS).stem
            or not is_free(out / stem, source)
        ):
            by_folder = names[key(stem), suffix_of(source)] > 1 or stems[key(stem)] == 1
            mark = source.absolute().parent.name if by_folder else source.suffix[1:]
            mark = f"row{job.rows[0].number}" if job.sheet else mark
            others = (
                job.stem.with_name(f"{job.stem.name}_{mark}" + f"_{n}" * (n > 1))
                for n in itertools.count(1)
            )
            stem = next(s for s in others if key(s) not in taken and is_free(out / s, source))
            taken.add(key(stem))
        yield replace(job, stem=out / stem)


def _stated(given: Path, failures: list[str]) -> Facts:
    folder = given.absolute().parent if given.name.casefold() == "images" else given
    try:
        if folder.is_dir() and (path := child(folder, FILE_NAME)):
            return Facts(**asdict(read_description(path).spacing))
    except OctavoError as error:
        failures.append(str(error))
    return Facts()


def scans_in(given: Path, failures: list[str] | None = None) -> list[Job]:
    """The scan files at a path, with stems relative to it. A data set's masks are left out."""
    if not given.is_dir():
        return [Job(given, without_suffix(Path(given.name)), named=True)] if given.exists() else []
    paths = files_under(given, failures)
    scans = [
        path for path in scan_files(paths) if not path.name.endswith((*ENDINGS, CONTACT_SHEET))
    ]
    if published := recognise(given, paths):
        labels = {pair.labels for pair in published.pairs} | {pair.scan for pair in published.pairs}
        jobs = [Job(pair.scan, Path(pair.name), halves=pair.halves) for pair in published.pairs]
        rest = [path for path in scans if path not in labels]
        # The test parts of RETOUCH and of nnU-Net have no labels.
        bare = [path for path in rest if path.name == "oct.mhd" or path.parent.name == "imagesTs"]
        if len(rest) > len(bare):
            log.info("%s: %d file(s) without labels are passed over.", given, len(rest) - len(bare))
        return jobs + [Job(path, without_suffix(path.relative_to(given))) for path in bare]
    folders = {parent for path in {p.parent for p in scans} for parent in (path, *path.parents)}
    found = filter(None, (scan_and_label_folders(f) for f in folders if f.is_relative_to(given)))
    sets = dict(pair for pair in found if pair[1].name.casefold() == "masks" or paired(*pair).pairs)
    scans = [path for path in scans if {*sets.values()}.isdisjoint(path.parents)]
    root = next((images for images in sets if images.parent == given), given)
    return [
        Job(p, without_suffix(p.relative_to(root if p.is_relative_to(root) else given)))
        for p in scans
    ]
