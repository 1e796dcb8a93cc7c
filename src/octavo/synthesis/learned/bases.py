"""Base scans as the generators see them, and the way from their output back to a full scan.

A frame is the retina, straightened and shrunk to a fixed size. In it, sideways means along the
layers, however steep the eye. Its coordinates run from -1 to 1, edge to edge.
"""

import logging
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from PIL import Image
from scipy import ndimage

from octavo.core import boundaries
from octavo.core.arrays import Array, Bytes, Floats
from octavo.core.errors import OctavoError
from octavo.core.labels import IGNORE
from octavo.core.scan import DataSet, LabelledScan, Scan
from octavo.core.warp import warp, warp_labels
from octavo.core.work import in_threads
from octavo.inference.model import Model
from octavo.inference.retina import Retina, locate

log = logging.getLogger(__name__)

SUPPLIED = ("ILM", "IPL_INL", "ELM", "BM")  # The inner, middle and outer retina lie between them.
TISSUE, BACKGROUND = 110, 30  # Greys of a frame's picture.
FRAME_COLUMNS, FRAME_GREYS = 4, 6  # An outer column that differs this much from the next is a line.
MAX_BASES = 5000


@dataclass(frozen=True, eq=False)
class Base:
    """A scan, and its anatomy: its own labels, over the built-in model's layers if it has none."""

    scan: LabelledScan
    anatomy: Bytes
    trusted: bool = True
    """False where the built-in model doubts the layers that it supplied."""

    @cached_property
    def retina(self) -> Retina:
        """With a centre line so smooth that straightening bends no lesion."""
        found, held = locate(self.scan.image), self.anatomy.any(axis=0)
        centre = found.centre
        if self.trusted and (self.anatomy > self.scan.mask).any(axis=0).mean() > 0.5:
            # Supplied layers end at the RPE, which brightness alone can miss under an oedema.
            floor = len(self.anatomy) - (self.anatomy[::-1] > 0).argmax(axis=0)
            centre = boundaries.bridge(np.where(held, floor, np.nan)).astype(np.float32)
        return replace(
            found, centre=ndimage.gaussian_filter1d(centre, len(centre) / 16, mode="nearest")
        )

    @cached_property
    def picture(self) -> Bytes:
        """Without the lines that exports leave along the edges, which would bend."""
        picture, margin = self.scan.image.copy(), len(self.anatomy) // 32
        for greys, labels in ((picture, self.anatomy), (picture[::-1], self.anatomy[::-1])):
            clear = ~labels[: 2 * margin].any(axis=0)
            np.copyto(greys[:margin], greys[margin : 2 * margin][::-1], where=clear)
        for side in (picture, picture[:, ::-1]):
            for column in reversed(range(min(FRAME_COLUMNS, side.shape[1] - 1))):
                if abs(np.median(side[:, column] - side[:, column + 1].astype(int))) > FRAME_GREYS:
                    side[:, column] = side[:, column + 1]
        return picture

    def standard(self, greys: Array) -> Floats:
        """Greys with the background at 0 and the tissue near 1."""
        contrast = max(self.retina.bright - self.retina.dark, 1)
        return np.asarray((greys - np.float32(self.retina.dark)) / contrast, np.float32)


def supplied_layers(data: DataSet) -> int:
    """How many layers the built-in model adds: fluid alone has no geometry to relate."""
    return 0 if data.scheme.layers else len(SUPPLIED) - 1


def with_anatomy(data: DataSet) -> list[Base]:
    """A data set's scans as bases."""
    if len(data.scans) > MAX_BASES:
        raise OctavoError(f"{len(data.scans)} labelled scans; a generator takes up to {MAX_BASES}")
    added = supplied_layers(data)

    def base(scan: LabelledScan) -> Base:
        own = np.where(scan.mask == IGNORE, 0, scan.mask).astype(np.uint8)
        if not added:
            return Base(scan, own)
        found = Model.builtin().segment(Scan(scan.image[None]))
        lines = np.concatenate([found.boundary(name) for name in SUPPLIED])
        layers = boundaries.paint(lines, len(own))
        return Base(scan, np.where(own > 0, own + np.uint8(added), layers), not found.flags)

    if added:
        log.info("The masks hold no layers, so the built-in model supplies them.")
    return list(in_threads(base, data.scans))


