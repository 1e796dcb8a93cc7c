"""Bruch's membrane is taut: it runs on smoothly under an RPE that is lifted off it."""

import numpy as np

from octavo.core import boundaries
from octavo.core.arrays import Floats
from octavo.core.segmentation import Segmentation

ATTACHED = 0.02  # Of the retina's thickness: with less under the RPE, the two are one line.
TRUST = 0.02  # Where they are apart, beside 1 where they aren't.
STIFFNESS = 0.04  # Of the width: it makes no shorter bends.


def tighten(found: Segmentation) -> None:
    """Lift one B-scan's BM where it sags into the choroid, in place."""
    top, rpe, bm = (found.boundary(name)[0] for name in ("ILM", "RPE_outer", "BM"))
    known = np.isfinite(rpe + bm)
    attached = bm - rpe < ATTACHED * boundaries.usual_thickness(top, rpe, unknown=1)
    if attached[known].all():
        return
    weights = np.where(known, np.where(attached, 1, TRUST), TRUST**2)
    smooth = smoothed(boundaries.bridge(bm), weights, STIFFNESS * len(bm))
    lifted = np.where(known, smooth.round(2).astype(np.float32).clip(rpe, bm), bm)
    freed = boundaries.paint(np.stack([lifted, bm]), found.mask.shape[1]) > 0
    found.mask[0][freed] = found.scheme.boundaries.index("BM") + 1
    bm[:] = lifted


def smoothed(line: Floats, weights: Floats, columns: float) -> Floats:
    """Whittaker's smoother: weighted least squares, with a price on second differences."""
    from scipy.linalg import solveh_banded  # Slow to load, and healthy eyes do without it.

    bends = np.ones(len(line) - 2)
    rows = [np.convolve(bends, products) for products in ([0, 0, 1], [0, -2, -2], [1, 4, 1])]
    bands = columns**4 * np.array(rows)
    bands[-1] += weights
    return np.asarray(solveh_banded(bands, weights * line))
