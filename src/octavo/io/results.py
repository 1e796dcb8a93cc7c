"""Results on disk: a mask, a boundary table, a JSON record and an overlay per scan."""

import json
import os
import zlib
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image

from octavo.core import boundaries
from octavo.core.arrays import Bytes, Floats
from octavo.core.errors import OctavoError
from octavo.core.labels import LabelScheme
from octavo.core.scan import Scan, checksum
from octavo.core.segmentation import Segmentation
from octavo.core.stacks import Stack
from octavo.io.files import (
    files_under,
    flat_json_bytes,
    json_bytes,
    read_json,
    staging,
    write_files,
)
from octavo.io.masks import decode, encoding_of, to_picture
from octavo.io.pictures import Pages, encode
from octavo.io.schemes import fill_spacers
from octavo.io.tables import boundary_table, read_boundary_table, read_own_table

FORMAT = 1
LABELS = "labels.json"
ENDINGS = MASK, VOLUME_MASK, TABLE, OVERLAY, RECORD = (
    ".mask.png",
    ".mask.tif",
    ".boundaries.csv",
    ".overlay.jpg",
    ".json",
)


def with_ending(stem: Path, ending: str) -> Path:
    """One of a result's files. Stems may hold dots, so this is not `with_suffix`."""
    return stem.with_name(stem.name + ending)


def _checksum(content: bytes) -> str:
    return f"{zlib.crc32(content):08x}"


def source_checksum(source: Path) -> str:
    """Of a file, or of a folder's slices."""
    total = 0
    for path in files_under(source) if source.is_dir() else [source]:
        with path.open("rb") as file:
            while block := file.read(2**20):
                total = zlib.crc32(block, total)
    return f"{total:08x}"


def stored_pixels(stem: Path) -> str | None:
    """The `checksum` of a result's scan, if its record can tell."""
    try:
        return read_record(stem).get("pixels_checksum")
    except OctavoError:  # Reported when the result itself is read.
        return None


def read_record(stem: Path) -> dict[str, Any]:
    """A result's JSON record; empty if it has none."""
    path = with_ending(stem, RECORD)
    record = read_json(path) if path.is_file() else {}
    if record.get("format_version", FORMAT) != FORMAT:
        raise OctavoError(f"{path}: format version {record['format_version']} is unknown; upgrade")
    return record


def edited(stem: Path, record: dict[str, Any]) -> set[str]:
    """The endings of the mask and the table, if they are not as the record says they were."""
    sums = record.get("checksums", {})
    paths = {ending: with_ending(stem, ending) for ending in (MASK, VOLUME_MASK, TABLE)}
    return {e for e, p in paths.items() if p.exists() and _checksum(p.read_bytes()) != sums.get(e)}


def is_free_for(stem: Path, source: Path) -> bool:
    """Whether a stem is unused, or holds the results of this very scan, even if it has moved."""
    if not any(with_ending(stem, ending).exists() for ending in ENDINGS):
        return True
    try:
        record = read_record(stem)
        return "checksums" in record and (
            record["source"] == os.path.abspath(source)
            or record["source_checksum"] == source_checksum(source)
        )
    except OctavoError, OSError, KeyError:
        return False


def claim(out: Path, scheme: LabelScheme) -> None:
    """Write labels.json, unless the folder's masks mean something else."""
    path = out / LABELS
    if not path.exists():
        write_files({path: json_bytes(scheme.stored_values())})
    elif read_json(path) != scheme.stored_values():
        raise OctavoError(f"{out}: holds results with other labels; choose another folder")


def origin_of(scan: Scan[Stack]) -> dict[str, Any]:
    """What a result's record says of its scan."""
    return {
        "format_version": FORMAT,
        "source": os.path.abspath(scan.source) if scan.source and not scan.sheet else None,
        "sheet": os.path.abspath(scan.sheet) if scan.sheet else None,
        "source_checksum": source_checksum(scan.source) if scan.source else None,
        "pixels_checksum": checksum(scan.pixels),
        **scan.facts(),
        "anchor": scan.anchor,
    }


def up_to_date(
    stem: Path, origin: dict[str, Any], model: str, unchecked: Sequence[str], overlay: bool
) -> dict[str, Any] | None:
    """The record of a whole and unedited result, if this model made it of this very scan."""
    record = read_record(stem)
    wanted = json.loads(json.dumps({**origin, "model": model, "unchecked": unchecked}))
    endings = [*record.get("checksums", ()), *[OVERLAY] * overlay]
    same = all(record.get(key) == value for key, value in wanted.items())
    whole = same and all(with_ending(stem, ending).exists() for ending in endings)
    return record if whole and not edited(stem, record) else None


