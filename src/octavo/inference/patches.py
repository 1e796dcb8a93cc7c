"""Patch models: probability maps from a classifier, then the graph search."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from scipy import ndimage, special

from octavo.core import boundaries
from octavo.core.arrays import Array, Bytes, Floats
from octavo.core.labels import LabelScheme
from octavo.core.patches import ADJACENT, cut
from octavo.core.segmentation import NO_RETINA, Segmentation
from octavo.core.work import in_threads, threads
from octavo.inference.retina import locate
from octavo.inference.search import ordered_paths

type Classifier = Callable[[Bytes], Floats]

BATCH = 32  # Small enough for a batch's activations to stay in the cache.
COARSE_COLUMNS = 32
NEAR = 0.3  # A lattice point this likely to lie by a boundary has the rows around it classified.
# Guesses are inflated, so that the search tries a rival ridge before it settles for another.
OPTIMISM = 1.25
MIN_SUPPORT = 0.6  # Of the probability that the paths usually find.
MIN_CONFIDENCE = 0.15


@dataclass(frozen=True)
class PatchGeometry:
    """How a patch model's probability maps are searched."""

    max_step: int
    """Rows that a boundary may move per column."""


class Maps:
    """Each boundary's probability (boundaries, columns, rows), classified only where asked."""

    def __init__(self, image: Bytes, classifier: Classifier, count: int) -> None:
        self.image, self.classifier = image, classifier
        self.chance = np.zeros((count, *image.T.shape), np.float32)
        self.known = np.zeros(image.T.shape, bool)

    def classify(self, columns: Array, rows: Array) -> tuple[Array, Array, Floats]:
        """Fill in these pixels. Gives the new ones, and their chance of being near a boundary."""
        pixels = np.ravel_multi_index((columns, rows), self.known.shape, mode="clip").ravel()
        columns, rows = np.divmod(np.unique(pixels[~self.known.take(pixels)]), len(self.image))
        count, near = len(self.chance), np.empty(len(rows), np.float32)
        batch = min(BATCH, len(rows) // threads() + 1)  # The search often asks for only a few.

        def run(start: int) -> None:
            at = slice(start, start + batch)
            chance = special.softmax(
                self.classifier(cut(self.image, rows[at], columns[at])), axis=1
            )
            self.chance[:, columns[at], rows[at]] = chance[:, :count].T
            near[at] = chance[:, : 2 * count].sum(axis=1)

        for _ in in_threads(run, range(0, len(rows), batch)):
            pass
        self.known[columns, rows] = True
        return columns, rows, near


def sliding_window(image: Bytes, classifier: Classifier, count: int) -> Maps:
    """The papers' way, and the reference for `coarse_to_fine`: classify every pixel."""
    maps = Maps(image, classifier, count)
    maps.classify(*np.nonzero(~maps.known))
    return maps


def coarse_to_fine(image: Bytes, classifier: Classifier, count: int, max_step: int) -> Maps:
    """Classify only where the search may go.

    A lattice finds the bands beside the boundaries. Columns are then filled in by halves: each
    new one takes its neighbours' maps as a guess, and every guess that the search leans on is
    replaced by the classifier's own value until it leans on none.
    """
    maps, (height, width) = Maps(image, classifier, count), image.shape
    done = np.unique(np.append(np.arange(0, width, COARSE_COLUMNS), width - 1))
    columns, rows, near = maps.classify(done[:, None], np.arange(ADJACENT // 2, height, ADJACENT))
    around = np.arange(-ADJACENT // 2, ADJACENT // 2 + 1)
    maps.classify(columns[near > NEAR, None], rows[near > NEAR, None] + around)

    while True:
        paths = _settle(maps, done, max_step * int(np.diff(done).max()))
        gaps = np.flatnonzero(np.diff(done) > 1)
        if not len(gaps):
            return maps
        left, right = done[gaps], done[gaps + 1]
        new, rise = (left + right) // 2, paths[:, gaps + 1] - paths[:, gaps]
        # Ridges run along their own path, or, where that has leapt, along most of the others.
        slopes = rise, np.broadcast_to(np.median(rise, axis=0).astype(np.int32), rise.shape)
        guess = np.maximum(*(_between(maps.chance, left, right, slope) for slope in slopes))
        maps.chance[:, new] = guess * (OPTIMISM if (right - left).max() > 2 else 1)
        done = np.union1d(done, new)


def _between(chance: Floats, left: Array, right: Array, rise: Array) -> Floats:
    """The maps midway between pairs of columns, following a slope for each boundary and pair."""
    rows, half = np.arange(chance.shape[2], dtype=np.int32), rise[..., None] // 2
    sides = (
        np.take_along_axis(chance[:, columns], (rows + shift).clip(0, rows[-1]), axis=2)
        for columns, shift in ((left, -half), (right, rise[..., None] - half))
    )
    return np.asarray(np.add(*sides) / 2)


def _settle(maps: Maps, columns: Array, max_step: int) -> Array:
    """Search these columns until the paths, and the rows beside them, are classified."""
    costs = -np.take(maps.chance, columns, axis=1)
    while True:
        paths = ordered_paths(costs, max_step)
        new, rows, _ = maps.classify(columns[:, None], paths[..., None] + np.arange(-1, 2))
        if not len(new):
            return paths
        costs[:, np.searchsorted(columns, new), rows] = -maps.chance[:, new, rows]


def search(maps: Maps, max_step: int) -> tuple[Floats, Floats]:
    """The paths of greatest summed probability, refined to sub-pixel, and their probabilities."""
    paths = ordered_paths(-maps.chance, max_step)
    rows = (paths[..., None] + np.arange(-1, 2)).clip(0, len(maps.image) - 1)
    chance = np.take_along_axis(maps.chance, rows, axis=2) + 1e-9
    # A boundary patch is centred on the first row under the boundary, which starts at its index.
    lines = np.maximum.accumulate((chance * rows).sum(axis=2) / chance.sum(axis=2))
    return lines.astype(np.float32).round(2), chance[..., 1]


def segment_bscan(
    image: Bytes, network: Classifier, scheme: LabelScheme, geometry: PatchGeometry
) -> Segmentation:
    """One B-scan's mask and boundaries."""
    if not locate(image).visible:
        return Segmentation.of_nothing(image.shape, scheme)
    maps = coarse_to_fine(image, network, len(scheme.boundaries), geometry.max_step)
    return decode(maps, scheme, geometry)


def decode(maps: Maps, scheme: LabelScheme, geometry: PatchGeometry) -> Segmentation:
    """From probability maps to a result."""
    lines, chance = search(maps, geometry.max_step)
    # No class stands for the disc, but the paths find little to follow there.
    support = ndimage.gaussian_filter1d(chance, 8, axis=1)
    support = (support / np.quantile(support, 0.75, axis=1, keepdims=True)).clip(0, 1).mean(axis=0)
    present = support > MIN_SUPPORT
    lines[:, ~present] = np.nan
    mask = boundaries.paint(lines, len(maps.image))
    lines = boundaries.blank_hidden(lines, mask, scheme)
    confidence = float(chance[:, present].mean()) if present.any() else 0.0
    flags = (
        [NO_RETINA] if np.isnan(lines).all() else ["low confidence"] * (confidence < MIN_CONFIDENCE)
    )
    sureness = np.where(present, chance.mean(axis=0), np.nan)[None]
    return Segmentation(mask[None], lines[None], scheme, confidence, tuple(flags), sureness)
