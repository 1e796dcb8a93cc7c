"""What a model finds in a scan."""

from dataclasses import dataclass, field

import numpy as np

from octavo.core.arrays import Bytes, Floats
from octavo.core.labels import LabelScheme
from octavo.core.stacks import Stack

NO_RETINA = "no retina found"
MIN_CONFIDENCE = 0.7


@dataclass(frozen=True, eq=False)
class Segmentation[Masks: Stack = Bytes]:
    """Labels and boundaries for every B-scan of one scan."""

    mask: Masks = field(repr=False)
    """Indices into `scheme.labels`, of shape (B-scans, rows, columns)."""
    boundaries: Floats = field(repr=False)
    """Rows of shape (B-scans, boundaries, columns). 0.0 is the top edge; NaN is blank."""
    scheme: LabelScheme = field(repr=False)
    confidence: float | None = None
    """The mean of `column_confidence` in the least certain B-scan."""
    flags: tuple[str, ...] = ()
    """Reasons to check this result by eye."""
    column_confidence: Floats | None = field(default=None, repr=False)
    """The network's probability for its own labels, of shape (B-scans, columns); NaN if blank."""
    unchecked: tuple[str, ...] = ()
    """Boundaries and labels in which no real label has checked the model."""

    @staticmethod
    def of_bscan(mask: Bytes, lines: Floats, scheme: LabelScheme, sureness: Floats) -> Segmentation:
        """One B-scan's result, flagged if its columns are unsure."""
        confidence = float(np.nanmean(sureness))
        flags = ("low confidence",) * (confidence < MIN_CONFIDENCE)
        return Segmentation(mask[None], lines[None], scheme, confidence, flags, sureness[None])

    @staticmethod
    def of_nothing(shape: tuple[int, ...], scheme: LabelScheme) -> Segmentation:
        """The result for a B-scan that shows no retina."""
        blank = np.full((1, len(scheme.boundaries), shape[1]), np.nan, np.float32)
        mask, unknown = np.zeros((1, *shape), np.uint8), np.full((1, shape[1]), np.nan)
        return Segmentation(mask, blank, scheme, 0.0, (NO_RETINA,), unknown)

    def whole(self) -> Segmentation:
        """With its mask in memory."""
        return Segmentation(**{**vars(self), "mask": np.asarray(self.mask)})

    def boundary(self, name: str) -> Floats:
        """One boundary's rows, of shape (B-scans, columns)."""
        if name not in self.scheme.boundaries:
            raise KeyError(f"no boundary {name!r}; there are {list(self.scheme.boundaries)}")
        return self.boundaries[:, self.scheme.boundaries.index(name)]
