"""XML files: Heidelberg's export, and the surfaces of Iowa's OCTExplorer.

eyepy takes any unknown eye for the left one, and no library reads Iowa's files.
"""

import re
from pathlib import Path
from xml.etree.ElementTree import Element

import numpy as np
from defusedxml import ElementTree

from octavo.core.errors import OctavoError
from octavo.core.scan import Pattern, Scan, Spacing, eye_of
from octavo.core.stacks import Stack, stacked
from octavo.io.formats.heidelberg import DEVICE, pattern_of, separated, valid_lines
from octavo.io.limits import Damaged, NoBScan, check_size, companion, reading
from octavo.io.pictures import read_picture

MAX_BYTES = 2**27
MILLIMETRES = {"mm": 1.0, "um": 1e-3}


def _root(path: Path) -> Element:
    if path.stat().st_size > MAX_BYTES:
        raise OctavoError(f"{path}: larger than {MAX_BYTES:,} bytes; export fewer scans at a time")
    return ElementTree.fromstring(path.read_bytes())


def read(path: Path) -> list[Scan[Stack]]:
    """The scans of an export, or the surfaces of an Iowa file as a scan without pixels."""
    root = _root(path)
    if root.find("scan_characteristics") is not None:
        return [_iowa(path, root)]
    found = [_series(path, series) for series in root.iterfind("BODY/Patient/Study/Series")]
    if not any(found):
        raise NoBScan(f"{path}: not an export of B-scans; give the XML that lies beside them")
    return [scan for scans in found for scan in scans]


def pictures_of(path: Path) -> set[str]:
    """The names, in lower case, of the pictures that belong to an export."""
    try:
        with reading(path):
            return {_file_name(url.text or "").casefold() for url in _root(path).iter("ExamURL")}
    except OctavoError:  # Reported when the file itself is read.
        return set()


def _file_name(url: str) -> str:
    return re.split(r"[\\/]", url.strip())[-1]


def _number(element: Element, where: str) -> float:
    # The export follows Windows' regional settings.
    return float((element.findtext(where) or "nan").replace(",", "."))


def _series(path: Path, series: Element) -> list[Scan[Stack]]:
    images = {
        kind: [
            image for image in series.iterfind("Image") if image.findtext("ImageType/Type") == kind
        ]
        for kind in ("OCT", "LOCALIZER")
    }
    if not images["OCT"]:
        return []

    def fact(image: Element, name: str) -> float:
        return _number(image, f"OphthalmicAcquisitionContext/{name}")

    def picture(image: Element) -> np.ndarray | None:
        try:
            file = companion(path, _file_name(image.findtext("ImageData/ExamURL") or ""))
        except OctavoError:
            return None
        return np.asarray(read_picture(file).pixels[0])

    first, count = images["OCT"][0], len(images["OCT"])
    rows, columns = int(fact(first, "Height")), int(fact(first, "Width"))
    check_size(path, count, rows, columns)
    missing: list[int] = []

    def bscan(index: int) -> np.ndarray | None:
        if (greys := picture(images["OCT"][index])) is None:
            missing.append(index)
        elif greys.shape != (rows, columns):
            raise Damaged(f"B-scan {index} is not {columns} x {rows} pixels")
        return greys

    pixels = stacked((count, rows, columns), map(bscan, range(count)))
    lines: dict[str, np.ndarray] = {}
    for index, image in enumerate(images["OCT"]):
        for line in image.iterfind("Segmentation/SegLine"):
            values = np.array((line.findtext("Array") or "").replace(",", ".").split(), float)
            name = (line.findtext("Name") or "").strip()
            if len(values) not in (0, columns) or len(lines) > 64:
                raise Damaged(f"a line of B-scan {index} has {len(values)} of {columns} columns")
            if len(values):
                if name not in lines:
                    lines[name] = np.full((count, columns), np.nan)
                lines[name][index] = values
    if len(missing) == count:
        raise OctavoError(f"{path}: its pictures are not in the same folder; copy them there")

    centre = "OphthalmicAcquisitionContext/Center"
    circles = np.array([image.find(centre) is not None for image in images["OCT"]])
    positions = np.array(
        [
            [fact(image, f"{end}/Coord/{axis}") for end in ("Start", last) for axis in "XY"]
            for image, last in zip(images["OCT"], np.where(circles, "Center", "End"), strict=True)
        ]
    )
    pattern: Pattern | None = "circle" if circles.all() else pattern_of(positions)
    apart = np.hypot(*(positions[-1, :2] - positions[0, :2])) / max(count - 1, 1)
    localizer = next(iter(images["LOCALIZER"]), None)
    scan = Scan(
        pixels,
        path,
        Spacing.of_mm(fact(first, "ScaleY"), fact(first, "ScaleX"), apart * (pattern == "raster")),
        eye_of(series.findtext("Laterality")),
        pattern=pattern,
        positions=positions,
        slice_order="by-position",
        missing=tuple(missing),
        lines=valid_lines(lines, rows),
        fundus=None if localizer is None else picture(localizer),
        fundus_um=None
        if localizer is None
        else Spacing.of_mm(None, fact(localizer, "ScaleX")).lateral_um,
        device=DEVICE,
    )
    return separated(scan, circles, np.array([fact(image, "ScaleX") for image in images["OCT"]]))


def _iowa(path: Path, root: Element) -> Scan:
    depth, across = ("z", "y") if (root.findtext("version") or "").startswith("3") else ("y", "z")
    facts = "scan_characteristics"
    count, rows, columns = (int(_number(root, f"{facts}/size/{a}")) for a in (across, depth, "x"))
    check_size(path, count, rows, columns)
    unit = MILLIMETRES.get((root.findtext(f"{facts}/voxel_size/unit") or "").strip(), 0)
    sizes = (unit * _number(root, f"{facts}/voxel_size/{a}") for a in (depth, "x", across))
    lines = {}
    for surface in root.iterfind("surface"):
        values = [[cell.text for cell in bscan] for bscan in surface.iterfind("bscan")]
        if [len(bscan) for bscan in values] != [columns] * count:
            raise Damaged(f"a surface doesn't have {count} B-scans of {columns} columns")
        name = (surface.findtext("name") or "").strip()
        lines[name.rpartition("(")[2].rstrip(")")] = np.array(values, float)
    for ascan in root.iterfind("undefined_region/ascan"):
        for line in lines.values():
            line[int(_number(ascan, across)), int(_number(ascan, "x"))] = np.nan
    maker = root.findtext(f"{facts}/manufacturer") or ""
    # For Heidelberg scans, Iowa counts B-scans from the other end.
    way = -1 if "heidelberg" in maker.casefold() else 1
    return Scan.without_pixels(
        (count, rows, columns),
        path,
        Spacing.of_mm(*sizes),
        eye_of(root.findtext(f"{facts}/laterality")),
        valid_lines({name: line[::way] for name, line in lines.items()}, rows),
    )
