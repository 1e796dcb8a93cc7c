"""Every format that holds scans or their boundaries, behind one call."""

import importlib
import logging
import math
import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from octavo.core.arrays import Bytes
from octavo.core.errors import OctavoError
from octavo.core.scan import Scan, Spacing
from octavo.core.shelves import Shelf
from octavo.core.stacks import Stack, is_small, spread
from octavo.io.files import files_under
from octavo.io.formats import volumes
from octavo.io.limits import NoBScan, check_size, reading
from octavo.io.pictures import SUFFIXES as PICTURES
from octavo.io.pictures import read_picture

log = logging.getLogger(__name__)

# The module that reads each ending. It is imported on first use, with the library that it needs.
READERS = {
    ".vol": "vol",
    ".e2e": "e2e",
    ".xml": "xmls",
    ".fda": "topcon",
    ".fds": "topcon",
    ".img": "zeiss",
    ".dcm": "dicom",
    ".dicom": "dicom",
    ".mat": "matlab",
    **dict.fromkeys(volumes.SUFFIXES, "volumes"),
}


def suffix_of(path: Path) -> str:
    """In lower case, and whole, as in .nii.gz."""
    return ".nii.gz" if path.name.casefold().endswith(".nii.gz") else path.suffix.casefold()


def without_suffix(path: Path) -> Path:
    """The path without a format's ending. A DICOM file may have none, and dots in its name."""
    suffix = suffix_of(path)
    known = suffix in READERS or suffix in (*PICTURES, ".csv", ".tsv", ".txt")
    return path.with_name(path.name[: -len(suffix)] or path.name) if known else path


def is_scan_file(path: Path) -> bool:
    """Whether a file is of a format that may hold a scan."""
    return suffix_of(path) in PICTURES or _reader(path) is not None


def _reader(path: Path) -> str | None:
    suffix = suffix_of(path)
    if suffix in READERS or suffix[1:].isalpha() or not path.is_file():
        return READERS.get(suffix)
    with reading(path), path.open("rb") as file:
        return "dicom" if file.read(132)[128:] == b"DICM" else None


def read_file(path: Path) -> list[Scan[Stack]]:
    """All that a file holds. Files of boundaries or of a fundus image give scans without pixels."""
    if (reader := _reader(path)) is None:
        return [read_picture(path)]
    with reading(path):
        scans: list[Scan[Stack]] = importlib.import_module(f"{__name__}.{reader}").read(path)
    if len(scans) > 1:
        scans = [replace(scan, series=number) for number, scan in enumerate(scans, 1)]
    return [scan.with_origins("file") for scan in scans]


def read_scans(path: Path, pixels: bool = True) -> list[Scan]:
    """The scans in a file, or the one volume in a folder of slices. Lines may do for `pixels`."""
    return [scan.whole() for scan in open_scans(path, pixels)]


def open_scans(path: Path, pixels: bool = True) -> Sequence[Scan[Stack]]:
    """As `read_scans`. A large volume's B-scans stay out of memory."""
    scans = [read_slices(path)] if path.is_dir() else read_file(path)
    if not len(scans[0].pixels) and (pixels or not scans[0].lines):
        held = "only boundaries" if scans[0].lines else "no B-scan"
        raise NoBScan(f"{path}: holds {held}; give the file of the OCT scan itself")
    return [scan.whole() if is_small(scan.pixels.shape) else scan for scan in scans]


def read_slices(folder: Path) -> Scan[Stack]:
    """A folder's B-scans in natural order, or by DICOM's numbers. One that is skipped is a gap."""
    paths = [p for p in files_under(folder) if p.parent == folder and is_scan_file(p)]
    if not paths:
        raise OctavoError(f"{folder}: holds no slices; give the folder that holds the pictures")
    scans: list[Scan] = []
    bscans, kinds = Shelf[Bytes](), set()
    for path in paths:
        scan, *others = read_scans(path)
        check_size(folder, len(paths), *scan.shape[1:])
        bscans.extend(scan.pixels[:1])
        scans.append(replace(scan, pixels=scan.pixels[:0].copy(), fundus=None))
        kinds.add((scan.shape, scan.eye, scan.anchor.get("SeriesInstanceUID")))
        if others or len(scan.pixels) > 1 or len(kinds) > 1:
            raise OctavoError(
                f"{path}: not one B-scan of the size, eye and series of the first; "
                "keep only one volume's slices in a folder"
            )
    names, order = [without_suffix(path).name for path in paths], list(range(len(paths)))
    if all(scan.anchor.get("InstanceNumber", "").isdecimal() for scan in scans):
        order.sort(key=lambda i: int(scans[i].anchor["InstanceNumber"]))
        names = [scans[i].anchor["InstanceNumber"] for i in order]
    places, first = _places(folder, names), scans[order[0]]
    shape, held = (places[-1] + 1, *first.shape[1:]), dict(zip(places, order, strict=True))
    check_size(folder, *shape)
    spacing, ends = first.spacing, [scan.anchor.get("places") for scan in (first, scans[order[-1]])]
    if ends[0] and ends[1] and places[-1]:
        apart = Spacing.of_mm(None, None, math.dist(ends[0][0], ends[1][0]) / places[-1])
        spacing = replace(spacing, slice_um=apart.slice_um)
    pixels = spread(shape, bscans, held)
    missing = tuple(i for i in range(shape[0]) if i not in held)
    volume = Scan(pixels, folder, spacing, first.eye, missing=missing, device=first.device)
    return volume.with_origins("file")


def _places(folder: Path, names: list[str]) -> list[int]:
    """Each slice's place: its number, where the names differ in one that mostly counts on."""
    parts = [re.split(r"([0-9]+)", name.casefold()) for name in names]
    form, count = Counter((*each[::2],) for each in parts).most_common(1)[0]
    if max(len(names) / 2, 2) < count < len(names):
        stray = next(i for i, each in enumerate(parts) if (*each[::2],) != form)
        raise OctavoError(f"{folder}: file {stray + 1} isn't named as the slices are; move it away")
    columns = zip(*(each[1::2] for each in parts), strict=True) if count == len(names) else ()
    for column in (column for column in columns if len({*column}) == len(names) > 1):
        numbers = np.array([int(word[-15:]) for word in column])
        steps = np.diff(numbers)
        if steps.min() > 0 and np.ptp(numbers) < 4 * len(names) * np.gcd.reduce(steps):
            return list(((numbers - numbers[0]) // np.gcd.reduce(steps)).tolist())
    if len(names) > 1:
        log.warning("A folder's slices aren't numbered in a row, so a missing one wouldn't show.")
    return list(range(len(names)))
