"""Boundaries and regions drawn on their scans, singly or as a sheet."""

import io
import math
from collections.abc import Sequence

import numpy as np
from PIL import Image, ImageDraw, ImageOps

from octavo.core import boundaries
from octavo.core.arrays import Bytes, Floats
from octavo.core.labels import LabelScheme
from octavo.core.palette import layer_colour, region_colour
from octavo.core.scan import LabelledScan, Scan, Spacing
from octavo.core.segmentation import Segmentation
from octavo.core.stacks import Stack

TILE_WIDTH, CAPTION_HEIGHT = 512, 20
VOLUME_TILES = 12


def overlay(image: Bytes, mask: Bytes, lines: Floats, scheme: LabelScheme) -> Image.Image:
    """One B-scan with tinted regions and a line per boundary."""
    picture = Image.fromarray(image).convert("RGB")
    for place in range(len(scheme.regions)):
        area = mask == 1 + len(scheme.layers) + place
        picture.paste(region_colour(place), mask=Image.fromarray(area * np.uint8(120)))
    pen = ImageDraw.Draw(picture)
    for place, line in enumerate(lines):
        known = np.flatnonzero(np.isfinite(line))
        for run in np.split(known, np.flatnonzero(np.diff(known) > 1) + 1):
            points = np.column_stack([run, line[run]]).ravel().tolist()
            if points:
                pen.line(points, layer_colour(place))
    return picture


def with_scale_bars(picture: Image.Image, spacing: Spacing) -> Image.Image:
    """With 200 micrometres marked in the lower left corner, along each axis that is known."""
    pen, x, y = ImageDraw.Draw(picture), 14, picture.height - 14
    if spacing.axial_um:
        pen.line((x, y, x, y - 200 / spacing.axial_um), "white", 2)
    if spacing.lateral_um:
        pen.line((x, y, x + 200 / spacing.lateral_um, y), "white", 2)
    if spacing.axial_um or spacing.lateral_um:
        pen.text((x + 6, y - 20), "200 um", "white", font_size=13)
    return picture


def sheet(tiles: Sequence[tuple[str, Image.Image]], across: int) -> Image.Image:
    """Captioned pictures in a grid, each shrunk to one width."""
    width = min(TILE_WIDTH, max(tile.width for _, tile in tiles))
    height = min(max(math.ceil(t.height * width / t.width) for _, t in tiles), 2 * width)
    pitch = (width + 4, height + CAPTION_HEIGHT)
    across = min(across, len(tiles))
    page = Image.new("RGB", (across * pitch[0], math.ceil(len(tiles) / across) * pitch[1]), "white")
    for index, (caption, tile) in enumerate(tiles):
        left, top = index % across * pitch[0] + 2, index // across * pitch[1]
        ImageDraw.Draw(page).text((left, top + 3), caption, "black", font_size=13)
        page.paste(ImageOps.contain(tile, (width, height)), (left, top + CAPTION_HEIGHT))
    return page


def labelled(scan: LabelledScan, scheme: LabelScheme) -> Image.Image:
    """A scan with its own labels."""
    return overlay(scan.image, scan.mask, boundaries.from_mask(scan.mask, scheme), scheme)


def contact_sheet(scans: Sequence[LabelledScan], scheme: LabelScheme) -> Image.Image:
    """Each scan, bare and labelled."""
    tiles = []
    for scan in scans:
        tiles += [(scan.name, Image.fromarray(scan.image)), ("labels", labelled(scan, scheme))]
    return sheet(tiles, across=4)


def result_picture(scan: Scan[Stack], found: Segmentation[Stack]) -> Image.Image:
    """A result on its scan; for a volume, on evenly spaced B-scans."""
    shown = np.unique(np.linspace(0, len(scan.pixels) - 1, VOLUME_TILES).round().astype(int))
    tiles = [
        (f"B-scan {i}", overlay(scan.pixels[i], found.mask[i], found.boundaries[i], found.scheme))
        for i in shown
    ]
    return tiles[0][1] if len(tiles) == 1 else sheet(tiles, across=4)


def jpeg(picture: Image.Image) -> bytes:
    """For looking at: speckle makes PNG ten times as slow. Full chroma keeps thin lines' colour."""
    buffer = io.BytesIO()
    picture.save(buffer, "JPEG", quality=88, subsampling=0)
    return buffer.getvalue()
