"""Reading one scan with its labels, in whatever form those come."""

from dataclasses import dataclass, field, replace
from pathlib import Path

import numpy as np
from PIL import Image

from octavo.core.arrays import Array, Floats
from octavo.core.errors import OctavoError
from octavo.core.scan import LabelledScan, Scan, Spacing, checksum
from octavo.io.formats import mat5, read_file, read_scans, suffix_of, volumes
from octavo.io.limits import reading
from octavo.io.listings import TABLES, Pair
from octavo.io.pictures import open_pages
from octavo.io.tables import read_lines

OWN_LINES = (".vol", ".e2e", ".xml", ".fda", ".fds", ".mat")


@dataclass(frozen=True, eq=False)
class Labelled:
    """A scan's labelled B-scans, with either a stored mask each or their boundaries."""

    name: str
    labels: Path
    checksum: str
    spacing: Spacing
    bscans: list[LabelledScan]
    """Their masks are yet to be filled in."""
    masks: list[Image.Image] = field(default_factory=list)
    lines: dict[str, Floats] = field(default_factory=dict)
    fluid: Array | None = None


def left_half(scan: Scan) -> Scan:
    """The scan in a picture that holds its mask beside it."""
    return replace(scan, pixels=scan.pixels[..., : scan.pixels.shape[2] // 2].copy())


def read_pair(pair: Pair, resize: bool, also_background: int | None) -> list[Labelled]:
    """One entry per series of the file."""
    scans = read_scans(pair.scan)
    if pair.labels == pair.scan and not pair.halves:
        if not any(scan.lines for scan in scans):
            raise OctavoError(f"{pair.scan}: holds no boundaries; export it with its segmentation")
        return [_traced(pair, scan, scan.lines) for scan in scans if scan.lines]
    if len(scans) > 1:
        raise OctavoError(f"{pair.scan}: holds {len(scans)} scans; `octavo convert` parts them")
    scan = left_half(scans[0]) if pair.halves else scans[0]
    count, rows, columns = scan.pixels.shape
    if suffix_of(pair.labels) in TABLES:
        return [_traced(pair, scan, read_lines(pair.labels, count, columns))]
    if suffix_of(pair.labels) in OWN_LINES:
        return [_traced(pair, scan, read_file(pair.labels)[0].lines)]

    pages = _mask_pages(pair.labels, scan)
    if pair.halves:
        pages = [page.crop((columns, 0, 2 * columns, rows)) for page in pages]
    if resize and len(pages) == count:
        pages = [page.resize((columns, rows), Image.Resampling.NEAREST) for page in pages]
    if (shape := (len(pages), *pages[0].size)) != (count, columns, rows):
        sizes = [
            "{1} x {2}".format(*s) + f" x {s[0]}" * (s[0] > 1)
            for s in (shape, (count, columns, rows))
        ]
        remedy = ", or pass --resize-masks if it covers the whole scan" * (len(pages) == count)
        raise OctavoError(
            f"{pair.labels}: {sizes[0]}, but its scan is {sizes[1]}; save it at that size{remedy}"
        )
    if also_background is not None:
        greys = (np.asarray(page if page.mode == "P" else page.convert("L")) for page in pages)
        pages = [Image.fromarray(values * (values != also_background)) for values in greys]
    kept = [i for i in range(count) if i not in scan.missing]
    return [replace(_entry(pair, scan, kept), masks=[pages[i] for i in kept])]


def _entry(pair: Pair, scan: Scan, kept: list[int]) -> Labelled:
    name, volume = pair.name + scan.ending, len(scan.pixels) > 1
    # Copies, so that the unlabelled part of a volume can be freed.
    images = {i: scan.pixels[i].copy() for i in kept}
    bscans = [
        LabelledScan(name, image, image[:0], pair.patient, i if volume else None)
        for i, image in images.items()
    ]
    return Labelled(name, pair.labels, checksum(scan.pixels), scan.spacing, bscans)


def _traced(pair: Pair, scan: Scan, lines: dict[str, Floats]) -> Labelled:
    count, rows, columns = scan.pixels.shape
    lines = {name: line for name, line in lines.items() if np.isfinite(line).any()}
    for name, line in lines.items():
        if suffix_of(pair.labels) == ".mat" and line.shape[1] < columns and len(line) == count:
            spare = ((0, 0), (0, columns - line.shape[1]))  # Control points may stop short.
            lines[name] = line = np.pad(line, spare, constant_values=np.nan)
        if line.shape != (count, columns) or not 0 <= np.nanmedian(line) <= rows:
            raise OctavoError(
                f"{pair.labels}: {name} doesn't fit its scan of {columns} x {rows} x {count}; "
                "give rows of that scan, in pixels"
            )
        lines[name] = np.where((line > 0) & (line <= rows), line, np.nan)  # -1 marks "not traced".
    traced = np.isfinite(list(lines.values())).any(axis=(0, 2)) if lines else np.zeros(count, bool)
    kept = [i for i in np.flatnonzero(traced).tolist() if i not in scan.missing]
    if not kept:
        raise OctavoError(f"{pair.labels}: holds no boundaries; trace some")
    fluid = None
    if suffix_of(pair.labels) == ".mat":  # Each of the Duke and Hopkins volumes is one person's.
        pair = replace(pair, patient=pair.name if count > 1 else None)
        with reading(pair.labels):
            for pockets in mat5.load(pair.labels, "manualFluid1").values():
                fluid = (
                    np.moveaxis(np.atleast_3d(pockets), 2, 0)[kept].reshape(-1, rows, columns) > 0
                )
    chosen = {name: line[kept] for name, line in lines.items()}
    return replace(_entry(pair, scan, kept), lines=chosen, fluid=fluid)


def _mask_pages(path: Path, scan: Scan) -> list[Image.Image]:
    if suffix_of(path) not in volumes.SUFFIXES:
        return open_pages(path)
    with reading(path):
        values = volumes.read_labels(path, scan.anchor)
        whole = values.astype(np.uint8 if values.max() < 256 else np.uint16)
    if not np.array_equal(whole, values):
        raise OctavoError(f"{path}: holds values that are no labels; save whole numbers from 0")
    return [Image.fromarray(np.ascontiguousarray(page)) for page in whole]
