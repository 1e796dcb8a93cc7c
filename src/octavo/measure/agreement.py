"""Boundary error, Dice and Hausdorff distance between a result and the truth."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.spatial import KDTree

from octavo.core.arrays import Array, Floats
from octavo.core.scan import Spacing

BLANK_ERROR = 20.0  # Pixels charged for a blank where the truth has a boundary.


@dataclass(frozen=True)
class BoundaryScore:
    """One boundary in one B-scan, over the columns where the truth has it."""

    columns: int
    covered: int
    error: float
    """Summed absolute error over the covered columns."""

    @classmethod
    def of(cls, found: Floats, truth: Floats) -> BoundaryScore:
        """Compare two lines of rows."""
        error = np.abs(found - truth)
        return cls(
            int(np.isfinite(truth).sum()), int(np.isfinite(error).sum()), float(np.nansum(error))
        )


@dataclass(frozen=True)
class LabelScore:
    """One label in one B-scan. Distances are None unless both masks hold it."""

    truth: int
    found: int
    both: int
    hausdorff: float | None = None
    hausdorff95: float | None = None
    hausdorff_um: float | None = None
    hausdorff95_um: float | None = None

    @classmethod
    def of(
        cls, found: Array, truth: Array, distances: bool = True, spacing: Spacing | None = None
    ) -> LabelScore:
        """Compare two boolean masks."""
        counts = [int(np.count_nonzero(area)) for area in (truth, found, truth & found)]
        spread: tuple[float, ...] = ()
        if distances and counts[0] and counts[1]:
            spread = hausdorff(found, truth)
            if spacing and spacing.axial_um and spacing.lateral_um:
                spread += hausdorff(found, truth, (spacing.axial_um, spacing.lateral_um))
        return cls(counts[0], counts[1], counts[2], *spread)


def hausdorff(
    first: Array, second: Array, pixel: tuple[float, float] = (1, 1)
) -> tuple[float, float]:
    """The largest distance from one outline to the other, and the 95th percentile.

    Each is taken in both directions, and the larger counts. `pixel` is its height and width.
    """
    ours, theirs = _outline(first) * pixel, _outline(second) * pixel
    ways = KDTree(theirs).query(ours)[0], KDTree(ours).query(theirs)[0]
    return float(max(map(np.max, ways))), float(max(np.quantile(way, 0.95) for way in ways))


def _outline(area: Array) -> Array:
    inner = np.zeros_like(area)
    inner[1:-1, 1:-1] = area[:-2, 1:-1] & area[2:, 1:-1] & area[1:-1, :-2] & area[1:-1, 2:]
    return np.column_stack(np.divmod(np.flatnonzero(area & ~inner), area.shape[1]))


@dataclass(frozen=True)
class ScanScore:
    """Everything compared in one B-scan, by name."""

    boundaries: Mapping[str, BoundaryScore]
    labels: Mapping[str, LabelScore]


def summarise(scans: Sequence[ScanScore]) -> dict[str, Any]:
    """Scores of any number of B-scans, overall and by name. docs/scores.md defines them."""
    lines = {name: [s.boundaries[name] for s in scans] for name in scans[0].boundaries}
    areas = {name: [s.labels[name] for s in scans] for name in scans[0].labels}
    return {
        **_line_summary([score for scores in lines.values() for score in scores]),
        **_area_summary([score for scores in areas.values() for score in scores]),
        "dice": _mean(_area_summary(list(scan.labels.values()))["dice"] for scan in scans),
        "boundaries": {name: _line_summary(scores) for name, scores in lines.items()},
        "labels": {name: _area_summary(scores) for name, scores in areas.items()},
    }


def _line_summary(scores: list[BoundaryScore]) -> dict[str, float | None]:
    columns, covered = sum(s.columns for s in scores), sum(s.covered for s in scores)
    error = sum(s.error for s in scores)
    return {
        "mae": _ratio(error + BLANK_ERROR * (columns - covered), columns),
        "mae_covered": _ratio(error, covered),
        "coverage": _ratio(covered, columns),
    }


def _area_summary(scores: list[LabelScore]) -> dict[str, float | None]:
    return {
        "dice": _mean(2 * s.both / (s.truth + s.found) for s in scores if s.truth),
        "pooled_dice": _ratio(
            2 * sum(s.both for s in scores), sum(s.truth + s.found for s in scores)
        ),
        "hausdorff": _mean(s.hausdorff for s in scores),
        "hausdorff95": _mean(s.hausdorff95 for s in scores),
        "hausdorff_um": _mean(s.hausdorff_um for s in scores),
        "hausdorff95_um": _mean(s.hausdorff95_um for s in scores),
        "missed": sum(bool(s.truth) and not s.found for s in scores),
        "spurious": sum(bool(s.found) and not s.truth for s in scores),
    }


def _ratio(part: float, whole: float) -> float | None:
    return part / whole if whole else None


def _mean(values: Iterable[float | None]) -> float | None:
    known = [value for value in values if value is not None]
    return _ratio(sum(known), len(known))
