"""One grader's view of a folder of results. Nothing of another grader's is read."""

import functools
import threading
from collections.abc import Callable
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from octavo.app import suggest
from octavo.core import boundaries
from octavo.core.arrays import Bytes, Floats
from octavo.core.errors import OctavoError
from octavo.core.labels import LabelScheme
from octavo.core.palette import layer_colour, region_colour
from octavo.core.scan import Scan
from octavo.core.segmentation import Segmentation
from octavo.core.work import in_threads
from octavo.inference.redraw import redrawn
from octavo.io import results, reviews
from octavo.io.reviews import CENTRE, Review, Verdict
from octavo.io.stored import Stored
from octavo.io.summary import most_doubtful_first
from octavo.measure.case import Case
from octavo.measure.zones import RADII

MAP_COLUMNS = 256


class Conflict(OctavoError):
    """A review has changed since the page read it."""


@dataclass(frozen=True)
class Opened:
    """A result as the model left it, with its scan's greys."""

    stored: Stored
    found: Segmentation
    pixels: Bytes


class Desk:
    """Scans go by their number, so no request names a path."""

    def __init__(self, folder: Path, grader: str, pictures: Callable[[Stored], Scan]) -> None:
        self.folder, self.grader, self.pictures = folder, grader, pictures
        self.names, self.stems = map(list, zip(*results.stems_under(folder).items(), strict=True))
        self._saving = threading.Lock()
        self._read = functools.lru_cache(3)(self._load)

    def _load(self, scan: int, changed: int) -> Opened:
        stored = Stored.read(self.stems[scan])
        return Opened(stored, stored.segmentation(()), self.pictures(stored).pixels)

    def open(self, scan: int, bscan: int = 0) -> Opened:
        """Read once, and again only when the result is replaced."""
        if not 0 <= scan < len(self.stems):
            raise OctavoError(f"no scan {scan}; reload the page")
        record = results.with_ending(self.stems[scan], results.RECORD)
        opened = self._read(scan, record.stat().st_mtime_ns)
        if not 0 <= bscan < len(opened.pixels):
            raise OctavoError(f"no B-scan {bscan}; reload the page")
        return opened

    def queue(self) -> list[dict[str, Any]]:
        """Every scan, the doubtful ones first."""

        def entry(scan: int) -> dict[str, Any]:
            try:
                record = results.read_record(self.stems[scan])
                own = reviews.read_reviews(self.stems[scan], self.grader)
            except OctavoError as error:
                record, own = {"flags": [str(error)]}, []
            return {
                "scan": scan,
                "name": self.names[scan],
                "bscans": record.get("bscans", 1),
                "confidence": record.get("confidence"),
                "flags": record.get("flags", []),
                "verdicts": {r.bscan: r.verdict or "edited" for r in own if r.bscan != CENTRE},
            }

        entries = in_threads(entry, range(len(self.stems)))
        return sorted(entries, key=lambda e: most_doubtful_first((e["confidence"], e["flags"])))

    def _drawing(self, opened: Opened, bscan: int, review: Review | None) -> tuple[Bytes, Floats]:
        if review and review.counts:
            return opened.stored.drawing(review)
        return opened.found.mask[bscan], opened.found.boundaries[bscan]

    def bscan(self, scan: int, bscan: int) -> dict[str, Any]:
        """All that the page needs of a B-scan but its greys."""
        opened = self.open(scan, bscan)
        review, scheme = (
            reviews.read_review(self.stems[scan], self.grader, bscan),
            opened.found.scheme,
        )
        mask, lines = self._drawing(opened, bscan, review)
        layers = np.uint8(len(scheme.layers))
        return {
            "rows": mask.shape[0],
            "columns": mask.shape[1],
            "boundaries": [[x, layer_colour(i)] for i, x in enumerate(scheme.boundaries)],
            "regions": [[x.name, region_colour(i)] for i, x in enumerate(scheme.regions)],
            "lines": reviews.to_lists(lines),
            "cover": reviews.to_runs(np.maximum(mask, layers) - layers),
            "verdict": review and review.verdict,
            "corrected": bool(review and review.corrected),
            "revision": review.revision if review else 0,
        }

    def _next(self, scan: int, bscan: int, revision: int) -> tuple[Review | None, Review]:
        """The review on disk, if the page has seen it, and a bare one to follow it."""
        stored = self.open(scan).stored
        old = reviews.read_review(self.stems[scan], self.grader, bscan)
        if revision != (old.revision if old else 0):
            raise Conflict("This was changed in another tab. Reload it to see that change.")
        seen = stored.record["pixels_checksum"], stored.record["model"], stored.edits
        return old, Review(self.grader, bscan, *seen, revision + 1)

    def save(
        self,
        scan: int,
        bscan: int,
        revision: int,
        lines: Floats,
        cover: list[int],
        verdict: Verdict | None,
        corrected: bool,
    ) -> int:
        """Store a B-scan as the page shows it. Gives its new revision."""
        opened = self.open(scan, bscan)
        scheme, shape = opened.found.scheme, opened.pixels.shape[1:]
        lines = _checked(lines, scheme, shape)
        regions = reviews.from_runs(cover, shape, len(scheme.regions) + 1)
        with self._saving:
            old, new = self._next(scan, bscan, revision)
            mask = repainted(*self._drawing(opened, bscan, old), lines, regions, scheme)
            drawn = {"lines": reviews.to_lists(lines), "mask": reviews.to_runs(mask)}
            new = replace(new, verdict=verdict, corrected=corrected, **drawn)  # type: ignore[arg-type]
            reviews.write_review(self.stems[scan], new)
        return new.revision

    def redraw(self, scan: int, bscan: int, lines: Floats, boundary: int, points: Floats) -> Floats:
        """The boundaries after a redraw through points. Nothing is stored."""
        opened = self.open(scan, bscan)
        image, scheme = opened.pixels[bscan], opened.found.scheme
        if not (
            0 <= boundary < len(scheme.boundaries) and len(points) and np.isfinite(points).all()
        ):
            raise ValueError("a redraw needs a boundary and points")
        inside = points.clip(0, [image.shape[1] - 1, len(image)])
        return redrawn(image, _checked(lines, scheme, image.shape), boundary, inside)

    def map(self, scan: int) -> dict[str, Any] | None:
        """A volume's thickness, by B-scan and column, and the centre of its grid."""
        stored = self.open(scan).stored
        if stored.scan.shape[0] < 2 or not stored.scheme.layers:
            return None
        own = reviews.read_reviews(stored.stem, self.grader)
        case = Case.of_result("", stored.scan, stored.with_reviews(self.open(scan).found, own), "")
        review = reviews.read_review(self.stems[scan], self.grader, CENTRE)
        case = replace(case, fovea=stored.centre(own))
        thickness = case.thickness(next(iter(case.structures)))
        mesh, centre, spacing = case.zones.mesh, case.zones.centre, stored.scan.spacing
        place = case.fovea
        if mesh and centre and not place:
            nearest = (mesh.x - centre.x) ** 2 + (mesh.y - centre.y) ** 2
            weights = mesh.gather((nearest == nearest.min()).astype(float))
            place = tuple(float(np.average(i, weights=weights)) for i in np.indices(weights.shape))  # type: ignore[assignment]
        rings = []
        if spacing.lateral_um and spacing.slice_um and stored.scan.pattern != "radial":
            rings = [[1000 * r / spacing.slice_um, 1000 * r / spacing.lateral_um] for r in RADII]
        return {
            "name": thickness.name,
            "unit": thickness.unit,
            "values": reviews.to_lists(
                thickness.values[:, :: -(-case.scan.shape[2] // MAP_COLUMNS)]
            ),
            "columns": case.scan.shape[2],
            "centre": place,
            "given": bool(case.fovea),
            "rings": rings,
            "revision": review.revision if review else 0,
        }

    def move_centre(self, scan: int, revision: int, centre: tuple[float, float] | None) -> int:
        """Store the grid's centre, as a B-scan and a column; None gives it back to the finder."""
        count, _, columns = self.open(scan).pixels.shape
        if centre and not (0 <= centre[0] <= count - 1 and 0 <= centre[1] <= columns - 1):
            raise ValueError("the centre lies outside the scan")
        with self._saving:
            new = replace(self._next(scan, CENTRE, revision)[1], centre=centre and [*centre])
            reviews.write_review(self.stems[scan], new)
        return new.revision

    def suggestions(self, count: int) -> list[tuple[int, int]]:
        """The scans and B-scans to label next."""

        def candidates(scan: int) -> list[tuple[tuple[int, int], suggest.Candidate]]:
            try:
                found = Stored.read(self.stems[scan]).segmentation(())
                done = {
                    r.bscan
                    for r in reviews.read_reviews(self.stems[scan], self.grader)
                    if r.verdict
                }
            except OctavoError:  # The queue shows why.
                return []
            return [
                ((scan, i), suggest.Candidate.of(found, i, i in done))
                for i in range(len(found.mask))
            ]

        pool = [each for own in in_threads(candidates, range(len(self.stems))) for each in own]
        return [pool[i][0] for i in suggest.choose([each for _, each in pool], count)]


def _checked(lines: Floats, scheme: LabelScheme, shape: tuple[int, ...]) -> Floats:
    lines = lines.reshape(len(scheme.boundaries), shape[1])
    if (lines < 0).any() or (lines > shape[0]).any() or (lines < np.fmax.accumulate(lines)).any():
        raise ValueError("boundaries must lie in the picture, and in order")
    return lines


def repainted(
    mask: Bytes, was: Floats, lines: Floats, regions: Bytes, scheme: LabelScheme
) -> Bytes:
    """A mask after an edit. Columns that weren't touched stay as they are.

    A boundary is blank at the disc and off the picture, where the mask still holds its layers,
    so there the mask's own edge stands in for it.
    """
    layers = len(scheme.layers)
    changed = ~np.isclose(lines, was, rtol=0, atol=0.006, equal_nan=True).all(axis=0)
    filled = np.where(np.isnan(lines), boundaries.trace(mask, layers), lines)
    ceiling = np.fmin.accumulate(lines[::-1])[::-1]
    filled = np.fmax.accumulate(np.fmin(filled, ceiling))
    filled[:, np.isnan(lines).all(axis=0) & (changed | (mask > layers).any(axis=0))] = np.nan
    bare = np.where(changed | (mask > layers), boundaries.paint(filled, len(mask)), mask)
    return np.where(regions > 0, regions + np.uint8(layers), bare)
