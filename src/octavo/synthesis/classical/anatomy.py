"""Changing a retina's thicknesses and curvature by sliding pixels along their A-scans."""

from dataclasses import dataclass

import numpy as np
from scipy import ndimage

from octavo.core import boundaries
from octavo.core.arrays import Array, Bytes, Floats, compiled
from octavo.core.curves import log_uniform, wander
from octavo.core.labels import IGNORE, LabelScheme
from octavo.core.scan import LabelledScan
from octavo.core.warp import warp, warp_labels
from octavo.inference.retina import Retina, locate
from octavo.inference.search import ordered_paths

# The largest deviations of the logarithms of local width and of a layer's thickness.
WIDTH_CHANGE, THICKNESS_CHANGE = 0.35, 0.28
STEEP = 0.5  # Rows per column, on average.


@dataclass(frozen=True, eq=False)
class Eye:
    """A labelled scan with the handles by which it is reshaped."""

    scan: LabelledScan
    knots: Floats
    """Smooth, ordered lines (lines, columns): the boundaries, or the retina's two edges."""
    lesions: Array
    """Columns that hold fluid or another region that can be moved."""
    intact: Array
    """Columns whose layers are all in view, where a lesion can go."""
    dark: float
    bright: float

    @classmethod
    def of(cls, scan: LabelledScan, scheme: LabelScheme) -> Eye:
        """Find the handles of a real scan."""
        retina = locate(scan.image)
        regions = (scan.mask > len(scheme.layers)) & (scan.mask != IGNORE)
        lesions = np.asarray(scan.lesions(scheme).any(axis=0))
        lines = boundaries.from_mask(scan.mask, scheme)
        seen = np.flatnonzero(np.isfinite(lines).any(axis=1))  # The last may be off the picture.
        lines = lines[seen]
        intact = np.asarray(np.isfinite(lines).all(axis=0))
        knots: Floats
        if len(lines) > 1 and intact.any():
            bottom = boundaries.trace(scan.mask, len(scheme.layers))[seen[-1]]
            bottom = np.where((scan.mask == IGNORE).any(axis=0), lines[-1], bottom)
            heights = np.where(intact, lines[-1] - lines, np.nan)
            knots = boundaries.bridge(bottom) - [boundaries.bridge(line) for line in heights]
        else:
            knots = _edges(scan.image, retina, regions)
        knots = ndimage.gaussian_filter1d(knots, 6, mode="nearest").astype(np.float32)
        return cls(scan, knots, lesions, intact, retina.dark, retina.bright)


def _edges(image: Bytes, retina: Retina, regions: Array) -> Floats:
    """Without labelled layers: the rise in brightness at the ILM, and the fall under the RPE."""
    top, columns = retina.top - 16, np.arange(image.shape[1])
    height = retina.bottom + 16 - top
    band = ndimage.gaussian_filter(retina.cut(image, top, height, columns), (2, 4))
    rise = np.gradient(band, axis=0)
    # Tissue above a line is evidence against its being the top.
    covered = np.cumsum((band - 0.2).clip(0), axis=0)
    costs = np.stack([0.01 * covered - rise, rise - 0.1 * band])
    lines = ordered_paths(costs.transpose(0, 2, 1), 2, 0.02) + retina.centre + top
    held = regions.any(axis=0)
    lines[0, held] = np.minimum(lines[0], regions.argmax(axis=0) - 3)[held]
    lines[1, held] = np.maximum(lines[1], len(image) - regions[::-1].argmax(axis=0) + 3)[held]
    return np.asarray(lines)


def slide(source: Floats, target: Floats, height: int) -> Floats:
    """The rows to read so that each line of `source` lands on its line of `target`.

    Pixels between lines stretch evenly; those above and below all lines just move along.
    """
    rows = np.empty((height, source.shape[1]), np.float32)
    _slide(np.ascontiguousarray(source, np.float32), np.ascontiguousarray(target, np.float32), rows)
    return rows


@compiled
def _slide(source: Floats, target: Floats, rows: Floats) -> None:
    height, width = rows.shape
    for y in range(height):
        out = rows[y]
        for x in range(width):
            out[x] = np.float32(y) + source[0, x] - target[0, x]
    for k in range(len(source) - 1):
        upper, thickness = target[k], target[k + 1] - target[k]
        squeeze = (source[k + 1] - source[k] - thickness) / (thickness + np.float32(1e-3))
        for y in range(max(int(upper.min()), 0), height):
            out, depth = rows[y], np.float32(y + 0.5)
            for x in range(width):
                out[x] += squeeze[x] * min(max(depth - upper[x], np.float32(0)), thickness[x])


def reshape(eye: Eye, rng: np.random.Generator) -> tuple[Floats, Bytes, Floats]:
    """The picture, mask and knots of an eye with other thicknesses, curvature and width."""
    height, width = eye.scan.image.shape
    stride = log_uniform(rng, 1.25) * np.exp(WIDTH_CHANGE * rng.random() * wander(rng, width, 3)[0])
    # Long, myopic eyes are steep and thin, and the hardest to read: make steep ones more so.
    steep = np.abs(np.diff(eye.knots[-1])).mean() > STEEP
    myopia = rng.uniform(0, 0.45) if steep and rng.random() < 0.4 else 0.0
    stride *= 1 + myopia
    columns = np.cumsum(stride) - stride.sum() / 2
    spare = abs(width - stride.sum()) / 2
    columns = columns * rng.choice([-1, 1]) + width / 2 + rng.uniform(-spare, spare)
    source = warp(eye.knots, np.indices(eye.knots.shape)[0].astype(np.float32), columns)

    layers = len(source) - 1
    change = rng.normal(0, 1, (layers, 1)) + wander(rng, width, 3, layers)
    change *= THICKNESS_CHANGE * rng.random()
    change += 0.06 * wander(rng, width, 1)
    thickness = (
        np.diff(source, axis=0) * np.exp(change) * log_uniform(rng, 1.17) * (1 - 0.7 * myopia)
    )
    heights = np.cumsum(np.vstack([np.zeros(width), thickness[::-1]]), axis=0)[::-1]

    x = np.linspace(-1, 1, width)
    bend = rng.normal(0, 0.04) * x + rng.normal(0, 0.03) * (x**2 - 1 / 3)
    bend += rng.uniform(0, 0.008) * wander(rng, width, 4)[0]
    target = source[-1] + bend * width + rng.normal(0, 0.04 * height) - heights
    # A retina that was in view stays in view.
    target += max(0.0, float(min(source[0].min(), 0.05 * height) - target[0].min()))
    # Past its sides the scan continues as its mirror image; keep the slope going instead.
    edge = np.where(columns < 0, eye.knots[-1, 0], eye.knots[-1, -1])
    target += 2 * (edge - source[-1]) * ((columns < 0) | (columns > width - 1))
    # What enters from above is a mirror image too, and must be vitreous alone.
    target -= max(0.0, float((target[0] - source[0] - source[0].clip(0)).max()))

    rows = slide(source, target, height)
    return warp(eye.scan.image, rows, columns), warp_labels(eye.scan.mask, rows, columns), target