@dataclass(frozen=True)
class Framing:
    """Where a frame lies in a scan, in shares of its rows from the centre line, and its size."""

    top: float
    height: float
    shape: tuple[int, ...]
    maps: int
    """The number of labels in the anatomy."""

    @classmethod
    def of(cls, bases: Sequence[Base], shape: tuple[int, ...], maps: int) -> Framing:
        """One that holds nearly every base's anatomy, with room for it to move."""
        reaches = []
        for base in bases:
            rows, columns = np.nonzero(base.anatomy[:, ::8])
            if len(rows):
                offsets = (rows - base.retina.centre[8 * columns]) / len(base.anatomy)
                reaches.append((-offsets.min(), offsets.max()))
        if not reaches:
            raise OctavoError("no scan holds a label or a layer to learn from; use classical")
        above, below = np.quantile(reaches, 0.9, axis=0).clip(0.01).tolist()
        room = 0.15 * (above + below)
        return cls(-above - room, above + below + 2 * room, shape, maps)

    def rows(self, base: Base) -> Array:
        """The scan's whole rows that make up its straightened band, at its own size."""
        height = len(base.anatomy)
        first = np.round(base.retina.centre + self.top * height).astype(np.intp)
        return np.asarray(first + np.arange(round(self.height * height))[:, None])

    def band(self, base: Base) -> tuple[Floats, Bytes]:
        """The straightened picture, in standard greys, and its anatomy."""
        rows, columns = self.rows(base).astype(np.float32), np.arange(base.anatomy.shape[1])
        picture = warp(base.picture, rows, columns, fill=base.retina.dark)
        return base.standard(picture).clip(-1, 2), warp_labels(base.anatomy, rows, columns)

    def frame(self, base: Base) -> Bytes:
        """The picture, then each label's share of every cell: (1 + maps, rows, columns)."""
        picture, anatomy = self.band(base)
        greys = (BACKGROUND + TISSUE * picture).clip(0, 255).astype(np.uint8)
        planes = [greys, *((anatomy == i + 1) * np.uint8(255) for i in range(self.maps))]
        size = self.shape[1], self.shape[0]
        return np.stack(
            [np.asarray(Image.fromarray(p).resize(size, Image.Resampling.BOX)) for p in planes]
        )

    def cells(self, base: Base, centre: Floats) -> tuple[Floats, Floats]:
        """For each pixel of a scan with this centre line: its row and column in the frame."""
        height, width = base.anatomy.shape
        depth = (np.arange(height, dtype=np.float32)[:, None] + 0.5 - centre) / height - self.top
        across = (np.arange(width, dtype=np.float32) + 0.5) / width
        return depth * (self.shape[0] / self.height) - 0.5, across * self.shape[1] - 0.5

    def enlarge(self, plane: Floats, cells: tuple[Floats, Floats]) -> Floats:
        """A map over the frame, at these cells. Its edges go on beyond the frame."""
        return warp(plane, cells[0].clip(0, self.shape[0] - 1), cells[1])

    def source(
        self, base: Base, grid: Floats, centre: Floats | None = None
    ) -> tuple[Floats, Floats]:
        """Where each pixel of a new scan reads the base, from a `grid` (rows, columns, x and y).

        The grid must keep A-scans upright. `centre` gives the new scan another centre line.
        """
        (height, width), (rows, columns) = base.anatomy.shape, self.shape
        centre = base.retina.centre if centre is None else centre
        cells = self.cells(base, centre)
        down = (grid[..., 1] + 1) / 2 - (np.arange(rows, dtype=np.float32)[:, None] + 0.5) / rows
        aside = (grid[0, :, 0] + 1) / 2 - (np.arange(columns) + 0.5) / columns
        across = np.arange(width) + width * np.interp(cells[1], np.arange(columns), aside)
        theirs = warp(base.retina.centre[None], np.zeros((1, width), np.float32), across)
        moved = self.enlarge(down * (self.height * height), cells) + (theirs - centre)
        return moved + np.arange(height, dtype=np.float32)[:, None], across


def deformed(base: Base, rows: Floats, columns: Floats, image: Array | None = None) -> LabelledScan:
    """Picture and mask, moved alike."""
    # Past its edges a picture goes on as its mirror image, unless that would show the retina.
    held, height = np.flatnonzero(base.anatomy.any(axis=1)), len(base.anatomy)
    ghost = len(held) and (held[0] < -rows.min() or height - held[-1] < rows.max() - height)
    greys = warp(base.picture if image is None else image, rows, columns)
    if ghost:  # Noise like the background's, which most of a picture is.
        outside, dark = (rows < -0.5) | (rows >= height - 0.5), base.retina.dark
        spread = float(np.median(np.abs(np.diff(base.picture[::4].astype(int)))))
        greys[outside] = np.random.default_rng(outside.sum()).normal(dark, spread, outside.sum())
    return made_from(base, greys, warp_labels(base.scan.mask, rows, columns))


def made_from(base: Base, greys: Array, mask: Bytes) -> LabelledScan:
    """A sample that records its base."""
    if not np.isfinite(greys).all():
        raise OctavoError("the generator diverged: its output isn't finite; lower generator.lr")
    image = (greys + 0.5).clip(0, 255).astype(np.uint8)
    return replace(base.scan, image=image, mask=mask, bases=(base.scan.name,), lines=None)
