"""Steadying a dense raster's boundaries with those of the B-scans on either side."""

import numpy as np
from scipy import ndimage

from octavo.core import boundaries
from octavo.core.arrays import Array, Bytes, Floats
from octavo.core.labels import LabelScheme
from octavo.core.scan import Scan
from octavo.core.stacks import Stack

MAX_SLICE_UM = 70  # Further apart, neighbours differ by more than a boundary's own error.
MOTION_COLUMNS = 0.1  # Of the width. The eye's motion between two B-scans is at least this smooth.


def are_close(scan: Scan[Stack]) -> bool:
    """Whether a scan's B-scans are known to be parallel and near each other."""
    apart = scan.spacing.slice_um
    return apart is not None and apart <= MAX_SLICE_UM and scan.pattern in (None, "raster")


def steadied(found: Floats, rows: int) -> Floats:
    """Each boundary as the median of three B-scans.

    A median keeps slopes, edges and the order of boundaries, and drops one B-scan's slips.
    """
    lines = found.copy()
    for index in range(1, len(found) - 1):
        whole: Array = np.isfinite(found[index - 1 : index + 2].sum(axis=(0, 1)))
        if not whole.any():
            continue
        own = found[index]
        beside = [other + _motion(own - other, whole) for other in found[[index - 1, index + 1]]]
        middle = np.median([own, *beside], axis=0).round(2)
        whole &= (middle[0] > 1) & (middle[-1] < rows - 1)
        lines[index][:, whole] = middle[:, whole]
    return lines


def repainted(old: Bytes, before: Floats, lines: Floats, scheme: LabelScheme) -> Bytes:
    """A B-scan's mask after its boundaries have moved. Regions stay within their layers."""
    new, layers = boundaries.paint(lines, len(old)), len(scheme.layers)
    for place, region in enumerate(scheme.regions, layers + 1):
        first, last = region.within or (0, layers)
        new[(old == place) & (new >= first) & (new <= last)] = place
    return np.where((np.abs(lines - before) > 0).any(axis=0), new, old)


def _motion(offsets: Floats, whole: Array) -> Floats:
    """The smooth shift in depth that all boundaries share."""
    shift = boundaries.bridge(np.where(whole, np.median(offsets, axis=0), np.nan))
    size = int(MOTION_COLUMNS * len(shift)) | 1
    return np.asarray(ndimage.median_filter(shift, size, mode="nearest"))
