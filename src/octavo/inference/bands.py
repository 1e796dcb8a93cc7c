"""The default model: straighten the retina, run a network on it, and search its output."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np
from PIL import Image

from octavo.core import boundaries
from octavo.core.arrays import Array, Bytes, Floats, compiled
from octavo.core.labels import LabelScheme
from octavo.core.segmentation import Segmentation
from octavo.core.warp import warp
from octavo.inference import regions
from octavo.inference.regions import without_specks
from octavo.inference.retina import Retina, locate
from octavo.inference.search import ordered_paths

type Network = Callable[[Floats], Floats]

# Part of a model's hash. Raise it with any change to the numbers that a stored model gives, so
# that tables don't mix those from before and after.
REVISION = 2
MAX_STEP = 20  # Rows that a straightened boundary may move between two of the network's columns.
STEP_PENALTY = 0.25  # What each of those rows costs, in misplaced pixels.
REFINE_ROWS = 4
EDGE_ROWS = 4  # A label this near the band's edge may go on beyond it.
PICTURE_MARGIN = 2
THIN_ROWS = 8
# Under this confidence, a band's mirror image is consulted too. So it is wherever a model of
# regions alone finds one, since its confidence is nearly always high.
SECOND_LOOK = 0.8


@dataclass(frozen=True)
class BandGeometry:
    """How a model's network is fed. Derived from the training scans and stored with it."""

    pitch: int
    """Picture columns per output column."""
    block: tuple[int, int]
    """The network takes multiples of this many rows and columns."""
    margin_above: int
    margin_below: int
    """Rows of context beyond the bright tissue."""
    working_rows: int = 0
    """The height to which a scan is resized, for a model of any scanner; else 0."""
    zoom: float = 1.0
    """Or else the factor by which its height is."""

    def extent(self, retina: Retina, extra: int = 0) -> tuple[int, int]:
        """A band's first row, counted from the retina's centre line, and its height."""
        top = retina.top - self.margin_above - extra
        height = retina.bottom + self.margin_below + extra - top
        spare = -height % self.block[0]
        return top - spare // 2, height + spare


def head_sizes(scheme: LabelScheme) -> tuple[int, int]:
    """The number of classes in each of the network's two softmaxes.

    The first places a pixel above, in or below the layers. The second says what lies over them:
    nothing, a region, or, last and only beside layers, a column without a retina.
    """
    layers = len(scheme.layers)
    return layers + 2 if layers else 0, 1 + len(scheme.regions) + bool(layers)


@dataclass(frozen=True, eq=False)
class Frame:
    """Where a network's output lies in the picture."""

    origin: Floats
    """For each of the picture's columns, the row of the band's top."""
    across: Floats
    """For each of them, the output column."""
    zoom: float
    """Rows of the band per row of the picture."""


def resized(image: Bytes, rows: int, columns: int) -> Bytes:
    """As a network sees a scan."""
    same = image.shape == (rows, columns)
    return image if same else np.asarray(Image.fromarray(image).resize((columns, rows)))


