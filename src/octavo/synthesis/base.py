"""The interface that every synthesiser has."""

from typing import Protocol

import numpy as np

from octavo.core.scan import LabelledScan


class Synthesiser(Protocol):
    """Yields scans of the same type and scheme as the data set that it was made from."""

    def sample(self, base: int, rng: np.random.Generator) -> LabelledScan:
        """A new scan from the data set's scan number `base`. Safe to call from several threads."""
