"""NIfTI, through NiBabel, and MetaImage and NRRD, through SimpleITK."""

import gzip
import importlib
import re
import zlib
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from octavo.core.arrays import Array
from octavo.core.errors import OctavoError
from octavo.core.extras import require
from octavo.core.scan import Scan, Spacing
from octavo.core.stacks import Stack, stacked
from octavo.io.limits import Damaged, check_size, companion
from octavo.io.pictures import to_greys

SUFFIXES = (".nii", ".nii.gz", ".mha", ".mhd", ".nrrd", ".nhdr")
TO_RAS = np.diag([-1.0, -1, 1, 1])  # From the axes of ITK and DICOM to those of NIfTI.
UPRIGHT = b"Octavo: columns, rows, B-scans"
MILLIMETRES = {"meter": 1e3, "micron": 1e-3}


def read(path: Path) -> list[Scan[Stack]]:
    """One scan. These formats don't say which eye it is, or which way its B-scans run."""
    stored, spacing, anchor = _opened(path)
    axes = anchor["axes"]
    shape = tuple(stored.shape[2 - axis] for axis in axes)
    if axes[0]:  # Each B-scan is spread over the whole file.
        bscans = iter(np.asarray(stored).T.transpose(axes))
    else:
        planes = (stored[:, :, i] for i in range(shape[0]))
        bscans = (plane.T if axes[1] == 1 else plane for plane in planes)
    return [Scan(stacked(shape, map(to_greys, bscans)), path, spacing, anchor=anchor)]


def _opened(path: Path) -> tuple[Any, Spacing, dict[str, Any]]:
    """The stored numbers (x, y, z), perhaps still in the file; their spacing; `Scan.anchor`."""
    stored, sizes, anchor = _stored(path)
    count = stored.shape[2]
    axes = [0, 1, 2] if anchor.pop("upright", False) else _axes(sizes[::-1], count)
    # 1 is what these formats hold when nobody has set the spacing.
    apart, down, across = (sizes[2 - axis] * (sizes[2 - axis] != 1) for axis in axes)
    spacing = Spacing.of_mm(down, across, apart if count > 1 else None)
    return stored, spacing, {**anchor, "axes": axes}


def _stored(path: Path) -> tuple[Any, list[float], dict[str, Any]]:
    values, sizes, anchor = (_nifti if ".nii" in path.name.casefold()[-7:] else _itk)(path)
    if not np.isfinite(anchor["affine"]).all():
        raise Damaged("its position in space is not a number")
    return values, sizes, anchor


def _axes(sizes: list[float], count: int) -> list[int]:
    """Depth is nearly always the finest axis, whichever place a program stores it in."""
    if 0 < 1.5 * sizes[2] < sizes[1] != 1 and (count == 1 or sizes[2] <= sizes[0]):
        return [1, 2, 0] if count > 1 and sizes[0] < sizes[1] else [0, 2, 1]
    if count > 1 and 0 < sizes[0] < min(sizes[1:]) and sizes[0] != 1:
        return [1, 0, 2] if sizes[2] <= sizes[1] else [2, 0, 1]
    return [0, 1, 2]


def read_labels(path: Path, anchor: dict[str, Any]) -> Array:
    """A mask as (B-scans, rows, columns), turned as the scan with this anchor was."""
    if "axes" not in anchor:
        stored, _, own = _opened(path)
        return np.asarray(stored).T.transpose(own["axes"])
    stored, sizes, own = _stored(path)
    values = np.asarray(stored).T
    ours, theirs = np.array(own["affine"]), np.array(anchor["affine"])
    turns: Any = importlib.import_module("nibabel.orientations")
    if {*sizes} != {1} and turns.aff2axcodes(ours) != turns.aff2axcodes(theirs):
        turn = turns.ornt_transform(turns.io_orientation(ours), turns.io_orientation(theirs))
        if not np.allclose(ours @ turns.inv_ornt_aff(turn, values.T.shape), theirs, atol=1e-3):
            raise OctavoError(
                f"{path}: lies otherwise in space than its scan; save it on that grid"
            )
        values = turns.apply_orientation(values.T, turn).T
    return values.transpose(anchor["axes"])


