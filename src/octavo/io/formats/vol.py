"""Heidelberg .vol. eyepy refuses circles and radial scans, so it is parsed here."""

from pathlib import Path

import numpy as np

from octavo.core.arrays import Bytes
from octavo.core.scan import Pattern, Scan, Spacing, eye_of
from octavo.core.stacks import Lazy, Stack
from octavo.io.formats.binary import Binary
from octavo.io.formats.heidelberg import DEVICE, SLOTS, display, pattern_of, separated, valid_lines
from octavo.io.limits import Damaged, check_size, reading

HEADER = 2048
CIRCLE, RADIAL_AND_CIRCLES = 2, 6


def read(path: Path) -> list[Scan[Stack]]:
    """B-scans are converted on demand."""
    with path.open("rb") as opened:
        file = Binary(opened)
        columns, count, rows, lateral, apart, axial, width, height, *scale = file.unpack(
            "3i3d2i2d", 12
        )
        (eye, kind), start = file.unpack("2s10xi", 84), HEADER + width * height
        (header,) = file.unpack("i", start + 12)  # The file's own header may misstate it.
        each = header + 4 * rows * columns
        if min(width, height) < 0 or header < 64:
            raise Damaged("its header is not that of a .vol file")
        file.require(start, count * each)
        check_size(path, count, rows, columns)
        if file.size - start >= (count + 1) * each:
            raise Damaged(f"it holds more than the {count} B-scan(s) that its header states")
        fundus = file.array(HEADER, "u1", height, width) if width * height else None
        positions = np.empty((count, 4))
        slots: dict[str, np.ndarray] = {}
        magic = file.bytes_at(start, 6)
        for index in range(count):
            at = start + index * each
            mark, *ends, lines, offset = file.unpack("6s10x4d2i", at)
            positions[index] = ends
            if mark != magic or lines < 0 or offset < 0 or offset + 4 * lines * columns > header:
                raise Damaged(f"the header of B-scan {index} makes no sense")
            for name, line in zip(
                SLOTS, file.array(at + offset, "f4", lines, columns), strict=False
            ):
                if name not in slots:
                    slots[name] = np.full((count, columns), np.nan, np.float32)
                slots[name][index] = line

    def bscan(index: int) -> Bytes:
        greys = np.empty((rows, columns), np.uint8)
        with reading(path), path.open("rb") as again:
            linear = Binary(again).array(start + index * each + header, "f4", greys.size)
        display(linear, greys.reshape(-1))
        return greys

    positions[~(np.abs(positions) < 100).all(axis=1)] = np.nan
    pattern: Pattern | None = "circle" if kind == CIRCLE else pattern_of(positions)
    scan = Scan(
        Lazy((count, rows, columns), bscan),
        path,
        Spacing.of_mm(axial, lateral, apart if pattern == "raster" else None),
        eye_of(eye.decode("latin-1")),
        pattern=pattern,
        positions=positions,
        slice_order="by-position",
        lines=valid_lines(slots, rows),
        fundus=fundus,
        fundus_um=Spacing.of_mm(None, scale[0]).lateral_um,
        device=DEVICE,
    )
    # That pattern ends in three circles, and the header has one lateral spacing for all of it.
    circles = (np.arange(count) >= count - 3) & (kind == RADIAL_AND_CIRCLES)
    lengths = np.hypot(*(positions[:, 2:] - positions[:, :2]).T) * np.where(circles, 2 * np.pi, 1)
    return separated(scan, circles, lengths / columns)
