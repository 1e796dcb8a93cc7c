"""Bruch's membrane is taut: it runs on smoothly under an RPE that is lifted off it."""

import numpy as np
from scipy import ndimage

from octavo.core import boundaries
from octavo.core.arrays import Floats
from octavo.core.segmentation import Segmentation

# Shares of the retina's thickness: under the RPE, to lift it; and off the curve, to count half.
LIFTED, ASTRAY = 0.02, 0.04
TRUST = 0.02  # Where the RPE is lifted, beside 1 where BM lies on it.
# Shares of the width: the shortest bend, a gap within one lesion, and a firm hold to each side.
STIFFNESS, GAP, HOLD = 0.04, 0.02, 0.05
KINK = 0.008  # Of the width: no eye's wall bends within this.
_MOVED = ("subRPE", "choroid", "PED")


def tighten(found: Segmentation) -> None:
    """Pull one B-scan's BM taut, in place. The network lets it sag, or rise into a detachment."""
    top, rpe, bm, csi = (found.boundary(name)[0] for name in ("ILM", "RPE_outer", "BM", "CSI"))
    thickness, known = boundaries.usual_thickness(top, rpe, unknown=1), np.isfinite(rpe + bm)
    if not (lifted := bm - rpe >= LIFTED * thickness).any():
        return
    (rows, width), line = found.mask.shape[1:], boundaries.bridge(bm)
    trust = weights = np.where(known, np.where(lifted, TRUST, 1), TRUST**2)
    for _ in range(4):
        curve = smoothed(line, weights, STIFFNESS * width)
        off = np.abs(line - curve) / (ASTRAY * thickness)
        weights = trust / (1 + off**2)
    # Towards a picture's sides the curve runs straight on, where the eye bends.
    held = np.cumsum(known & ~lifted & (off < 1))
    lesion = lifted | ndimage.binary_closing(lifted, np.ones(int(GAP * width) | 1))
    inside = np.minimum(held, held[-1] - held) > HOLD * width
    taut = curve.round(2).astype(np.float32).clip(rpe, np.where(lesion, rows - 2, bm))
    # A line that bends without a kink may follow a staphyloma or a dome, so it stays.
    kinks = np.abs(line - smoothed(line, np.ones(width), KINK * width)) > LIFTED * thickness
    lesions = ndimage.label(ndimage.maximum_filter1d(lesion, int(GAP * width) | 1))[0]
    wrong = known & inside & (lesions > 0) & np.isin(lesions, lesions[kinks])
    taut, mask = np.where(wrong, taut, bm), found.mask[0]

    under, choroid, ped = map([x.name for x in found.scheme.labels].index, _MOVED)
    gained, lost = (boundaries.paint(np.stack(x), rows) > 0 for x in ((bm, taut), (taut, bm)))
    np.copyto(mask, np.where((mask == ped).any(axis=0), ped, under).astype(np.uint8), where=gained)
    mask[lost] = choroid
    bm[:], csi[:] = taut, np.where(taut > csi, taut, csi)


def smoothed(line: Floats, weights: Floats, columns: float) -> Floats:
    """Whittaker's smoother: weighted least squares, with a price on second differences."""
    from scipy.linalg import solveh_banded  # Slow to load, and healthy eyes do without it.

    bends = np.ones(len(line) - 2)
    rows = [np.convolve(bends, products) for products in ([0, 0, 1], [0, -2, -2], [1, 4, 1])]
    bands = columns**4 * np.array(rows)
    bands[-1] += weights
    return np.asarray(solveh_banded(bands, weights * line))
