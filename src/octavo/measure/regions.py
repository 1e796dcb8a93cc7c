"""The area, volume and pockets of fluid and other regions."""

import itertools
from collections.abc import Iterator

import numpy as np
from scipy import ndimage

from octavo.core.arrays import Array, Bytes, Floats
from octavo.measure.case import Case
from octavo.measure.number import Number, Wanted


def regions(case: Case, wanted: Wanted) -> Iterator[Number]:
    """Of each region that the result's model draws."""
    if case.found is None:
        return
    zones, spacing, scheme = case.zones, case.scan.spacing, case.found.scheme
    pixel = spacing.axial_um and spacing.lateral_um and spacing.axial_um * spacing.lateral_um / 1e6
    tallies = [Tally(index) for index in range(len(scheme.layers) + 1, len(scheme.labels))]
    for mask in case.found.mask if tallies else ():
        for tally in tallies:
            tally.add(mask)
    for region, tally in zip(scheme.regions, tallies, strict=True):
        heights, pockets = np.array(tally.heights), tally.pockets()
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


class Tally:
    """One region, B-scan by B-scan. Pieces that touch, also across B-scans, are one pocket."""

    def __init__(self, index: int) -> None:
        self.index, self.pieces = index, 0
        self.heights: list[Array] = []
        self.links = [np.empty((2, 0), np.int32)]
        self.last: tuple[Array, Array, Array] | None = None
        """The rows, columns and pieces of its pixels in the latest B-scan."""

    def add(self, mask: Bytes) -> None:
        """The next B-scan's."""
        inside, before, self.last = mask == self.index, self.last, None
        if not inside.any():
            self.heights.append(np.zeros(mask.shape[1], np.uint16))
            return
        self.heights.append(inside.sum(axis=0, dtype=np.uint16))
        held = np.flatnonzero(inside.any(axis=1))
        pieces, count = ndimage.label(inside[held[0] : held[-1] + 1], np.ones((3, 3)))
        rows, columns = np.nonzero(pieces)
        self.last = rows + held[0], columns, pieces[rows, columns] + (self.pieces - 1)
        if before:
            # A rim of two empty pixels takes whatever lies further off.
            rimmed, y = np.pad(pieces, 2), (before[0] - held[0]).clip(-2, len(pieces) + 1) + 2
            for down, across in itertools.product((-1, 0, 1), repeat=2):
                met = rimmed[(y + down).clip(0, len(rimmed) - 1), before[1] + 2 + across]
                pairs = np.unique(before[2][met > 0] * np.int64(count) + met[met > 0] - 1)
                self.links.append(np.divmod(pairs, count) + np.array([[0], [self.pieces]]))
        self.pieces += count

    def pockets(self) -> int:
        """So far."""
        ends = np.hstack(self.links)
        if not ends.size:
            return self.pieces
        from scipy.sparse import coo_array, csgraph

        graph = coo_array((np.ones(ends.shape[1]), tuple(ends)), shape=(self.pieces, self.pieces))
        return int(csgraph.connected_components(graph, directed=False)[0])
