"""The page for one scan."""

from collections import defaultdict
from dataclasses import replace
from typing import Any

import numpy as np
from PIL import Image

from octavo.core.errors import OctavoError
from octavo.core.labels import Label, LabelScheme
from octavo.core.palette import layer_colour, region_colour
from octavo.core.scan import Scan
from octavo.core.stacks import Stack
from octavo.draw.overlays import overlay, with_scale_bars
from octavo.measure.case import Case
from octavo.measure.number import Number, Wanted
from octavo.measure.quantities import numbers
from octavo.report.html import render

SLICES, STRIP_ROWS = 6, 14
NO_LABELS = LabelScheme(Label("background", (0,)))


def main_structure(case: Case) -> str | None:
    """The RNFL of a circle, and else the whole retina."""
    if case.scan.pattern == "circle" and "RNFL" in case.structures:
        return "RNFL"
    return next(iter(case.structures), None)


def scan_page(case: Case, facts: dict[str, Any], wanted: Wanted, version: str) -> bytes:
    """Maps, the grid, every number, and slices with their boundaries."""
    tables: dict[tuple[str, str], dict[str, dict[str, Number]]] = defaultdict(
        lambda: defaultdict(dict)
    )
    for number in numbers(case, wanted):
        if number.quantity not in ("coverage", "confidence") and "column_" not in number.zone:
            tables[number.quantity, number.unit][number.structure][number.zone] = number
    try:
        scan, lost = case.pictures() if case.pictures else case.scan, ""
    except OctavoError:
        scan, lost = case.scan, "The scan's file was not found; give its folder with --scans."
    figures, coverage = [], {}
    if name := main_structure(case):
        thickness = case.thickness(name)
        thickness = replace(
            thickness, scan=replace(case.scan, fundus=scan.fundus, fundus_um=scan.fundus_um)
        )
        figures, coverage = [thickness.plot()], thickness.coverage()
        if case.zones.mesh or case.scan.pattern == "circle":
            figures.append(thickness.plot_zones(wanted.min_coverage))
    regions = case.scheme.regions if case.scheme else ()
    return render(
        "scan",
        case=case,
        facts=facts,
        figures=figures,
        coverage=coverage,
        tables=tables,
        slices=_slices(case, scan) if len(scan.pixels) else [],
        lost=lost,
        lines=[(name, layer_colour(place)) for place, name in enumerate(case.lines)],
        regions=[(label.name, region_colour(place)) for place, label in enumerate(regions)],
        wanted=wanted,
        version=version,
        models=[case.model],
        corrected=int(case.source == "correction"),
    )


def _slices(case: Case, scan: Scan[Stack]) -> list[tuple[str, Image.Image]]:
    """The B-scan through the centre, the least certain one, and others evenly spaced."""
    count, sureness = len(scan.pixels), case.found.column_confidence if case.found else None
    notes = {case.zones.central_bscan: ", through the centre" * (count > 1)}
    if sureness is not None and count > 1:
        notes.setdefault(int(np.nan_to_num(sureness).mean(axis=1).argmin()), ", the least certain")
    for index in np.linspace(0, count - 1, SLICES)[1:-1].round().astype(int).tolist():
        notes.setdefault(index, "")
    tiles = []
    for index, note in notes.items():
        lines = np.array([line[index] for line in case.lines.values()])
        mask = case.found.mask[index] if case.found else scan.pixels[index]
        picture = overlay(scan.pixels[index], mask, lines, case.scheme or NO_LABELS)
        picture = with_scale_bars(picture, case.scan.spacing)
        if sureness is not None:
            picture = _over_strip(picture, sureness[index])
        tiles.append((f"B-scan {index}{note}", picture))
    return tiles


def _over_strip(picture: Image.Image, sureness: np.ndarray) -> Image.Image:
    """From blue where the model is sure, to orange where it is not; grey where it drew nothing."""
    share = ((sureness[:, None] - 0.6) / 0.3).clip(0, 1)
    colours = share * [0, 114, 178] + (1 - share) * [230, 159, 0]
    strip = np.nan_to_num(colours, nan=200).astype(np.uint8)[None].repeat(STRIP_ROWS, axis=0)
    return Image.fromarray(np.vstack([np.asarray(picture), strip]))
