"""Inferring from masks which labels are layers, their order, and which regions interrupt them."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise

import numpy as np
from scipy import ndimage

from octavo.core.arrays import Array, Bytes, compiled
from octavo.core.work import in_threads

MIN_PRESENCE = 0.8  # Share of scans that hold a layer.
MIN_SPAN = 0.3  # Share of the labelled columns that a layer crosses, in a typical scan.
MAX_DISORDER = 0.1  # Share of shared columns in which two layers may swap or interleave.


@dataclass(frozen=True, eq=False)
class Layout:
    """How labels lie in the columns of a set of masks. Axes a and b run over labels."""

    columns: Array
    """[scan, a]: columns that hold a."""
    widths: Array
    """[scan]: columns that hold any label."""
    shared: Array
    """[a, b]: columns that hold both."""
    above: Array
    """[a, b]: columns where all of a lies above all of b."""
    runs: Array
    """[a]: unbroken vertical runs of a."""
    enclosed: Array
    """[a, b]: runs of a with b directly above and below."""
    parted: Array
    """[a, b]: times that b follows a with background between them."""

    @classmethod
    def of(cls, masks: Sequence[Bytes], count: int, background: int) -> Layout:
        """Survey masks of `count` label indices."""
        surveys = in_threads(lambda m: _survey(np.ascontiguousarray(m.T), count, background), masks)
        tables = np.array(list(surveys))
        shared, above, enclosed, parted, extras = tables.sum(axis=0)
        columns = np.diagonal(tables[:, 0], axis1=1, axis2=2)
        return cls(columns, tables[:, 4, 1, 0], shared, above, extras[0], enclosed, parted)


@compiled
def _survey(ascans: Bytes, count: int, background: int) -> Array:
    tables = np.zeros((5, count, count), np.int64)
    shared, above, enclosed, parted, extras = tables
    first, last = np.empty(count, np.int64), np.empty(count, np.int64)
    for ascan in ascans:
        first[:] = -1
        earlier = previous = -1
        for y in range(len(ascan)):
            label = int(np.int64(ascan[y]))
            if label != previous:
                extras[0, label] += 1
                if first[label] < 0:
                    first[label] = y
                if label == earlier:
                    enclosed[previous, label] += 1
                elif previous == background and earlier >= 0:
                    parted[earlier, label] += 1
                earlier, previous = previous, label
            last[label] = y
        first[background] = -1
        labelled = 0
        for a in range(count):
            for b in range(count):
                if first[a] >= 0 and first[b] >= 0:
                    labelled = 1
                    shared[a, b] += 1
                    above[a, b] += last[a] < first[b]
        extras[1, 0] += labelled
    return tables


def infer_layers(layout: Layout, masks: Sequence[Bytes], undecided: Sequence[int]) -> list[int]:
    """The labels that nearly every scan holds, stacked in a fixed order."""
    labelled = layout.widths > 0
    span = np.median(layout.columns[labelled] / layout.widths[labelled, None], axis=0)
    common = (layout.columns[labelled] > 0).mean(axis=0) >= MIN_PRESENCE
    layers = [a for a in undecided if common[a] and span[a] >= MIN_SPAN]
    # Fluid floats inside a layer; a layer lies between two different things.
    layers = [a for a in layers if layout.enclosed[a, layers].sum() < 0.3 * layout.runs[a]]
    while len(layers) > 1:
        pairs = np.ix_(layers, layers)
        shared = layout.shared[pairs] * (1 - np.eye(len(layers)))
        ordered = np.maximum(layout.above[pairs], layout.above.T[pairs])
        disorder = 1 - ordered.sum(axis=1) / shared.sum(axis=1).clip(1)
        # The disc stands beside the layers rather than among them.
        alone = 1 - shared.max(axis=1) / np.diagonal(layout.shared[pairs])
        misfit = np.maximum(disorder / MAX_DISORDER, alone / 0.5)
        if misfit.max() <= 1:
            break
        worst = np.flatnonzero(misfit > 1)
        layers.pop(min(worst, key=lambda i: (-round(misfit[i]), span[layers[i]])))
    if len(layers) == 1 and not _is_sheet(layers[0], layout, masks):
        return []
    return layers


def _is_sheet(label: int, layout: Layout, masks: Sequence[Bytes]) -> bool:
    """With no neighbour to stack against, a layer shows itself as one long, unbroken sheet."""
    held = layout.columns[:, label]
    sample = [masks[i] == label for i in np.flatnonzero(held)[:: max(1, len(masks) // 20)]]
    return bool(
        (held > 0).mean() >= MIN_PRESENCE
        and np.median(held / [mask.shape[1] for mask in masks]) >= 0.4
        and np.median([ndimage.label(area, np.ones((3, 3)))[1] for area in sample]) <= 2
    )


def top_to_bottom(layout: Layout, layers: Sequence[int]) -> list[int]:
    """Layers by how many of the others lie above them."""
    over = layout.above > layout.above.T
    return sorted(layers, key=lambda b: over[list(layers), b].sum())


def spacers(layout: Layout, layers: Sequence[int]) -> list[int]:
    """The layers under which unlabelled tissue usually lies before the next layer."""
    return [a for a, b in pairwise(layers) if layout.parted[a, b] > 0.5 * layout.shared[a, b]]


def interrupts(layout: Layout, region: int, layers: Sequence[int]) -> bool:
    """Whether the layers are mostly missing from the region's columns, as they are at the disc."""
    held = layout.shared[region, region]
    return bool(layers) and bool(layout.shared[region, list(layers)].mean() < 0.5 * held)
