"""Every number of one scan."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy import ndimage

from octavo.core.arrays import Array, Floats
from octavo.core.errors import OctavoError
from octavo.core.names import layer_between
from octavo.measure.case import Case, Span
from octavo.measure.choroid import lumen
from octavo.measure.zones import MIN_COVERAGE


class Number(NamedTuple):
    """NaN is blank."""

    structure: str
    zone: str
    quantity: str
    value: float
    unit: str
    top: str = ""
    bottom: str = ""
    unchecked: bool = False


@dataclass(frozen=True)
class Wanted:
    """What to measure, beyond the usual."""

    between: Sequence[Span] = ()
    """More pairs of boundaries."""
    min_coverage: float = MIN_COVERAGE
    cvi: bool = False
    profiles: bool = False
    """Every column's thickness, for lines and circles."""

    def __post_init__(self) -> None:
        if not 0 <= self.min_coverage <= 1:
            raise OctavoError(f"the least coverage can't be {self.min_coverage:g}; give 0 to 1")


def numbers(case: Case, wanted: Wanted) -> list[Number]:
    """Thicknesses, then regions, the vascularity index, and the fovea."""
    found = [*_thicknesses(case, wanted), *_regions(case, wanted)]
    if wanted.cvi:
        found += _vascularity(case, wanted)
    if (centre := case.zones.centre) and centre.confidence is not None:
        found.append(Number("fovea", "all", "confidence", centre.confidence, ""))
    return found


def _thicknesses(case: Case, wanted: Wanted) -> Iterator[Number]:
    spans = dict(case.structures)
    for span in (case.span(*pair) for pair in wanted.between):
        if span not in spans.values():
            spans[layer_between(*span)] = span
    if not spans:
        return
    zones, axial = case.zones, case.scan.spacing.axial_um
    values = np.array([case.rows_between(span) for span in spans.values()]) * (axial or 1)
    means, coverages = (part.tolist() for part in zones.means(values, wanted.min_coverage))
    unit = "um" if axial else "px"
    for place, (name, span) in enumerate(spans.items()):
        rest = (*span, not case.unchecked.isdisjoint((name, *span)))
        each = zip(zones.names, means[place], coverages[place], zones.sizes.tolist(), strict=True)
        for zone, mean, coverage, size in each:
            yield Number(name, zone, "thickness", mean, unit, *rest)
            if zones.mesh and axial:
                yield Number(name, zone, "volume", mean * size / 1000, "mm3", *rest)
            yield Number(name, zone, "coverage", coverage, "", *rest)
        if wanted.profiles and case.scan.shape[0] == 1:
            for column, value in enumerate(values[place, 0].tolist()):
                yield Number(name, f"column_{column}", "thickness", value, unit, *rest)


def _regions(case: Case, wanted: Wanted) -> Iterator[Number]:
    if case.found is None:
        return
    zones, spacing, scheme = case.zones, case.scan.spacing, case.found.scheme
    pixel = spacing.axial_um and spacing.lateral_um and spacing.axial_um * spacing.lateral_um / 1e6
    highest = case.found.mask.max()
    for index, region in enumerate(scheme.regions, len(scheme.layers) + 1):
        heights, pockets = np.zeros(case.seen.shape), 0
        if index <= highest:
            inside = case.found.mask == index
            heights, pockets = inside.sum(axis=1, dtype=np.uint16), _pockets(inside)
        # Where no retina was found, nobody knows that there is no fluid.
        values: Floats = np.where(case.seen | (heights > 0), heights, np.nan)
        means, coverages = zones.means(values, wanted.min_coverage)
        # Graders turn down the wettest B-scans, so a total without them would be too small.
        means[zones.weights[:, list(case.refused)].any(axis=(1, 2))] = np.nan
        blank, rest = 0 * means[0], ("", "", region.name in case.unchecked)
        area = blank + heights.sum() / max(case.seen.any(axis=1).sum(), 1) * (pixel or 1)
        yield Number(region.name, "all", "area", area, "mm2" if pixel else "px", *rest)
        yield Number(region.name, "all", "pockets", blank + pockets, "", *rest)
        if not (zones.mesh and spacing.axial_um):
            yield Number(region.name, "all", "coverage", coverages[0], "", *rest)
            continue
        # A square millimetre by a micrometre is a nanolitre.
        volumes = zones.sums(values)[0] * spacing.axial_um + 0 * means
        for zone, volume, coverage in zip(zones.names, volumes, coverages, strict=True):
            yield Number(region.name, zone, "volume", volume, "nl", *rest)
            yield Number(region.name, zone, "coverage", coverage, "", *rest)


def _pockets(inside: Array) -> int:
    """Pieces that touch, within a B-scan or from one to the next, are one pocket."""
    for box in ndimage.find_objects(inside.view(np.uint8)):
        return int(ndimage.label(inside[box], np.ones((3, 3, 3)))[1])
    return 0


def _vascularity(case: Case, wanted: Wanted) -> Iterator[Number]:
    span, pixels = case.span("choroid"), case.pixels()
    if not len(pixels):
        raise OctavoError(f"{case.name}: holds no pixels, which the vascularity index needs")
    ends = (case.lines[name] for name in span)
    counts = np.array([lumen(*bscan) for bscan in zip(pixels, *ends, strict=True)]).swapaxes(0, 1)
    dark, whole = case.zones.means(counts, wanted.min_coverage)[0]
    for zone, share in zip(
        case.zones.names, dark / np.where(whole > 0, whole, np.nan), strict=True
    ):
        if zone != "subfoveal":  # One column is too few for an index.
            yield Number("choroid", zone, "cvi", 100 * share, "%", *span, True)
