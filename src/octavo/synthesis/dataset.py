"""Any synthesiser's samples as a PyTorch data set."""

from dataclasses import dataclass

import numpy as np
import torch
from PIL import Image
from torch import Tensor

from octavo.core.scan import LabelledScan
from octavo.synthesis.base import Synthesiser


@dataclass(frozen=True, eq=False)
class ScanDataset(torch.utils.data.Dataset[tuple[Tensor, Tensor]]):
    """Pictures (1, rows, columns) from 0 to 1, and masks (rows, columns) of label indices.

    Pixels that nobody labelled are 255. An item depends only on the seed and its index, so
    workers never repeat each other.
    """

    synthesiser: Synthesiser
    bases: int
    length: int
    seed: int
    size: tuple[int, ...]

    def __len__(self) -> int:
        return self.length

    def scan(self, index: int) -> LabelledScan:
        """An item at its own size, with the record of its `bases`."""
        place = range(self.length)[index]
        order = np.random.default_rng(self.seed).permutation(self.bases)
        rng = np.random.default_rng([self.seed, place])
        return self.synthesiser.sample(int(order[place % self.bases]), rng)

    def __getitem__(self, index: int) -> tuple[Tensor, Tensor]:
        scan, size = self.scan(index), (self.size[1], self.size[0])
        image = np.array(Image.fromarray(scan.image).resize(size, Image.Resampling.BILINEAR))
        mask = np.array(Image.fromarray(scan.mask).resize(size, Image.Resampling.NEAREST))
        return torch.from_numpy(image)[None] / 255, torch.from_numpy(mask).long()