def to_nifti(values: Array, spacing: Spacing, anchor: dict[str, Any]) -> bytes:
    """A .nii.gz file on the source's own grid, if it had one. An unknown spacing is stored as 1."""
    nibabel: Any = importlib.import_module("nibabel")
    axes = np.argsort(anchor.get("axes", [0, 1, 2]))
    known = np.array([spacing.slice_um, spacing.axial_um, spacing.lateral_um], float)[axes][::-1]
    affine = np.array(anchor.get("affine", TO_RAS))
    stored = np.linalg.norm(affine[:3, :3], axis=0)
    affine[:3, :3] *= np.where(np.isfinite(known) & (stored == 1), known / 1000, 1)
    image = nibabel.Nifti1Image(values.transpose(axes).T, affine)
    image.set_qform(affine, "scanner")
    image.header.set_xyzt_units("mm")
    image.header["descrip"] = UPRIGHT * (axes.tolist() == [0, 1, 2])
    return gzip.compress(image.to_bytes(), 1, mtime=0)


def _check(path: Path, shape: Sequence[int], stored: int) -> None:
    columns, rows, count, *others = *shape, 1, 1
    if any(size != 1 for size in others):
        raise OctavoError(f"{path}: has {len(shape)} dimensions; save each volume on its own")
    check_size(path, count, rows, columns, stored)


def _nifti(path: Path) -> tuple[Any, list[float], dict[str, Any]]:
    image: Any = importlib.import_module("nibabel").load(path, mmap=False, keep_file_open=True)
    _check(path, image.shape, path.stat().st_size)
    needed = image.dataobj.offset + int(np.prod(image.shape)) * image.get_data_dtype().itemsize
    with gzip.open(path) if path.suffix.casefold() == ".gz" else path.open("rb") as file:
        if (held := file.seek(0, 2)) < needed:  # Unpacking to the end also checks gzip's sum.
            raise Damaged(f"it has {held:,} bytes, but its header needs {needed:,}")
    values = image.dataobj
    if values.ndim != 3:
        values = np.asarray(values).reshape((*image.shape, 1)[:3], order="F")
    unit = MILLIMETRES.get(image.header.get_xyzt_units()[0], 1)
    sizes = (*image.header.get_zooms(), 1)[:3]
    anchor = {"affine": (image.affine * [[unit], [unit], [unit], [1]]).tolist()}
    anchor["upright"] = image.header["descrip"].item() == UPRIGHT
    return values, [1 if size == 1 else float(str(size)) * unit for size in sizes], anchor


def _itk(path: Path) -> tuple[Array, list[float], dict[str, Any]]:
    require("itk", "SimpleITK")
    itk: Any = importlib.import_module("SimpleITK")
    itk.ProcessObject.SetGlobalWarningDisplay(False)
    data = _checked_data_file(path)
    reader = itk.ImageFileReader()
    reader.SetImageIO("MetaImageIO" if path.suffix.casefold().startswith(".m") else "NrrdImageIO")
    reader.SetFileName(str(path))
    reader.ReadImageInformation()
    _check(path, reader.GetSize(), data.stat().st_size)
    if reader.GetNumberOfComponents() > 1:
        raise OctavoError(f"{path}: has several channels; save one grey channel")
    values = itk.GetArrayFromImage(reader.Execute())
    affine, count = np.eye(4), reader.GetDimension()
    turned = np.reshape(reader.GetDirection(), (count, count)) * reader.GetSpacing()
    count = min(count, 3)
    affine[:count, :count], affine[:count, 3] = turned[:3, :3], reader.GetOrigin()[:3]
    anchor = {"affine": (TO_RAS @ affine).tolist()}
    return values.reshape(-1, *values.shape[-2:]).T, [*reader.GetSpacing(), 1][:3], anchor


