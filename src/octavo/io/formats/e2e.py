"""Heidelberg .e2e, which has no public specification.

Other readers reverse the bits of each pixel's mantissa, fill in spacing, and close up missing
B-scans, so it is parsed here.
"""

import functools
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

import numpy as np

from octavo.core.arrays import Bytes
from octavo.core.scan import Pattern, Scan, Spacing, eye_of
from octavo.core.stacks import Stack, stacked
from octavo.io.formats.binary import Binary
from octavo.io.formats.heidelberg import DEVICE, SLOTS, display, pattern_of, separated, valid_lines
from octavo.io.limits import Damaged, NoBScan, check_size

IMAGE, GEOMETRY, LINE = 0x40000000, 10004, 10019
EYE_AT = {11: 14, 3: 4}  # Chunk types that hold the eye, and where.
BSCAN_PIXELS, FUNDUS_PIXELS = 0x02200201, 0x02010201
CHUNK_HEADER, IMAGE_HEADER, DIRECTORY_HEADER, ENTRY = 60, 20, 52, 44
CIRCLE = 2


class Chunk(NamedTuple):
    """A piece of data, and what it belongs to."""

    start: int
    size: int
    series: tuple[int, ...]
    """Patient, study and series."""
    slice: int
    kind: int


@functools.cache
def _greys() -> Bytes:
    """For each unsigned 16-bit float: 6 bits of exponent, then 10 of mantissa."""
    codes, greys = np.arange(2**16), np.empty(2**16, np.uint8)
    display(((1 + (codes & 1023) / 1024) * 2.0 ** ((codes >> 10) - 63)).astype(np.float32), greys)
    return greys


def read(path: Path) -> list[Scan[Stack]]:
    """The scans of each series that holds B-scans."""
    with path.open("rb") as opened:
        file = Binary(opened)
        series: dict[tuple[int, ...], list[Chunk]] = defaultdict(list)
        for chunk in _chunks(file):
            series[chunk.series].append(chunk)
        found = [_scans(path, file, series[key]) for key in sorted(series) if min(key) >= 0]
    if not any(found):
        raise NoBScan(f"{path}: holds no B-scan; export an OCT series")
    return [scan for scans in found for scan in scans]


def _chunks(file: Binary) -> Iterator[Chunk]:
    base = 64 * (file.bytes_at(0, 21) == b"E2EMultipleVolumeFile")
    if file.bytes_at(base, 4) != b"CMDb":
        raise Damaged("it doesn't start as an .e2e file does")
    first = base + 36 + DIRECTORY_HEADER
    starts = _in_sequence if file.bytes_at(first, 7) == b"MDbData" else _in_directories
    for start in starts(file, base):
        mark, size, *series, slice_id, kind = file.unpack("7s17xI4x4i4xI", start)
        if mark != b"MDbData":
            raise Damaged(f"no chunk at byte {start:,}")
        yield Chunk(start + CHUNK_HEADER, size, tuple(series), slice_id, kind)


