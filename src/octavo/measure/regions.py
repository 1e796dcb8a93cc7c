"""The area, volume and pockets of fluid and other regions."""

from collections.abc import Iterator

import numpy as np
from scipy import ndimage

from octavo.core.arrays import Array, Floats
from octavo.measure.case import Case
from octavo.measure.number import Number, Wanted


def regions(case: Case, wanted: Wanted) -> Iterator[Number]:
    """Of each region that the result's model draws."""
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
        area = blank + heights.sum() / max(int(case.seen.any(axis=1).sum()), 1) * (pixel or 1)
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
