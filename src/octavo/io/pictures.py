"""PNG, JPEG, TIFF and BMP files."""

import io
import itertools
import weakref
import zlib
from collections.abc import Callable, Iterable
from pathlib import Path

import numpy as np
from PIL import Image, ImageOps, ImageSequence, UnidentifiedImageError

from octavo.core.arrays import Array, Bytes
from octavo.core.errors import OctavoError
from octavo.core.scan import Scan
from octavo.core.stacks import Lazy, Stack, stacked
from octavo.io.limits import check_size, reading
from octavo.io.tiff import StackWriter, on_its_own

SUFFIXES = (".png", ".jpg", ".jpeg", ".tif", ".tiff", ".bmp")
MIN_SIDE = 16
LOSSY = "lossy"  # In a page's `info`, which its copies keep.
DEEP_MODES = ("I", "F", "I;16", "I;16B", "I;16L")


class Pages:
    """A picture file's pages, decoded on demand, as a viewer shows them. For one thread."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self._frames: Callable[[int], Image.Image]
        with reading(path):
            try:
                picture = Image.open(path, formats=("PNG", "JPEG", "TIFF", "BMP"))
            except UnidentifiedImageError as error:
                if path.suffix.casefold() not in (".tif", ".tiff"):
                    fault = "not a picture, nor a device file by its ending; see docs/formats.md"
                    raise OctavoError(f"{path}: {fault}") from error
                doubles = _double_pages(path)
                self.count, self._frames = len(doubles), doubles.__getitem__
            else:
                weakref.finalize(self, picture.close)
                self.count = getattr(picture, "n_frames", 1) if picture.format == "TIFF" else 1
                self._frames = ImageSequence.Iterator(picture).__getitem__
        self.first = self._decoded(0)
        self.shape = (self.count, *self.first.size[::-1])

    def __getitem__(self, index: int) -> Image.Image:
        page = self._decoded(index) if index else self.first
        if page.size != self.first.size:
            raise OctavoError(f"{self.path}: its pages differ in size; save them as separate files")
        return page

    def _decoded(self, index: int) -> Image.Image:
        with reading(self.path):
            frame = self._frames(index)
            _check_size(self.path, frame.size, self.count)
            alone = on_its_own(frame, self.path.stat().st_size) if self.count > 1 else frame
            page = ImageOps.exif_transpose(alone)
        page.info[LOSSY] = frame.format == "JPEG"
        return page

    def stack(self, values: Callable[[Image.Image], Bytes]) -> Stack:
        """The `values` of every page: at once if there is one, and else on demand."""
        if self.count == 1:
            return np.array(values(self.first)[None])
        return Lazy(self.shape, lambda index: values(self[index]))


def open_pages(path: Path) -> list[Image.Image]:
    """Every page of a picture file."""
    pages = Pages(path)
    return [pages[index] for index in range(pages.count)]


def _double_pages(path: Path) -> list[Image.Image]:
    """NumPy's own floats have 64 bits, which Pillow doesn't read."""
    import tifffile

    with tifffile.TiffFile(path) as file:
        *others, rows, columns = file.series[0].shape
        _check_size(path, (columns, rows), int(np.prod(others)))
        values = file.series[0].asarray().reshape(-1, rows, columns)
    return [Image.fromarray(page.astype(np.float32)) for page in values]


def _check_size(path: Path | str, size: tuple[int, int], pages: int) -> None:
    if min(size) < MIN_SIDE:
        raise OctavoError(f"{path}: {size[0]} x {size[1]} pixels; give at least {MIN_SIDE} a side")
    check_size(path, pages, size[1], size[0])


def read_picture(path: Path) -> Scan[Stack]:
    """A picture file as a scan. Its stored resolution is for printing, so spacing is unknown."""
    pages = Pages(path)
    greys = (to_greys(_brightness(pages[index])) for index in range(pages.count))
    return Scan(stacked(pages.shape, greys), path)


def _brightness(page: Image.Image) -> Array:
    return np.asarray(page if page.mode in ("L", *DEEP_MODES) else page.convert("L"))


def to_greys(pixels: Array) -> Bytes:
    """Eight-bit greys. Deeper data is stretched over its own range, a few hot pixels aside."""
    if pixels.dtype == np.uint8:
        return pixels
    finite = np.isfinite(pixels)
    if not finite.any():
        return np.zeros(pixels.shape, np.uint8)
    low, typical, high = np.quantile(pixels[finite].astype(np.float32), [0, 0.99, 1])
    if typical > low:
        high = min(high, low + 3 * (typical - low))
    scaled = (np.where(finite, pixels, low).clip(low, high) - low) * (255 / ((high - low) or 1))
    greys: Bytes = scaled.round().astype(np.uint8)
    return greys


def encode(pages: Iterable[Image.Image], kind: str = "PNG") -> bytes:
    """One page as PNG, or several as TIFF, which are taken one at a time."""
    buffer, rest = io.BytesIO(), iter(pages)
    first = list(itertools.islice(rest, 2))
    if len(first) == 1 and kind == "PNG":
        first[0].save(buffer, "PNG", compress_level=1, compress_type=zlib.Z_RLE)
    else:
        with StackWriter(buffer) as file:
            for page in itertools.chain(first, rest):
                page.save(file, "TIFF", compression="tiff_adobe_deflate")
                file.newFrame()
    return buffer.getvalue()


def from_array(pixels: Array) -> Scan:
    """Greys of shape (rows, columns) or (B-scans, rows, columns) as a scan."""
    if pixels.ndim not in (2, 3) or not pixels.size:
        raise OctavoError(f"an array of shape {pixels.shape}; give (rows, columns) of greys")
    stack = pixels.reshape(-1, *pixels.shape[-2:])
    _check_size("the array", (stack.shape[2], stack.shape[1]), len(stack))
    return Scan(np.stack([to_greys(page) for page in stack]))
