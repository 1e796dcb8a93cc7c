"""Working through many scan files, of which any may be bad."""

import glob
import logging
import os
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

import numpy as np

from octavo.api.cluster import LOST, spread
from octavo.core.errors import OctavoError
from octavo.core.scan import Scan
from octavo.core.stacks import Stack
from octavo.core.work import Progress
from octavo.io.files import PathLike
from octavo.io.inputs import Job
from octavo.io.limits import NoBScan

log = logging.getLogger(__name__)


@dataclass
class Batch:
    """What became of each input."""

    done: dict[Path, Path] = field(default_factory=dict)
    """For each result's path without an ending, its scan's file."""
    flagged: dict[Path, tuple[str, ...]] = field(default_factory=dict)
    """The most doubtful first."""
    failures: list[str] = field(default_factory=list)
    kept: int = 0
    """How many of those that are done had been finished by an earlier run."""


def as_paths(inputs: PathLike | Sequence[PathLike]) -> list[Path]:
    """One path or several. Windows' shells leave a pattern such as *.png to the program."""
    paths = [inputs] if isinstance(inputs, str) or not isinstance(inputs, Sequence) else inputs
    return [match for path in paths for match in _matches(Path(path))]


def _matches(path: Path) -> list[Path]:
    if not {"*", "?"} & {*str(path)} or os.path.exists(path):
        return [path]
    return sorted(map(Path, glob.glob(str(path).replace("[", "[[]")))) or [path]


def each_scan[T](
    jobs: Sequence[Job],
    work: Callable[[Job, Scan[Stack]], T],
    failures: list[str],
    stage: str,
    progress: Progress,
    scheduler: str = "none",
) -> Iterator[tuple[Job, Scan, T]]:
    """What `work` gives for every scan. `failures` are logged, and new ones are added to them."""

    def run(job: Job) -> tuple[list[tuple[Scan, T]], OctavoError | None]:
        done: list[tuple[Scan, T]] = []
        try:
            for scan in job.opened():
                outcome = work(job, scan)
                nothing = np.empty((0, *scan.pixels.shape[1:]), np.uint8)
                bare = replace(scan, pixels=nothing, lines={}, fundus=None).whole()
                done.append((bare, outcome))
        except OctavoError as error:
            return done, error
        except OSError as error:
            cause = f"can't write its results ({error.strerror})"
            return done, OctavoError(f"{job.source}: {cause}; check {job.stem.parent}")
        return done, None

    def lost(job: Job) -> tuple[list[tuple[Scan, T]], OctavoError | None]:
        return [], OctavoError(f"{job.source}: {LOST}")

    for failure in failures:
        log.error(failure)
    passed_over = 0
    outcomes = spread(run, jobs, scheduler, lost)
    for count, (job, (done, error)) in enumerate(zip(jobs, outcomes, strict=True), 1):
        progress(stage, count / len(jobs))
        yield from ((job, scan, outcome) for scan, outcome in done)
        passed_over += isinstance(error, NoBScan)
        if isinstance(error, NoBScan) and not (job.named or job.sheet or passed_over == len(jobs)):
            log.info("%s; passed over", str(error).rpartition(";")[0])
        elif error:
            failures.append(job.discreet(error))
            log.error(failures[-1])