def segment_bscan(
    image: Bytes,
    network: Network,
    scheme: LabelScheme,
    geometry: BandGeometry,
    seen: Bytes | None = None,
) -> Segmentation:
    """One B-scan's mask and boundaries. `seen` is a resized copy for the network."""
    if seen is None:
        seen = resized(image, round(len(image) * geometry.zoom), image.shape[1])
    rows, width = seen.shape
    retina = locate(seen)
    if not retina.visible:
        return Segmentation.of_nothing(image.shape, scheme)
    zoom, outputs = rows / len(image), -(-width // geometry.pitch)
    middles = (np.arange(image.shape[1]) + 0.5) * (width / image.shape[1])
    centre = np.interp(middles - 0.5, np.arange(width), retina.centre).astype(np.float32)
    across = (middles / geometry.pitch - 0.5).clip(0, outputs - 1)

    for extra in (0, rows // 8, rows // 2):
        top, height = geometry.extent(retina, extra)
        band = retina.cut(seen, top, height, np.arange(width + -width % geometry.block[1]))
        logits = network(band[None, None])[0, :, :outputs]
        frame = Frame((centre + top) / zoom, across, zoom)
        found = _decode(logits, image, frame, scheme)
        if not _cramped(found.mask[0], frame, height, geometry.pitch):
            break
    if 0 < (found.confidence or 0) < SECOND_LOOK or (not scheme.layers and found.mask.any()):
        mirrored = network(np.ascontiguousarray(band[None, None, :, ::-1]))[0, :, ::-1]
        found = _decode((logits + mirrored[:, :outputs]) / 2, image, frame, scheme)
    return found


def _cramped(mask: Bytes, frame: Frame, height: int, pitch: int) -> bool:
    """Whether labels reach the band's edge, and so may go on beyond it."""
    rows, width = mask.shape
    edges = frame.origin + np.array([[EDGE_ROWS], [height - EDGE_ROWS]]) / frame.zoom
    at = edges.astype(np.intp)
    touching = (at > 0) & (at < rows) & (mask[at.clip(0, rows - 1), np.arange(width)] > 0)
    return bool(touching.sum() > pitch)


def _decode(logits: Floats, image: Bytes, frame: Frame, scheme: LabelScheme) -> Segmentation:
    """From logits (classes, columns, rows) to the picture's own labels."""
    rows, width = image.shape
    stack, outputs = head_sizes(scheme)[0], np.arange(logits.shape[1])
    at = np.interp(outputs, frame.across, frame.origin)
    in_picture = (frame.zoom * np.stack([-at, rows - at])).round().clip(0, logits.shape[2])
    cover = _softmax(logits[stack:])

    lines: Floats = np.empty((0, width), np.float32)
    if stack:
        found, quality = _find_boundaries(
            _softmax(logits[:stack]), cover, in_picture.astype(np.int32)
        )
        places = np.indices((len(found), width))[0].astype(np.float32)
        lines = warp(found, places, frame.across) / frame.zoom + frame.origin
        lines = lines.round(2)  # As the table has them, so that it agrees with the mask.
        presence, certainty = (np.interp(frame.across, outputs, part) for part in quality)
        lines[:, ~without_specks(presence > 0.5) | _featureless(image, lines)] = np.nan
        sureness = presence * certainty
    else:
        sureness = np.interp(frame.across, outputs, regions.certainty(cover))
    mask = boundaries.paint(lines, rows)
    regions.draw(mask, cover, frame.origin, frame.across, frame.zoom, scheme)
    lines = boundaries.blank_hidden(lines, mask, scheme)
    # With no room on one side, a boundary can't be told from tissue that the edge has cut.
    lines[(lines < PICTURE_MARGIN) | (lines > rows - PICTURE_MARGIN)] = np.nan
    if stack and np.isnan(lines).all():
        return replace(Segmentation.of_nothing(image.shape, scheme), mask=mask[None])
    if stack:
        sureness[np.isnan(lines).all(axis=0)] = np.nan
    return Segmentation.of_bscan(mask, lines, scheme, sureness)


def _softmax(logits: Floats) -> Floats:
    logits = np.asarray(logits - logits.max(axis=0))
    np.exp(np.maximum(logits, -30, out=logits), out=logits)  # Denormal numbers are slow.
    logits *= 1 / logits.sum(axis=0)
    return logits


def _find_boundaries(stack: Floats, cover: Floats, in_picture: Array) -> tuple[Floats, Floats]:
    """Sub-pixel boundaries, and per column: the chance of a retina, and the certainty."""
    classes, columns, rows = stack.shape
    costs = np.empty((classes - 1, columns, rows + 1), np.float32)
    _accumulate(stack, in_picture, costs)
    paths = ordered_paths(costs, MAX_STEP, STEP_PENALTY)
    found, quality = np.empty(paths.shape, np.float32), np.empty((2, columns), np.float32)
    _refine(stack, cover, paths, in_picture, found, quality)
    return found, quality


@compiled
def _accumulate(stack: Floats, in_picture: Array, costs: Floats) -> None:
    """Turn `stack` into the chance of lying above each boundary, and price each boundary's rows.

    A row's cost is the number of pixels that a boundary there is expected to misplace.
    """
    boundaries, columns, _ = costs.shape
    for x in range(columns):
        first, last = in_picture[0, x], in_picture[1, x]
        for b in range(boundaries):
            above, cost = stack[b, x], costs[b, x]
            if b:
                before = stack[b - 1, x]
                for y in range(len(above)):
                    above[y] += before[y]
            total = np.float32(0)
            cost[: first + 1] = total
            for y in range(np.uint32(first), np.uint32(last)):
                total += np.float32(1) - np.float32(2) * above[y]
                cost[y + 1] = total
            cost[last + 1 :] = total


@compiled
def _refine(
    above: Floats, cover: Floats, paths: Array, in_picture: Array, found: Floats, quality: Floats
) -> None:
    """Move each boundary to its expected depth near the path."""
    count, columns = paths.shape
    rows = above.shape[2]
    for x in range(columns):
        first, last = in_picture[0, x], in_picture[1, x]
        for b in range(count):
            row = paths[b, x]
            depth = float(row)
            if first < row < last:
                for y in range(max(row - REFINE_ROWS, first), min(row + REFINE_ROWS, last)):
                    depth += above[b, x, y] - (y < row)
            else:  # Clear of the edge, so that rounding can't bring it back into the picture.
                depth += -2.0 * (row <= first and first > 0) + 2.0 * (row >= last and last < rows)
            # A layer under a quarter of a pixel thick has thinned to nothing.
            found[b, x] = found[b - 1, x] if b and depth < found[b - 1, x] + 0.25 else depth

        start, stop = max(paths[0, x], first), min(paths[-1, x], last)
        absent = certainty = weight = 0.0
        for y in range(start, stop):
            absent += cover[-1, x, y]
        for b in range(1, count):
            start_of_layer, end = max(paths[b - 1, x], first), min(paths[b, x], last)
            # A thick layer, such as the choroid, counts for no more than a thin one.
            share = 1 / max(end - start_of_layer, THIN_ROWS)
            for y in range(start_of_layer, end):
                certainty += share * (above[b, x, y] - above[b - 1, x, y]) * cover[0, x, y]
                weight += share * cover[0, x, y]
        quality[0, x] = 1 - absent / (stop - start) if stop > start else 0.0
        quality[1, x] = certainty / (weight + 1e-9)


def _featureless(image: Bytes, lines: Floats) -> Array:
    """Columns of one grey from the first boundary to the last: padding, which shows nothing."""
    depths = np.linspace(lines[0], lines[-1], 12).astype(np.intp).clip(0, len(image) - 1)
    greys = image[depths, np.arange(image.shape[1])]
    flat: Array = (greys == greys[0]).all(axis=0) & (image[0] == greys[0]) & (image[-1] == greys[0])
    return flat