def _checked_data_file(path: Path) -> Path:
    """The file with the pixels.

    ITK follows any path in a header, and prints about a cut file but may return it all the same.
    """
    with path.open("rb") as file:
        head = file.read(2**16)
    meta = path.suffix.casefold().startswith(".m")
    end = re.search(rb"(?m)^\s*ElementDataFile\s*=.*\n?" if meta else rb"\r?\n\r?\n|\Z", head)
    text = head[: end.end()].decode("latin-1") if end else ""
    fields = {
        key.casefold().replace(" ", ""): value.strip()
        for key, value in re.findall(r"(?m)^\s*([\w ]+?)\s*[=:](.*)$", text)
    }
    shape = [int(word) for word in fields.get("dimsize" if meta else "sizes", "").split()]
    kind = fields.get("elementtype" if meta else "type", "").casefold()
    widths = [size for word, size in _WIDTHS.items() if word in kind]
    if (
        len(shape) < 2
        or not widths
        or fields.get("ndims" if meta else "dimension") != str(len(shape))
    ):
        raise Damaged("its header lacks the size or type of its pixels")
    if meta and not _is_sound(text, fields, len(shape)):
        raise Damaged("a line of its header makes no sense")
    names = re.findall(r"(?mi)^\s*(?:Element)?Data ?File\s*[=:](.*)$", text)
    data, start = path, len(text)
    if names and (len(names) > 1 or names[0].strip().upper() != "LOCAL"):
        name = names[0].strip().removeprefix("./")
        if len(names) > 1 or re.search(r"[\\/:%]|^LIST", name):
            raise OctavoError(f"{path}: its pixels must be in one file beside it; save it again")
        data, start = companion(path, name.encode("latin-1").decode(errors="replace")), 0
    _check(path, shape, data.stat().st_size)
    needed, held = widths[0] * int(np.prod(shape)), data.stat().st_size - start
    if fields.get("compresseddata", "").casefold() == "true" or "gz" in fields.get("encoding", ""):
        held = _unpacked_size(data, start, needed)
    if held != needed and (held < needed or not {"headersize", "byteskip"} & set(fields)):
        raise Damaged(f"it has {held:,} bytes of pixels, but its header needs {needed:,}")
    return data


def _is_sound(text: str, fields: dict[str, str], count: int) -> bool:
    """Whether ITK can parse a MetaImage header, and so won't print about it."""
    lengths = dict.fromkeys(("offset", "centerofrotation", "elementspacing"), count)
    numbers = r"(?:[-+]?[0-9.]+(?:[eE][-+]?\d+)?(?:\s+|$)){%d}"
    return (
        all(re.fullmatch(r"\s*|[^=\0]+=[^=\0]*", line) for line in text.splitlines())
        and all(key in text for key in ("NDims", "DimSize", "ElementType"))
        and fields.get("binarydata", "true").casefold() == "true"
        and fields.get("compresseddata", "false").casefold() in ("true", "false")
        and fields.get("objecttype", "Image") == "Image"
        and bool(
            re.fullmatch(
                r"met_(u?(char|short|int|long(_long)?)|float|double)",
                fields["elementtype"].casefold(),
            )
        )
        and all(
            re.fullmatch(numbers % length, fields[key])
            for key, length in (lengths | {"transformmatrix": count**2}).items()
            if key in fields
        )
    )


_WIDTHS = {"char": 1, "int8": 1, "short": 2, "int16": 2, "double": 8, "64": 8, "long_long": 8}
_WIDTHS |= {"long long": 8, "int": 4, "float": 4, "long": 4}


def _unpacked_size(path: Path, start: int, limit: int) -> int:
    stream, size = zlib.decompressobj(zlib.MAX_WBITS | 32), 0
    with path.open("rb") as file:
        file.seek(start)
        while size <= limit and not stream.eof and (block := file.read(2**14)):
            size += len(stream.decompress(block))
    return size if stream.eof else min(size, limit - 1)
