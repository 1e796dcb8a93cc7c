"""Finding the retina by its brightness, and cutting it out as a straightened band.

Most of a scan is background, and steep eyes look like flat ones once straightened, so the
network sees fewer pixels and less variety.
"""

from dataclasses import dataclass

import numpy as np
from PIL import Image
from scipy import ndimage

from octavo.core.arrays import Array, Bytes, Floats
from octavo.core.warp import warp
from octavo.inference.search import cheapest_path

CELL_ROWS, CELL_COLUMNS = 4, 8  # Averaging this many pixels quietens the speckle.
WHITE = 252  # Cells this bright that touch the picture's edge are padding, not tissue.
TISSUE_ABOVE, TISSUE_BELOW = 0.3, 0.5  # Shares of the retina's brightness that count as tissue.
WEAKEST = 0.3  # Of the brightest tissue: columns down to this count in full.
BRIGHTEST = 2.5  # In a band: white padding would else drown a dark scan.
MIN_CONTRAST = 3.0  # In units of the cells' own noise. Pure noise reaches about 1.


@dataclass(frozen=True, eq=False)
class Retina:
    """Where the bright tissue lies in a B-scan."""

    centre: Floats
    """A smooth line through it: one row per column."""
    top: int
    bottom: int
    """How far tissue reaches from that line, in rows; `top` is negative."""
    dark: float
    bright: float
    """The greys of the background and of the tissue along the line."""
    visible: bool
    """Whether anything stands out from the noise."""

    def rows(self, top: int, height: int, columns: Array) -> Floats:
        """The picture's row for each pixel of a band that starts `top` rows from the centre."""
        centre = self.centre[columns.clip(0, len(self.centre) - 1)]
        return np.asarray(np.arange(top, top + height, dtype=np.float32)[:, None] + centre)

    def cut(self, image: Bytes, top: int, height: int, columns: Array) -> Floats:
        """The straightened band, with the background at 0 and the tissue near 1."""
        band = warp(image, self.rows(top, height, columns), columns, fill=self.dark)
        band -= self.dark
        band *= 1 / max(self.bright - self.dark, 1)
        return np.minimum(band, BRIGHTEST, out=band)


def locate(image: Bytes) -> Retina:
    """Follow the RPE, roughly, across a B-scan."""
    cells = np.array(Image.fromarray(image).reduce((CELL_COLUMNS, CELL_ROWS)), np.float32)
    padding = _white_padding(cells)
    signal = cells[~padding & (cells > 0)][::3]
    dark = float(np.quantile(signal, 0.3)) if signal.size else 0.0
    cells[padding] = dark

    blurred = ndimage.gaussian_filter(cells, (1.8, 1), truncate=2.5)
    span = max(float(blurred.max()) - dark, 1.0)
    tissue = (blurred - dark) / span
    # Where the eye is steep the signal is weak, and the line must still follow it.
    tissue /= np.maximum(ndimage.maximum_filter1d(tissue.max(axis=0), 5), WEAKEST)
    # The RPE is the bright band with most of its column's tissue above it; the RNFL has little.
    covered = np.cumsum((tissue - 0.15).clip(0), axis=0)
    depth = np.minimum(covered / (0.45 * covered[-1] + 1e-3), 1)
    path = cheapest_path((tissue * -depth).T, max_step=8, penalty=0.035)
    columns = np.arange(len(path))
    bright = float(blurred[path, columns].mean())
    noise = float(np.abs(cells[:, 1:] - cells[:, :-1]).mean())

    line = ndimage.gaussian_filter1d(path.astype(np.float32), 3.5, mode="nearest")
    contrast = max(bright - dark, 1.0)
    top = _reach(blurred > dark + TISSUE_ABOVE * contrast, line)[0]
    bottom = _reach(blurred > dark + TISSUE_BELOW * contrast, line)[1]
    centre = np.interp(
        np.arange(image.shape[1]) + 0.5, (columns + 0.5) * CELL_COLUMNS, (line + 0.5) * CELL_ROWS
    )
    visible = bright - dark > max(MIN_CONTRAST * noise, 1)
    return Retina(centre.astype(np.float32), top, bottom, dark, bright, visible)


def _white_padding(cells: Floats) -> Array:
    """The wedges and margins that devices fill with white after aligning a scan."""
    white = cells >= WHITE
    inside = np.zeros_like(white)
    inside[1:-1, 1:-1] = True
    if not (white & ~inside).any():
        return np.zeros_like(white)
    square = np.ones((3, 3))
    touching = ndimage.binary_propagation(white & ~inside, square, white)
    return np.asarray(ndimage.binary_dilation(touching, square))


def _reach(tissue: Array, line: Floats) -> tuple[int, int]:
    """The first and last row, from the line, at which several columns hold tissue."""
    rows, columns = np.nonzero(tissue)
    offsets = rows - line.round().astype(np.intp)[columns] + len(tissue)
    held = np.flatnonzero(np.bincount(offsets) > max(2, len(line) // 25)) - len(tissue)
    return int(held.min(initial=0)) * CELL_ROWS, int(held.max(initial=0) + 1) * CELL_ROWS
