"""Finding what there is to measure: results, and scan files with their own boundaries."""

import functools
import logging
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

import numpy as np

from octavo.api.batches import as_paths
from octavo.api.cluster import LOST, is_remote, spread
from octavo.core.errors import OctavoError
from octavo.core.facts import Facts
from octavo.core.segmentation import Segmentation
from octavo.core.work import Progress, silent
from octavo.io import results
from octavo.io.cohort import Cohort
from octavo.io.files import PathLike
from octavo.io.inputs import Job, plan
from octavo.io.limits import NoBScan
from octavo.io.reviews import CENTRE, REFUSALS, grader_key, read_reviews
from octavo.io.stored import Finder, Stored, discreet
from octavo.measure.case import Case
from octavo.measure.zones import Fovea

log = logging.getLogger(__name__)

REVIEWED = "reviewed"  # Once every B-scan has a verdict, a result can stand beside any model's.


@dataclass
class Cases:
    """The inputs of a table or a report, with what the user says of them."""

    inputs: PathLike | Sequence[PathLike]
    facts: Facts | None = None
    cohort: PathLike | None = None
    fovea: Fovea | None = None
    scans: PathLike | None = None
    """Where the results' scans are now, if they have moved or a sheet has hidden them."""
    mix: bool = False
    """Whether different models, or a model and a device, may stand side by side."""
    progress: Progress = silent
    failures: list[str] = field(default_factory=list)
    grader: str | None = None
    """Whose reviews count, where several have reviewed one B-scan."""
    beside: str | None = None
    """Another grader. Only the B-scans that both have accepted then count."""

    @classmethod
    def of(cls, inputs: Cases | PathLike | Sequence[PathLike]) -> Cases:
        """Paths, where nothing more is said of them."""
        return inputs if isinstance(inputs, Cases) else cls(inputs)

    @functools.cached_property
    def items(self) -> list[tuple[str, Path] | Job]:
        """Each result's name and stem, and each scan file's job."""
        stems: dict[Path, str] = {}
        files = []
        for path in as_paths(self.inputs):
            own = results.stems_at(path)
            stems |= {stem.absolute(): name for name, stem in own.items()}
            files += [] if own else [path]
        if len({*stems.values()}) < len(stems):  # From several folders, with the same names.
            shared = (p for p in next(iter(stems)).parents if all(p in s.parents for s in stems))
            root = next(shared, None)  # Two drives have none.
            stems = {stem: (stem.relative_to(root) if root else stem).as_posix() for stem in stems}
        jobs, failures = (
            plan(files, Path(), facts=self.facts, cohort=self._sheet) if files else ([], [])
        )
        for failure in failures:
            self._fail(failure)
        return [*((name, stem) for stem, name in stems.items()), *jobs]

    def each[T](self, work: Callable[[Case], T], scheduler: str = "none") -> Iterator[T]:
        """What `work` gives for each. A bad one is logged and listed, and the rest go on."""
        if is_remote(scheduler):
            self._pin_paths()
        reader = replace(self, progress=silent, failures=[])  # All that a worker needs.

        def explained(item: tuple[str, Path] | Job, error: object) -> str:
            if isinstance(item, Job):
                return item.discreet(error)
            return discreet(error, item[1], reader._sheet)

        def lost(item: tuple[str, Path] | Job) -> list[tuple[str | None, T]] | str:
            return explained(item, f"{item.source if isinstance(item, Job) else item[1]}: {LOST}")

        def run(item: tuple[str, Path] | Job) -> list[tuple[str | None, T]] | str:
            try:
                own = [replace(c, fovea=reader.fovea or c.fovea) for c in reader._read(item)]
                return [(REVIEWED if case.settled else case.model, work(case)) for case in own]
            except OctavoError as error:
                if isinstance(item, Job) and isinstance(error, NoBScan) and not item.named:
                    return []
                return explained(item, error)
            except OSError as error:
                return explained(item, f"{error.filename}: {error.strerror}; check its rights")

        named = [name for name in (self.grader, self.beside) if name]
        known = self.graders() if named else []
        for name in named:
            if grader_key(name) not in map(grader_key, known):
                raise OctavoError(
                    f"no grader {name!r}; the graders are {', '.join(known) or 'none'}"
                )
        models: set[str] = set()
        for count, outcome in enumerate(spread(run, self.items, scheduler, lost), 1):
            self.progress("Measuring", count / len(self.items))
            if isinstance(outcome, str):
                self._fail(outcome)
                continue
            for model, result in outcome:
                models.add(
                    model if model == REVIEWED else f"model {model}" if model else "the device"
                )
                if len(makers := models - {REVIEWED}) > 1 and not self.mix:
                    raise OctavoError(
                        f"these boundaries come from {' and from '.join(sorted(makers))}, whose "
                        "numbers may differ; take each alone, or pass --mix"
                    )
                yield result
        if not models:
            raise OctavoError("nothing could be measured; give what `octavo segment` wrote")

    def _pin_paths(self) -> None:
        self.inputs = [path.absolute() for path in as_paths(self.inputs)]
        self.cohort, self.scans = (p and Path(p).absolute() for p in (self.cohort, self.scans))

    def _fail(self, message: str) -> None:
        self.failures.append(message)
        log.error(message)

    @functools.cached_property
    def _sheet(self) -> Cohort | None:
        return Cohort.read(Path(self.cohort)) if self.cohort else None

    @functools.cached_property
    def _finder(self) -> Finder:
        return Finder(self.scans)

    def _read(self, item: tuple[str, Path] | Job) -> list[Case]:
        if isinstance(item, Job):
            return [Case.of_device(item.stem_of(s).as_posix(), s) for s in item.scans(pixels=False)]
        stored = Stored.read(item[1])
        name, scan = stored.named_by(self._sheet, item[0])
        scan = (self.facts or Facts()).supply(scan, "option")
        if self.beside:  # The model's own B-scans would pass for agreement.
            own = read_reviews(stored.stem, self.grader)
            theirs = {
                r.bscan for r in read_reviews(stored.stem, self.beside) if r.verdict == "accepted"
            }
            if not (shared := theirs & {r.bscan for r in own if r.verdict == "accepted"}):
                return []
        else:
            own = stored.reviews(self.grader)
        found = stored.lazily(own)
        if self.beside:
            found = _only(found.whole(), shared)
        drawn = [review for review in own if review.bscan != CENTRE]
        # A grader's B-scans began as those of the model that was there at the time.
        settled = stored.is_settled(own)
        model = "; ".join(sorted({r.model for r in drawn})) if settled else stored.record["model"]
        return [
            replace(
                Case.of_result(name, scan, found, model),
                source="correction" if stored.edited or any(r.corrected for r in own) else "model",
                pictures=lambda: self._finder.opened(stored),
                fovea=stored.centre(own),
                graders=tuple(sorted({review.grader for review in own})),
                reviewed=len(drawn),
                settled=settled,
                refused=[r.bscan for r in drawn if r.verdict in REFUSALS],
            )
        ]

    def graders(self) -> list[str]:
        """Everybody who has reviewed one of the results."""
        stems = [item[1] for item in self.items if not isinstance(item, Job)]
        names = {grader_key(r.grader): r.grader for stem in stems for r in read_reviews(stem)}
        return sorted(names.values())


def _only(found: Segmentation, bscans: set[int]) -> Segmentation:
    """With every other B-scan blank."""
    kept = np.isin(range(len(found.mask)), [*bscans])[:, None]
    sureness = np.where(kept, np.ones(found.mask.shape[::2]), np.nan)
    lines = np.where(kept[:, None], found.boundaries, np.nan)
    return replace(
        found, mask=found.mask * kept[:, None], boundaries=lines, column_confidence=sureness
    )
