"""Topcon .fda and .fds, which have no public specification.

Of the libraries for them, one fails on NumPy 2 and the other drops the eye and the boundaries.
"""

import io
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path

import numpy as np
from PIL import Image

from octavo.core.arrays import Bytes, Floats
from octavo.core.scan import Pattern, Scan, Spacing, eye_of
from octavo.core.stacks import Stack, stacked
from octavo.core.work import in_threads
from octavo.io.formats.binary import Binary
from octavo.io.formats.heidelberg import valid_lines
from octavo.io.limits import MAX_SIDE, Damaged, NoBScan, check_size
from octavo.io.pictures import to_greys

RASTER, RADIAL = 2, 3
SIZES_AT = {"@PARAM_SCAN_04": 12, "@PARAM_SCAN_02": 21}
MAX_CHUNKS = 10_000


def read(path: Path) -> list[Scan[Stack]]:
    """One scan."""
    with path.open("rb") as opened:
        file = Binary(opened)
        chunks = _chunks(file)
        mode, pixels = _pixels(path, file, chunks)
        count, rows, columns = pixels.shape
        width = length = axial = 0.0
        for name, offset in SIZES_AT.items():
            if name in chunks:
                width, length, axial = file.unpack("3d", chunks[name][0] + offset)
                break
        capture = chunks.get("@CAPTURE_INFO_02") or chunks.get("@CAPTURE_INFO")
        eye = {0: "OD", 1: "OS"}.get(file.unpack("B", capture[0])[0]) if capture else None
        lines = dict(
            filter(None, (_line(file, at, pixels) for at in chunks.get("@CONTOUR_INFO", ())))
        )
        fundus = None
        if "@IMG_FUNDUS" in chunks:
            (size,) = file.unpack("I", chunks["@IMG_FUNDUS"][0] + 20)
            fundus = _decode(file.bytes_at(chunks["@IMG_FUNDUS"][0] + 24, size))
    patterns: dict[int, Pattern] = {RASTER: "raster", RADIAL: "radial"}
    pattern = patterns.get(mode) if count > 1 else None
    # In other modes the stated width may be a circle's diameter.
    lateral = width / columns if mode in patterns else None
    spacing = Spacing.of_mm(axial / 1000, lateral, length / count if pattern == "raster" else None)
    scan = Scan(
        pixels,
        path,
        spacing,
        eye_of(eye),
        pattern=pattern,
        lines=valid_lines(lines, rows),
        fundus=fundus,
        device="Topcon",
    )
    return [scan]


def _chunks(file: Binary) -> dict[str, list[int]]:
    """Where the data of each kind of chunk starts."""
    if file.bytes_at(0, 4) != b"FOCT":
        raise Damaged("it doesn't start as a Topcon file does")
    chunks: dict[str, list[int]] = defaultdict(list)
    at = 15
    for _ in range(MAX_CHUNKS):
        if not (length := file.unpack("B", at)[0]):
            return dict(chunks)
        name, size = file.unpack(f"{length}sI", at + 1)
        if not name.startswith(b"@"):
            break
        chunks[name.decode("latin-1")].append(at + 5 + length)
        at += 5 + length + size
    raise Damaged(f"no chunk at byte {at:,}")


def _pixels(path: Path, file: Binary, chunks: dict[str, list[int]]) -> tuple[int, Stack]:
    if "@IMG_SCAN_03" in chunks:
        at = chunks["@IMG_SCAN_03"][0]
        mode, columns, rows, bits, count, size = file.unpack("B4IxI", at)
        file.require(at + 22, size)
        if bits != 16 or size != 2 * count * rows * columns:
            raise Damaged("its B-scans' header makes no sense")
        check_size(path, count, rows, columns)
        starts = range(at + 22, at + 22 + size, size // count)
        greys = (to_greys(file.array(i, "u2", rows, columns)) for i in starts)
        return mode, stacked((count, rows, columns), greys)
    if "@IMG_JPEG" not in chunks:
        raise NoBScan(f"{path}: holds no B-scan; export an OCT scan")
    at = chunks["@IMG_JPEG"][0]
    mode, columns, rows, count = file.unpack("B8x3I", at)
    check_size(path, count, rows, columns, file.size)

    def streams(start: int) -> Iterator[bytes]:
        for _ in range(count):
            (size,) = file.unpack("I", start)
            yield file.bytes_at(start + 4, size)
            start += 4 + size

    decoded = in_threads(lambda stream: _decode(stream, (columns, rows)), streams(at + 25))
    return mode, stacked((count, rows, columns), decoded)


def _decode(stream: bytes, size: tuple[int, int] | None = None) -> Bytes:
    with Image.open(io.BytesIO(stream), formats=("JPEG2000", "JPEG")) as picture:
        if picture.size != (size or picture.size) or max(picture.size) > MAX_SIDE:
            raise Damaged("a picture is not of the size that its header states")
        if picture.mode == "RGB":  # The fundus photograph, stored blue first.
            return np.asarray(Image.merge("RGB", picture.split()[::-1]).convert("L"))
        return np.asarray(picture.convert("L"))


def _line(file: Binary, at: int, pixels: Stack) -> tuple[str, Floats] | None:
    name, columns, count, size = file.unpack("20s2x3I", at)
    bscans, rows, width = pixels.shape
    if columns != width or count < bscans or size not in (2 * columns * count, 8 * columns * count):
        return None
    heights = file.array(at + 34, "u2" if size == 2 * columns * count else "f8", bscans, columns)
    # The last B-scan comes first. Rows count from the bottom, and 0 marks a column without a line.
    line = np.where(heights > 0, rows - heights.astype(float), np.nan)[::-1]
    return name.partition(b"\0")[0].decode("latin-1"), line
