"""Scoring a folder of results against a labelled data set."""

import logging
from collections import defaultdict
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from octavo.api.reading import Words, overrides
from octavo.core.errors import OctavoError
from octavo.core.work import Progress, in_threads, silent
from octavo.io import results
from octavo.io.accepted import is_reviewed
from octavo.io.datasets import survey
from octavo.io.files import PathLike
from octavo.measure.agreement import ScanScore, summarise
from octavo.measure.pairing import Pairing

log = logging.getLogger(__name__)


def evaluate(
    out: PathLike,
    data: PathLike,
    *,
    match: Mapping[str, str] | None = None,
    layers: Words = None,
    regions: Words = None,
    resize_masks: bool = False,
    progress: Progress = silent,
) -> dict[str, Any]:
    """Boundary error, Dice and Hausdorff distance, per scan and in summary.

    `match` pairs the results' label or boundary names with the data set's. Scans that couldn't
    be scored are listed under "failures".
    """
    stems = {name.casefold(): stem for name, stem in results.stems_under(Path(out)).items()}
    if not stems:
        raise OctavoError(f"{out}: holds no results; give the folder that `octavo segment` wrote")
    if is_reviewed(Path(out)):
        log.info("These are the model's scores: reviews are left out.")
    scheme = results.stored_scheme(next(iter(stems.values())))
    like = None if match or scheme is None else scheme.parent or scheme
    surveyed = survey(Path(data), overrides(layers, regions, None, resize_masks), like)
    truth = surveyed.opened()
    pairing = Pairing.of(scheme or truth.scheme, truth.scheme, match)
    unscored = [x.name for i, x in truth.scheme.drawn.items() if i not in pairing.labels]
    if unscored:
        log.warning("Not in the results, so not scored: %s. See --match.", ", ".join(unscored))
    files: dict[str, list[int]] = defaultdict(list)
    for place, scan in enumerate(truth.scans):
        files[scan.name].append(place)

    pixels_of = {stem: results.stored_pixels(stem) for stem in stems.values()}
    by_pixels = {pixels: stem for stem, pixels in pixels_of.items()}

    trained_on: list[str] = []

    def score(name: str) -> list[ScanScore] | str:
        # Where two scans had one name, the name leads to the wrong result; the pixels don't.
        pixels = surveyed.checksums.get(name, "")
        stem = stems.get(name.casefold())
        if stem is None or (pixels and pixels_of[stem] not in (pixels, None)):
            if stem and pixels not in by_pixels:
                log.warning("%s: the result of that name came from a picture that differs.", name)
            stem = by_pixels.get(pixels, stem)
        if stem is None:
            return f"{name}: has no result in {out}; segment it"
        try:
            found = results.read_result(stem, scheme or truth.scheme)
        except OctavoError as error:
            return str(error)
        scores = []
        for scan in map(truth.scans.__getitem__, files[name]):
            page = scan.page or 0
            if found.mask.shape[1:] != scan.mask.shape or page >= len(found.mask):
                return f"{name}: its result and its mask differ in size; segment this very scan"
            drawn = found.mask[page], found.boundaries[page]
            scores.append(pairing.score(*drawn, scan, spacing=truth.spacing))
        trained_on.extend([name] * results.read_record(stem).get("trained_on", False))
        return scores

    scored, failures = {}, list(surveyed.unreadable)
    for count, (name, outcome) in enumerate(zip(files, in_threads(score, files), strict=True), 1):
        progress("Evaluating", count / len(files))
        if isinstance(outcome, str):
            failures.append(outcome)
        else:
            scored[name] = outcome
    if not scored:
        raise OctavoError(f"{failures[-1]} (none of {len(files)} scans could be scored)")
    for failure in failures[len(surveyed.unreadable) :]:
        log.error(failure)
    if trained_on:
        log.warning("The model learned from %d of these scans, which flatters it.", len(trained_on))
    everything = [bscan for bscans in scored.values() for bscan in bscans]
    return {
        "unit": "px",
        "summary": {"scans": len(scored), **summarise(everything)},
        "scans": {name: summarise(bscans) for name, bscans in scored.items()},
        "trained_on": sorted(trained_on),
        "unscored_labels": unscored,
        "failures": failures,
    }
