"""Telling a generator of whole scans that works from one that diverged, collapsed or copies."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from PIL import Image

from octavo.core.arrays import Floats
from octavo.core.labels import IGNORE, LabelScheme
from octavo.core.scan import LabelledScan

MIN_CHANGE = 0.02
MAX_RATIO = 2.5


@dataclass(frozen=True)
class Health:
    """Medians over bases. Differences are of 4 x 4 block means, in the base's own deviations."""

    novelty: float
    """Between a sample and its base."""
    variety: float
    """Between two samples of one base."""
    contrast: float
    labelled: float
    """Ratios to the base: of the greys' deviation, and of the lesions' or else layers' area."""

    @classmethod
    def of(
        cls, triples: Sequence[tuple[LabelledScan, LabelledScan, LabelledScan]], scheme: LabelScheme
    ) -> Health:
        """From bases, each with two of its samples."""
        rows = []
        for scans in triples:
            base, one, other = map(_blocks, scans)
            spread = max(float(base.std()), 1e-3)
            before, after = (scan.lesions(scheme).sum() for scan in scans[:2])
            if not before:
                before, after = (np.sum((s.mask > 0) & (s.mask != IGNORE)) for s in scans[:2])
            differences = (np.square(x - one).mean() ** 0.5 / spread for x in (base, other))
            rows.append([*differences, one.std() / spread, (after + 50) / (before + 50)])
        return cls(*np.median(rows, axis=0).tolist())

    def fault(self) -> str | None:
        """Why these samples would do harm, if they would."""
        for name, ratio in (("contrast", self.contrast), ("labelled area", self.labelled)):
            if not 1 / MAX_RATIO < ratio < MAX_RATIO:
                return f"the generator diverged: its scans have {ratio:.1f} times the real {name}"
        if self.novelty < MIN_CHANGE:
            return "the generator collapsed: its scans are copies of their bases"
        if self.variety < MIN_CHANGE:
            return "the generator collapsed: it gives one scan for each base"
        return None


def _blocks(scan: LabelledScan) -> Floats:
    return np.asarray(Image.fromarray(scan.image).reduce(4), np.float32)
