"""DICOM ophthalmic tomography, through pydicom."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pydicom
from pydicom import uid
from pydicom.pixels.utils import iter_pixels

from octavo.core.arrays import Floats
from octavo.core.errors import OctavoError
from octavo.core.scan import Pattern, Scan, Spacing, eye_of
from octavo.core.shelves import Shelf
from octavo.core.stacks import Stack, spread
from octavo.io.formats.heidelberg import pattern_of
from octavo.io.formats.volumes import TO_RAS
from octavo.io.limits import Damaged, check_size
from octavo.io.pictures import to_greys

REFERENCES = (
    *("StudyInstanceUID", "SeriesInstanceUID", "SOPClassUID", "SOPInstanceUID"),
    *("FrameOfReferenceUID", "InstanceNumber"),
)
# Made from B-scans, but none themselves, whatever modality they state.
DERIVED = (
    uid.OphthalmicOpticalCoherenceTomographyEnFaceImageStorage,
    uid.OphthalmicOpticalCoherenceTomographyBscanVolumeAnalysisStorage,
)


def header(path: Path) -> pydicom.Dataset:
    """Everything but the pixels."""
    return pydicom.dcmread(path, stop_before_pixels=True)


def read(path: Path) -> Sequence[Scan[Stack]]:
    """A scan for the file's lines, and one for each of its circles."""
    data = header(path)
    count = int(data.get("NumberOfFrames") or 1)
    rows, columns = int(data.get("Rows") or 0), int(data.get("Columns") or 0)
    anatomy = _group(data, 0, "FrameAnatomySequence")
    sides = (data.get("ImageLaterality"), anatomy.get("FrameLaterality"), data.get("Laterality"))
    eye = eye_of(next(filter(None, sides), None))
    kind, location = data.get("SOPClassUID"), _group(data, 0, "OphthalmicFrameLocationSequence")
    if (
        (kind != uid.OphthalmicTomographyImageStorage and data.get("Modality") != "OPT")
        or kind in DERIVED
        or location.get("OphthalmicImageOrientation") == "TRANSVERSE"
    ):
        if "Modality" not in data or (rows == 0 and data.Modality == "OP"):
            raise Damaged("it ends within its header")
        spacing = Spacing.of_mm(None, float((data.get("PixelSpacing") or (0, 0))[1]))
        return [Scan.without_pixels((0, rows or None, columns or None), path, spacing, eye, {})]

    check_size(path, count, rows, columns, path.stat().st_size)
    maker = str(data.get("Manufacturer") or "")
    try:
        greys = (
            to_greys(f if f.ndim == 2 else f.mean(axis=2).astype(f.dtype))
            for f in iter_pixels(path)
        )
        inverted = data.get("PhotometricInterpretation") == "MONOCHROME1"
        frames = Shelf(255 - each if inverted else each for each in greys)
    except OctavoError:
        raise
    except Exception as error:
        syntax = data.file_meta.TransferSyntaxUID
        if syntax.is_compressed and "zeiss" in maker.casefold():
            raise OctavoError(
                f"{path}: Zeiss scrambles the pixels of this export; export the cube as .img"
            ) from error
        if "plugins" in str(error) and "missing dependencies" in str(error):
            raise OctavoError(
                f"{path}: compressed as {syntax.name}; pip install python-gdcm to read it"
            ) from error
        raise
    if len(frames) != count:
        raise Damaged(f"it holds {len(frames)} of {count} B-scans")

    places = [_group(data, i, "OphthalmicFrameLocationSequence") for i in range(count)]
    points = [np.reshape(place.get("ReferenceCoordinates") or (), (-1, 2)) for place in places]
    circles = [i for i in range(count) if len(points[i]) > 2 and _is_closed(points[i])]
    straight = [i for i in range(count) if i not in circles]
    scans = []
    for own in filter(None, [straight, *([i] for i in circles)]):
        measures = _group(data, own[0], "PixelMeasuresSequence")
        axial, lateral = map(
            float, measures.get("PixelSpacing") or data.get("PixelSpacing") or (0, 0)
        )
        positions = (
            None if own != straight else _positions([points[i] for i in own], lateral * columns)
        )
        placed = positions is not None
        if own == straight and not placed:
            positions = _turned(_anchor(data, own, (lateral, axial)), lateral * columns)
        pattern: Pattern | None = "circle" if own != straight else None
        if positions is not None:
            pattern = pattern_of(positions)
        slots, apart = _slots(data, own, positions, pattern)
        held, total = dict(zip(slots, own, strict=True)), slots[-1] + 1
        pixels = spread((total, rows, columns), frames, held)
        missing = tuple(slot for slot in range(total) if slot not in held)
        before = np.searchsorted(slots, range(len(pixels)), "right") - 1
        if positions is not None:
            positions = positions[before]
            positions[[*missing]] = np.nan
        scans.append(
            Scan(
                pixels,
                path,
                Spacing.of_mm(axial, lateral, apart),
                eye,
                pattern=pattern,
                positions=positions,
                slice_order="by-position" if placed else None,
                missing=missing,
                device=f"{maker} {data.get('ManufacturerModelName') or ''}".strip() or None,
                anchor=_anchor(data, [own[i] for i in before], (lateral, axial)),
            )
        )
    return scans


