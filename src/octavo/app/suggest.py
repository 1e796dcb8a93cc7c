"""Choosing what to label next: B-scans that the model doubts, and that are unlike each other."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from octavo.core.arrays import Floats
from octavo.core.segmentation import Segmentation

PARTS = 6  # Stretches across a B-scan in which its labels are counted.


@dataclass(frozen=True)
class Candidate:
    """A B-scan, by what the model found in it."""

    look: Floats
    doubt: float
    done: bool

    @classmethod
    def of(cls, found: Segmentation, bscan: int, done: bool) -> Candidate:
        """One in which no retina was found has nothing to correct, and counts as done."""
        count, mask = len(found.scheme.labels), found.mask[bscan, ::2, ::2]
        parts = np.array_split(mask, PARTS, axis=1)
        areas = np.array([np.bincount(part.ravel(), minlength=count)[1:count] for part in parts])
        sureness = [1.0] if found.column_confidence is None else found.column_confidence[bscan]
        known = np.array(sureness)[np.isfinite(sureness)]
        doubt = 1 - float(known.mean()) if len(known) else 0.0
        return cls(np.sqrt(areas.ravel() / mask.size), doubt, done or not len(known))


def choose(pool: Sequence[Candidate], count: int) -> list[int]:
    """Greedily: the greatest product of doubt and distance from all that is labelled or chosen."""
    looks, doubts = np.array([c.look for c in pool]), np.array([c.doubt for c in pool]) + 1e-3
    done = np.array([candidate.done for candidate in pool], bool)
    apart = np.full(len(pool), 1e3)
    chosen: list[int] = []
    for index in np.flatnonzero(done):
        apart = np.minimum(apart, np.linalg.norm(looks - looks[index], axis=1))
    while len(chosen) < count and not done.all():
        chosen.append(best := int(np.where(done, -1, doubts * apart).argmax()))
        apart, done[best] = np.minimum(apart, np.linalg.norm(looks - looks[best], axis=1)), True
    return chosen
