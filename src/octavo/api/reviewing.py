"""Reviewing results in the browser, retraining on what was accepted, and the reader study."""

import getpass
import itertools
import logging
import os
import webbrowser
from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from octavo.api.measuring import Table
from octavo.api.reading import read_unlabelled
from octavo.api.training import train
from octavo.core.errors import OctavoError
from octavo.core.scan import Scan
from octavo.core.work import Progress, in_threads, silent
from octavo.draw.overlays import jpeg, result_picture
from octavo.inference.model import Model
from octavo.io import results
from octavo.io.accepted import read_accepted
from octavo.io.files import PathLike
from octavo.io.inputs import scans_in
from octavo.io.reviews import read_reviews
from octavo.io.sheets import cell
from octavo.io.stored import Finder, Stored
from octavo.io.summary import Doubt, write_summary

if TYPE_CHECKING:  # The app loads SciPy's interpolation, which other commands needn't wait for.
    from octavo.app.desk import Desk

log = logging.getLogger(__name__)

MODELS = "octavo-models"
MAX_RATED = 2000
MIN_DICE = 0.5


def _grader(name: str | None) -> str:
    if not (name := " ".join((getpass.getuser() if name is None else name).split())):
        raise OctavoError("the grader's name is empty; give one with --grader")
    return name


def _desk(folder: Path, grader: str | None, scans: PathLike | None) -> Desk:
    from octavo.app.desk import Desk

    if not results.stems_under(folder):
        raise OctavoError(
            f"{folder}: holds no results; give the folder that `octavo segment` wrote"
        )
    return Desk(folder, _grader(grader), Finder(scans))


def review(
    out: PathLike,
    *,
    grader: str | None = None,
    scans: PathLike | None = None,
    port: int = 0,
    browser: bool = True,
    ready: Callable[[str], None] = print,
) -> None:
    """Serve a folder of results, or a reader study, until Ctrl-C. `ready` is given the address.

    `grader` is your login name by default. `scans` is where the scans are, if they have moved.
    """
    from octavo.app import readers, server
    from octavo.app.retraining import Retraining

    def announce(address: str) -> None:
        ready(address)
        if browser:
            webbrowser.open(address)

    folder, grader = Path(os.path.abspath(out)), _grader(grader)
    if (folder / readers.KEY).exists():
        server.serve(
            server.booth_routes(readers.Booth(folder, grader)), "rate.html", port, announce
        )
        return
    moved = [f"--scans={os.path.abspath(scans)}"] if scans else []
    retraining = Retraining([f"--grader={grader}", *moved, str(folder)])
    routes = server.desk_routes(_desk(folder, grader, scans), retraining)
    server.serve(routes, "review.html", port, announce)


def suggest(out: PathLike, n: int = 10, grader: str | None = None) -> list[tuple[str, int]]:
    """The results and B-scans to label next: doubtful, and unlike each other and those done."""
    desk = _desk(Path(out), grader, None)
    return [(desk.names[scan], bscan) for scan, bscan in desk.suggestions(n)]


def retrain(
    out: PathLike,
    *,
    minutes: float | None = None,
    steps: int | None = None,
    grader: str | None = None,
    scans: PathLike | None = None,
    progress: Progress = silent,
) -> tuple[Path, int, list[str]]:
    """Train on a folder's accepted B-scans, and segment again every scan with a B-scan to review.

    Gives the model's folder, the number of scans refreshed, and a line for each that failed.
    """
    from octavo.recipes.validation import score

    folder, pictures = Path(out), Finder(scans)
    data = read_accepted(folder, grader, pictures)
    model = train(data, minutes=minutes, steps=steps, progress=progress)
    tried = data.scans[:: -(-len(data.scans) // 12)]
    fit = score(lambda image: model.segment(Scan(image[None])), tried, data.scheme)
    if fit.get("dice", 0) < MIN_DICE:
        raise OctavoError(
            "the new model can't even draw the accepted B-scans, so no result was replaced; "
            "train it longer, or accept some that hold labels"
        )
    rounds = (folder / MODELS / f"round-{number}" for number in itertools.count(1))
    model.save(home := next(path for path in rounds if not path.exists()))

    stems, failures = list(results.stems_under(folder).values()), []
    doubts: dict[Path, Doubt] = {}
    try:
        outcomes = in_threads(lambda stem: _refresh(stem, model, grader, pictures), stems)
        for count, (stem, outcome) in enumerate(zip(stems, outcomes, strict=True), 1):
            if isinstance(outcome, str):
                failures.append(outcome)
                log.error(outcome)
            elif outcome:
                doubts[stem] = outcome
            progress("Segmenting", count / len(stems))
    finally:
        write_summary(folder, doubts)
    return home, len(doubts), failures


def _refresh(stem: Path, model: Model, grader: str | None, pictures: Finder) -> Doubt | str | None:
    try:
        stored = Stored.read(stem)
        if stored.edited or stored.is_settled(read_reviews(stem, grader)):
            return None
        scan = replace(stored.scan, pixels=pictures(stored).pixels, stated=None)
        found = model.segment_lazily(scan)
        drawn = results.with_ending(stem, results.OVERLAY).exists()
        overlay = jpeg(result_picture(scan, found)) if drawn else None
        origin = {**stored.record, "trained_on": model.learned_from(scan)}
        results.write_result(stem, origin, found, model.hash, overlay)
    except OctavoError as error:
        return str(error)
    except OSError as error:
        return f"{stem}: {error.strerror}; close its files, and check the disk"
    return found.confidence, found.flags


def blind(sources: Sequence[PathLike], out: PathLike, n: int = 50, seed: int = 0) -> int:
    """Make a reader study of up to `n` B-scans from each folder. Gives their number."""
    from octavo.app import readers

    folders = [Path(os.path.abspath(source)) for source in sources]
    names = [folder.name for folder in folders]
    if len(set(names)) < max(len(names), 2):
        raise OctavoError("a reader study needs two or more folders, each of its own name")
    if not 0 < n * len(names) <= MAX_RATED or seed < 0:
        raise OctavoError(f"ask for 1 to {MAX_RATED} scans in all, with a seed that isn't negative")
    rng, pictures = np.random.default_rng(seed), {}
    for name, folder in zip(names, folders, strict=True):
        jobs = scans_in(folder)
        read = read_unlabelled(folder, [jobs[i] for i in rng.permutation(len(jobs))[:n]], 2 * n)
        pictures[name] = [read[i] for i in rng.permutation(len(read))[:n]]
    readers.write_study(Path(out), pictures, seed)
    return sum(map(len, pictures.values()))


def ratings(study: PathLike) -> Table:
    """A reader study's table: the percentage of each source's scans rated realistic, and kappa."""
    from octavo.app import readers

    rows = readers.agreement(Path(study))
    return Table(list(rows[0]), [[*map(cell, row.values())] for row in rows], [])
