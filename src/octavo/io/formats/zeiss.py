"""Zeiss Cirrus .img: bare pixels, whose size and eye are in the file's name alone.

oct-converter assumes 512 columns, so it is read here.
"""

import re
from pathlib import Path

import numpy as np

from octavo.core.arrays import Bytes
from octavo.core.errors import OctavoError
from octavo.core.scan import Scan, Spacing, eye_of
from octavo.core.stacks import Lazy
from octavo.io.limits import Damaged, NoBScan, check_size, reading

ROWS = 1024
CUBE = re.compile(r"(macular|optic[ _]disc)[ _]cube[ _](\d{1,5})x(\d{1,5})", re.IGNORECASE)
WIDTH_MM, DEPTH_MM = 6.0, 2.0  # Fixed by both of those protocols.
EXTRAS = ("hidef", "lslo", "iris", "noise")


def is_second_copy(path: Path, others: set[str]) -> bool:
    """Whether this cube is among `others` (lower-case names) too, aligned in depth."""
    name = path.name.casefold()
    return name.endswith("cube_raw.img") and f"{name.removesuffix('raw.img')}z.img" in others


def read(path: Path) -> list[Scan[Lazy]]:
    """One cube. Which way its B-scans run is not confirmed, and stays unknown."""
    if path.stem.casefold().endswith(EXTRAS):
        raise NoBScan(f"{path}: not the cube; give the file that ends in cube_z.img")
    if not (cube := CUBE.search(path.name)):
        raise OctavoError(
            f"{path}: its name doesn't give its size; keep the name of the export, with a part "
            "such as 'Macular Cube 512x128'"
        )
    columns, count, size = int(cube[2]), int(cube[3]), path.stat().st_size
    if size != count * ROWS * columns:
        raise Damaged(f"it has {size:,} bytes, but its name needs {count * ROWS * columns:,}")
    check_size(path, count, ROWS, columns)

    def bscan(index: int) -> Bytes:
        with reading(path):
            values = np.fromfile(path, np.uint8, ROWS * columns, offset=index * ROWS * columns)
            return values.reshape(ROWS, columns)[::-1, ::-1].copy()

    eyes = set(re.findall(r"_(O[DS])(?=_)", path.name[cube.end() :].upper()))
    spacing = Spacing.of_mm(
        DEPTH_MM / (ROWS - 1), WIDTH_MM / max(columns - 1, 1), WIDTH_MM / max(count - 1, 1)
    )
    scan = Scan(
        Lazy((count, ROWS, columns), bscan),
        path,
        spacing,
        eye_of(eyes.pop() if len(eyes) == 1 else None),
        pattern="raster",
        device="Zeiss Cirrus",
        origins=dict.fromkeys(("axial_um", "lateral_um", "slice_um", "eye"), "file name"),
    )
    return [scan]