def _in_directories(file: Binary, base: int) -> list[int]:
    """The live chunks. Replaced ones can remain in the file, but not in its directories."""
    starts, seen, left = set(), set(), file.size // ENTRY
    (at,) = file.unpack("I", base + 36 + 40)
    while at:
        mark, count, _, before = file.unpack("6s30x3I", base + at)
        if mark != b"MDbDir" or at in seen or (left := left - count) < 0:
            raise Damaged(f"no directory at byte {at:,}")
        entries = file.array(base + at + DIRECTORY_HEADER, "u4", count, ENTRY // 4)
        starts |= set(entries[entries[:, 1] > entries[:, 0], 1].tolist())
        seen.add(at)
        at = before
    return [base + start for start in sorted(starts)]


def _in_sequence(file: Binary, base: int) -> Iterator[int]:
    """For a file that was stripped of its directories, and perhaps of its fundus image."""
    at = base + 36 + DIRECTORY_HEADER
    while at < file.size:
        yield at
        size, kind = file.unpack("I24xI", at + 24)
        if kind == IMAGE:
            code, _, rows, columns = file.unpack("4I", at + CHUNK_HEADER + 4)
            size = IMAGE_HEADER + rows * columns if code == FUNDUS_PIXELS else size
        at += CHUNK_HEADER + size


def _scans(path: Path, file: Binary, chunks: list[Chunk]) -> list[Scan[Stack]]:
    images, fundus, eyes = {}, None, set()
    for chunk in chunks:
        if chunk.kind in EYE_AT and chunk.size > EYE_AT[chunk.kind]:
            eyes.add(eye_of(file.bytes_at(chunk.start + EYE_AT[chunk.kind], 1).decode("latin-1")))
        elif chunk.kind == IMAGE:
            code, values, rows, columns = file.unpack("4I", chunk.start + 4)
            if code == FUNDUS_PIXELS:
                fundus = file.array(chunk.start + IMAGE_HEADER, "u1", rows, columns)
            elif code == BSCAN_PIXELS:
                file.require(chunk.start + IMAGE_HEADER, 2 * rows * columns)
                if values != rows * columns or chunk.slice < 0 or chunk.slice // 2 in images:
                    raise Damaged("a B-scan's header makes no sense")
                images[chunk.slice // 2] = chunk.start + IMAGE_HEADER, (rows, columns)
    if not images:
        return []
    if len(shapes := {shape for _, shape in images.values()}) > 1:
        raise Damaged("the B-scans of one series differ in size")
    # Per B-scan: its two ends in degrees, axial millimetres, count, pattern and centre.
    geometry = {
        chunk.slice // 2: file.unpack("4f8xf24xI4xI2f", chunk.start + 12)
        for chunk in chunks
        if chunk.kind == GEOMETRY and chunk.slice // 2 in images
    }
    stated = max((each[5] for each in geometry.values()), default=0)
    first = min(images) if len(images) == 1 and stated <= 1 else 0  # A lone line may start at 1.
    count, (rows, columns) = max(max(images) + 1 - first, stated), shapes.pop()
    if count > 4 * len(images) + 8:
        raise Damaged(f"it holds {len(images)} of {count} B-scans")
    check_size(path, count, rows, columns)

    def bscan(index: int) -> Bytes | None:
        if index not in images:
            return None
        return _greys().take(file.array(images[index][0], "u2", rows, columns), mode="wrap")

    pixels = stacked((count, rows, columns), map(bscan, range(first, first + count)))
    positions = np.full((count, 4), np.nan)
    circles = np.full(count, {each[6] for each in geometry.values()} == {CIRCLE})
    for index, each in geometry.items():
        circles[index - first] = each[6] == CIRCLE
        positions[index - first] = *each[:2], *(each[7:] if each[6] == CIRCLE else each[2:4])
    positions[~(np.abs(positions) < 180).all(axis=1)] = np.nan
    slots: dict[str, np.ndarray] = defaultdict(lambda: np.full((count, columns), np.nan, "f"))
    for chunk in chunks:
        if chunk.kind == LINE and chunk.slice // 2 in images:
            slot, _, width = file.unpack("3I", chunk.start + 4)
            if slot < len(SLOTS) and width == columns and chunk.size >= 16 + 4 * width:
                # The values end the chunk; readers disagree on the length of its header.
                line = file.array(chunk.start + chunk.size - 4 * width, "f4", width)
                slots[SLOTS[slot]][chunk.slice // 2 - first] = line
    pattern: Pattern | None = "circle" if circles.all() else pattern_of(positions)
    eyes -= {None}
    scan = Scan(
        pixels,
        path,
        Spacing.of_mm(next((each[4] for each in geometry.values()), None)),
        eyes.pop() if len(eyes) == 1 else None,
        pattern=pattern,
        positions=positions if geometry else None,
        position_unit="deg",
        missing=tuple(i for i in range(count) if i + first not in images),
        lines=valid_lines({name: slots[name] for name in SLOTS if name in slots}, rows),
        fundus=fundus,
        device=DEVICE,
    )
    return separated(scan, circles)
