"""Which of the built-in model's boundaries and fluids a data set's own labels stand for."""

from dataclasses import dataclass

import numpy as np

from octavo.core import boundaries
from octavo.core.arrays import Array, Bytes, Floats
from octavo.core.labels import IGNORE
from octavo.core.scan import DataSet, LabelledScan, Scan
from octavo.core.segmentation import Segmentation
from octavo.core.work import in_threads
from octavo.inference.model import Model
from octavo.io.datasets import label_presence
from octavo.simulate import SCHEME

SCANS = 16
# How far a boundary may stray from its kin, as a share of its depth or of the retina's thickness.
MAX_SCATTER = 0.06
MIN_FLUID = 0.002  # Less of a fluid than this share of one picture proves nothing.
RETINA_UM = 275  # A usual thickness. It scales simulated scans, and never a measurement.


@dataclass(frozen=True, eq=False)
class Kinship:
    """Found by segmenting some labelled scans with the built-in model."""

    places: Array
    """For each of the data set's boundaries, the built-in one that runs beside it."""
    offsets: Floats
    """How many rows lower the data set draws it."""
    fluids: Bytes
    """For each built-in fluid: the data set's index for it, 0 if it goes unlabelled, or IGNORE."""
    axial_um: float
    """At this size of pixel, a simulated retina is as many rows thick as the data set's."""


_KNOWN: dict[str, Kinship | None] = {}  # By content, since studies make the same set many times.


def kinship(data: DataSet) -> Kinship | None:
    """None where the labels mark something that the built-in model doesn't know."""
    if (key := data.digest()) not in _KNOWN:
        _KNOWN[key] = _found(data)
    return _KNOWN[key]


def _found(data: DataSet) -> Kinship | None:
    if data.scheme.labels == SCHEME.labels:  # The built-in model's results, corrected.
        lines = np.hstack([boundaries.from_mask(s.mask, SCHEME) for s in data.scans[:SCANS]])
        fluids = np.arange(len(SCHEME.layers) + 1, len(SCHEME.labels), dtype=np.uint8)
        return Kinship(
            np.arange(len(lines)), np.zeros(len(lines)), fluids, RETINA_UM / _usual(lines)
        )
    rarity = (held := label_presence(data)) @ (1 / held.sum(axis=0).clip(1))
    likeliest = np.flatnonzero(rarity >= np.quantile(rarity, 0.7))
    scans = [data.scans[i] for i in likeliest[:: -(-len(likeliest) // SCANS)]]
    results = in_threads(lambda scan: Model.builtin().segment(Scan(scan.image[None])), scans)
    pairs = [(scan, found) for scan, found in zip(scans, results, strict=True) if not found.flags]
    if not pairs:
        return None
    ours = np.hstack([found.boundaries[0] for _, found in pairs])
    theirs = np.hstack([boundaries.from_mask(scan.mask, data.scheme) for scan, _ in pairs])
    thickness = _usual(ours)
    places, offsets = [], []
    for line in theirs:
        known = np.isfinite(line) & np.isfinite(ours).all(axis=0)
        if not known.any():
            return None
        apart = line[known] - ours[:, known]
        place = int(np.median(np.abs(apart), axis=1).argmin())
        offset = float(np.median(apart[place]))
        scale = max(thickness, float(np.median(apart[0])))
        if np.median(np.abs(apart[place] - offset)) + abs(offset) / 2 > MAX_SCATTER * scale:
            return None
        places.append(place)
        offsets.append(offset)
    fluids = _fluids(pairs, len(data.scheme.layers))
    regions = enumerate(data.scheme.regions, len(data.scheme.layers) + 1)
    for index, region in regions:
        if region.name.upper() in (names := [fluid.name for fluid in SCHEME.regions]):
            fluids[names.index(region.name.upper())] = index
        elif not region.interrupts and index not in fluids and held[:, index].any():
            return None
    return Kinship(
        np.array(places, np.intp), np.array(offsets, np.float32), fluids, RETINA_UM / thickness
    )


def _usual(lines: Floats) -> float:
    return boundaries.usual_thickness(lines[0], lines[-2], unknown=80)


def _fluids(pairs: list[tuple[LabelledScan, Segmentation]], layers: int) -> Bytes:
    kin = np.full(len(SCHEME.regions), IGNORE, np.uint8)
    for place in range(len(kin)):
        index = len(SCHEME.layers) + 1 + place
        under = np.concatenate([scan.mask[found.mask[0] == index] for scan, found in pairs])
        if len(under) > MIN_FLUID * pairs[0][0].mask.size:
            shares = np.bincount(np.where(under > layers, under, 0)) / len(under)
            kin[place] = shares.argmax() if shares.max() > 0.6 else IGNORE
    return kin