def _anchor(data: pydicom.Dataset, frames: list[int], sizes: tuple[float, float]) -> dict[str, Any]:
    def numbers(group: str, name: str, count: int) -> list[list[float]] | None:
        rows = [[float(v) for v in _group(data, i, group).get(name) or ()] for i in frames]
        return rows if all(len(row) == count and np.isfinite(row).all() for row in rows) else None

    places = numbers("PlanePositionSequence", "ImagePositionPatient", 3)
    ways = numbers("PlaneOrientationSequence", "ImageOrientationPatient", 6)
    anchor: dict[str, Any] = {name: str(data.get(name)) for name in REFERENCES if data.get(name)}
    if data.get("LossyImageCompression") == "01":  # What is derived from it must say so too.
        anchor["LossyImageCompression"] = "01"
    if places and ways and np.ptp(ways, axis=0).max() < 1e-3:
        across, down = np.reshape(ways[0], (2, 3))
        step = np.subtract(places[-1], places[0]) / max(len(places) - 1, 1)
        step = step if step.any() else np.cross(across, down)
        columns = np.column_stack([across * sizes[0], down * sizes[1], step, places[0]])
        if abs(np.linalg.det(columns[:, :3])) > 1e-12:
            anchor["affine"] = (TO_RAS @ np.vstack([columns, [0, 0, 0, 1]])).tolist()
    return anchor | {"frames": frames, "places": places, "orientations": ways}


def _group(data: pydicom.Dataset, frame: int, name: str) -> Any:
    """A functional group: the frame's own, or else the shared one."""
    own = (data.get("PerFrameFunctionalGroupsSequence") or [])[frame : frame + 1]
    for groups in (*own, *(data.get("SharedFunctionalGroupsSequence") or [])):
        if groups.get(name):
            return groups[name][0]
    return {}


def _is_closed(points: Floats) -> bool:
    return bool(np.hypot(*(points[0] - points[-1])) < 0.8 * np.ptp(points, axis=0).max())


def _positions(points: list[Floats], length_mm: float) -> Floats | None:
    """Ends are (row, column) on the fundus image, whose scale follows from a B-scan's length."""
    if not length_mm > 0 or any(len(each) < 2 for each in points):
        return None
    ends = np.array([[*each[0, ::-1], *each[-1, ::-1]] for each in points], float)
    length = np.hypot(*(ends[0, 2:] - ends[0, :2]))
    return ends * (length_mm / length) if length > 0 else None


def _turned(anchor: dict[str, Any], length_mm: float) -> Floats | None:
    """Ends as seen from the front, if the planes say that B-scans don't run left to right.

    Converters write left to right, and an order, without knowing either, so those say nothing.
    """
    if not (anchor["places"] and anchor["orientations"] and length_mm > 0):
        return None
    starts, ways = np.array(anchor["places"]), np.array(anchor["orientations"])
    if ways[:, 0].min() > 0.999 or ways[:, 4].min() < 0.9:  # Depth must run to the back.
        return None
    ends: Floats = np.hstack([starts[:, ::2], (starts + length_mm * ways[:, :3])[:, ::2]])
    ends[:, 1::2] *= -1
    return ends


def _slots(
    data: pydicom.Dataset, frames: list[int], ends: Floats | None, pattern: Pattern | None
) -> tuple[list[int], float | None]:
    """Each frame's place in its raster, and their distance, which SliceThickness need not be."""
    slots = list(range(len(frames)))
    if len(frames) < 2 or pattern == "radial":
        return slots, None
    places = [_group(data, i, "PlanePositionSequence").get("ImagePositionPatient") for i in frames]
    for points in ([] if ends is None else [ends[:, :2]]) + ([places] if all(places) else []):
        steps = np.linalg.norm(np.diff(np.array(points, float), axis=0), axis=1)
        if steps.any():  # Positions may be rounded to the fundus image's pixels.
            counts = steps / max(np.quantile(steps, 0.5, method="lower"), 1e-9)
            whole = counts.round()
            if not (np.abs(counts - whole).max() < 0.35 and 0 < whole.min() <= whole.mean() <= 2):
                return slots, None
            return [0, *whole.astype(int).cumsum().tolist()], float(steps.sum() / whole.sum())
    stated = _group(data, frames[0], "PixelMeasuresSequence").get("SpacingBetweenSlices")
    return slots, float(stated or data.get("SpacingBetweenSlices") or 0)
