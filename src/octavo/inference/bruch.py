"""Bruch's membrane is taut: it runs on smoothly under an RPE that is lifted off it."""

import numpy as np
from scipy import ndimage

from octavo.core import boundaries
from octavo.core.arrays import Array, Floats
from octavo.core.segmentation import Segmentation

# Shares of the retina's thickness: under the RPE, to lift it; off the curve, to count half; and
# off it, for a smooth line to be a dome or a staphyloma.
LIFTED, ASTRAY, DOME = 0.02, 0.04, 0.2
TRUST = 0.1  # Where the RPE is lifted, beside 1 where BM lies on it.
# Shares of the width: the shortest bend, at first too long to follow BM up into a lesion.
STIFFNESS = 0.16, 0.1, 0.07, 0.05, 0.05
# And a gap within one lesion, a firm hold to each side, and what no eye's wall bends within.
GAP, HOLD, KINK = 0.02, 0.05, 0.008
KNOTS = 768  # A stiff curve through many more columns than this is lost in rounding.
_MOVED = ("subRPE", "choroid", "PED")


def tighten(found: Segmentation) -> None:
    """Pull one B-scan's BM taut, in place. The network lets it sag, or rise into a detachment."""
    top, rpe, bm, csi = (found.boundary(name)[0] for name in ("ILM", "RPE_outer", "BM", "CSI"))
    thickness, known = boundaries.usual_thickness(top, rpe, unknown=1), np.isfinite(rpe + bm)
    if not (lifted := bm - rpe >= LIFTED * thickness).any():
        return
    (rows, width), line = found.mask.shape[1:], boundaries.bridge(bm)
    curve = _wall(line, np.where(known, np.where(lifted, TRUST, 1), 1e-4), ASTRAY * thickness)
    above, gap = (curve - line) / thickness, int(GAP * width) | 1
    lesion = lifted | (above > ASTRAY)
    lesion |= ndimage.binary_closing(lesion, np.ones(gap))
    lesions = ndimage.label(ndimage.maximum_filter1d(lesion, gap))[0]

    def anywhere(columns: Array) -> Array:
        return np.isin(lesions, lesions[columns])

    kinks = np.abs(line - smoothed(line, np.ones(width), KINK * width)) > LIFTED * thickness
    dome = anywhere(np.abs(above) > DOME) & ~anywhere(kinks)
    # Towards a picture's sides, nothing holds the curve.
    held = np.cumsum(known & (np.abs(above) < ASTRAY))
    inside = np.minimum(held, held[-1] - held) > HOLD * width
    wrong = known & inside & lesion & anywhere(lifted) & ~dome
    taut = np.where(wrong, curve.round(2).astype(np.float32).clip(rpe, rows - 2), bm)

    mask = found.mask[0]
    under, choroid, ped = map([x.name for x in found.scheme.labels].index, _MOVED)
    gained, lost = (boundaries.paint(np.stack(x), rows) > 0 for x in ((bm, taut), (taut, bm)))
    detached = anywhere((mask == ped).any(axis=0))
    np.copyto(mask, np.where(detached, ped, under).astype(np.uint8), where=gained)
    mask[lost] = choroid
    bm[:], csi[:] = taut, np.where(taut > csi, taut, csi)


def _wall(line: Floats, trust: Floats, astray: float) -> Floats:
    """A parabola, and a stiff curve about it, that pass by the rows far off them."""
    x = np.linspace(-1, 1, len(line))
    knots, line, trust = (each[:: -(-len(x) // KNOTS)] for each in (x, line, trust))
    weights = trust
    for stiffness in STIFFNESS:
        curve = np.polyval(np.polyfit(knots, line, 2, w=np.sqrt(weights)), knots)
        curve += smoothed(line - curve, weights, stiffness * len(line))
        weights = trust / (1 + ((line - curve) / astray) ** 2)
    return np.asarray(np.interp(x, knots, curve))


def smoothed(line: Floats, weights: Floats, columns: float) -> Floats:
    """Whittaker's smoother: weighted least squares, with a price on second differences."""
    from scipy.linalg import solveh_banded  # Slow to load, and healthy eyes do without it.

    bends = np.ones(len(line) - 2)
    rows = [np.convolve(bends, products) for products in ([0, 0, 1], [0, -2, -2], [1, 4, 1])]
    bands = columns**4 * np.array(rows)
    bands[-1] += weights
    return np.asarray(solveh_banded(bands, weights * line))