def write_result(
    stem: Path,
    origin: dict[str, Any],
    found: Segmentation[Stack],
    model: str,
    overlay: bytes | None,
) -> dict[str, Any]:
    """Write one scan's files, in place of earlier ones only if unedited. Gives the record.

    The old mask goes first and the new one comes last. A result that is cut short therefore has
    none, and never passes for a whole or an edited one.
    """
    earlier = read_record(stem)
    for ending in edited(stem, earlier):
        path = with_ending(stem, ending)
        raise OctavoError(f"{path}: edited since Octavo wrote it; move it away to replace it")

    pages = (to_picture(mask, found.scheme) for mask in found.mask)
    contents = {MASK if len(found.mask) == 1 else VOLUME_MASK: encode(pages)}
    if found.scheme.boundaries:
        contents[TABLE] = boundary_table(found.boundaries, found.scheme.boundaries)
    record = {
        **origin,
        "model": model,
        "confidence": None if found.confidence is None else round(found.confidence, 4),
        "flags": found.flags,
        "unchecked": found.unchecked,
        "checksums": {ending: _checksum(content) for ending, content in contents.items()},
        "scheme": found.scheme.to_json(),
        "column_confidence": _percentages(found.column_confidence),
    }
    if overlay:
        contents[OVERLAY] = overlay
    contents[RECORD] = flat_json_bytes(record)
    files = {with_ending(stem, ending): contents[ending] for ending in reversed(contents)}
    old = [with_ending(stem, ending) for ending in ENDINGS if earlier and ending != RECORD]
    write_files(files, after_removing=old)
    return record


def _percentages(shares: Floats | None) -> list[list[int | None]] | None:
    if shares is None:
        return None
    return [[None if p != p else int(p) for p in (100 * row).round().tolist()] for row in shares]


def stored_scheme(stem: Path) -> LabelScheme | None:
    """The scheme in a result's record. Masks from other programs have none."""
    try:
        record = read_record(stem)
        return LabelScheme.from_json(record["scheme"]) if "scheme" in record else None
    except (KeyError, TypeError) as error:
        raise OctavoError(f"{with_ending(stem, RECORD)}: damaged; segment again") from error


def read_result(
    stem: Path, scheme: LabelScheme, record: dict[str, Any] | None = None, intact: bool = False
) -> Segmentation[Stack]:
    """A result as it now stands on disk. Without a table, boundaries are the mask's.

    With its `record`, the scheme is taken to be its own. An `intact` one needs no checking.
    """
    if record is None and (stored_scheme(stem) or scheme) != scheme:
        raise OctavoError(f"{stem}: has other labels than the results beside it; segment again")
    path = with_ending(stem, VOLUME_MASK if with_ending(stem, VOLUME_MASK).exists() else MASK)
    indexed = intact and [x.value for x in scheme.labels] == [
        (i,) for i in range(len(scheme.labels))
    ]

    def indices(page: Image.Image) -> Bytes:
        if indexed:
            return np.asarray(page)
        try:
            return fill_spacers(decode(page, encoding_of(scheme), exact=True), scheme)
        except OctavoError as error:
            raise OctavoError(f"{path}: {error}") from error

    mask = Pages(path).stack(indices)
    mask = mask if intact else np.asarray(mask)
    if not (table := with_ending(stem, TABLE)).exists():
        lines = np.stack([boundaries.from_mask(page, scheme) for page in mask])
    elif intact:
        lines = read_own_table(table, len(mask), mask.shape[2])
    else:
        lines = read_boundary_table(table, scheme.boundaries, len(mask), mask.shape[2])
    record = record or read_record(stem)
    flags, unchecked = ((*record.get(name, ()),) for name in ("flags", "unchecked"))
    columns = record.get("column_confidence")
    shares = np.array(columns, float) / 100 if columns else None
    return Segmentation(mask, lines, scheme, record.get("confidence"), flags, shares, unchecked)


def stems_at(path: Path) -> dict[str, Path]:
    """The results, by name, in a folder, or the one of which this is a file or the stem."""
    if path.is_dir():
        return stems_under(path)
    stems = (path.with_name(path.name.removesuffix(e) or path.name) for e in ENDINGS if path.name)
    masks = (MASK, VOLUME_MASK)
    return {s.name: s for s in stems if any(with_ending(s, end).is_file() for end in masks)}


def stems_under(out: Path) -> dict[str, Path]:
    """The results in a folder tree, by name."""
    stems = {}
    for path in files_under(out) if out.is_dir() else ():
        if path.name.endswith((MASK, VOLUME_MASK, TABLE)):  # One that lost its mask is a fault.
            stem = path.with_suffix("").with_suffix("")
            stems[stem.relative_to(out).as_posix()] = stem
        elif path.suffix == RECORD:  # And so is one that was cut short.
            stem = path.with_suffix("")
            if any(staging(with_ending(stem, end)).exists() for end in (MASK, VOLUME_MASK)):
                stems[stem.relative_to(out).as_posix()] = stem
    return stems
