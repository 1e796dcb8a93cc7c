"""The nerve fibre layer ends where the picture darkens, which the network sees only roughly."""

import numpy as np
from scipy import ndimage

from octavo.core import boundaries
from octavo.core.arrays import Bytes
from octavo.core.segmentation import Segmentation
from octavo.core.warp import warp

# Hundredths of the retina's thickness: what is looked at, an edge's blur, and the network's error.
REACH, BLUR, SPREAD = 15, 1.5, 2.5
ALONG = 0.06  # Of the width: averaged, to quieten the speckle.
PULL = 150  # Log odds for a fall of the RPE's whole contrast within one such hundredth.
# A cyst's wall falls more steeply still, so there are limits to the odds and to the move.
SUREST, FARTHEST = 6, 3
THIN = 5, 10  # Between these thicknesses the move fades in: a thin layer's two edges blur into one.


def snap(image: Bytes, found: Segmentation) -> None:
    """Move one B-scan's RNFL_GCL to its mean place, given the network's and the greys, in place."""
    top, line, under, inner, outer = (
        found.boundary(name)[0] for name in ("ILM", "RNFL_GCL", "GCL_IPL", "RPE_inner", "RPE_outer")
    )
    if not (known := np.isfinite(top + line + under + inner + outer)).any():
        return
    unit, columns = boundaries.usual_thickness(top, outer, 1) / 100, np.arange(len(line))
    rpe = image[((inner + outer)[known] / 2).astype(np.intp), columns[known]]
    contrast = max(rpe.mean() - np.quantile(image[::8, ::8], 0.3), 1)
    offsets = np.arange(-REACH, REACH + 1, dtype=np.float32)[:, None]
    strip = warp(image, boundaries.bridge(line) - 0.5 + unit * offsets, columns)
    strip = ndimage.uniform_filter1d(strip, int(ALONG * len(line)) | 1)
    slope = ndimage.gaussian_filter1d(strip, BLUR, axis=0, order=1, mode="nearest") / contrast
    odds = np.minimum(-PULL * slope, SUREST) - 0.5 * (offsets / SPREAD) ** 2
    chances = np.exp(odds - odds.max(axis=0))
    shift = ((offsets * chances).sum(axis=0) / chances.sum(axis=0)).clip(-FARTHEST, FARTHEST)
    shift *= unit * np.interp((line - top) / unit, THIN, (0, 1))
    line[known] = (line + shift).round(2).clip(top, under)[known]

    mask = found.mask[0]  # The two layers are its first labels; fluid in them stays.
    painted = boundaries.paint(np.stack([top, line, under]), len(mask))
    np.copyto(mask, painted, where=known & (painted > 0) & (mask <= 2))
