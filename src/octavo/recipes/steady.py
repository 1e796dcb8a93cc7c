"""Teaching a network to see in a coarse scan what it already sees in a sharp one."""

import copy
from collections.abc import Mapping

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from octavo.engine.checkpoint import Part
from octavo.engine.optimise import descend, mixed_precision, schedule
from octavo.inference.bands import head_sizes
from octavo.recipes.band import BandTask

SHARP = 1  # Crops of each batch that stay as they are, so that nothing is forgotten.
ROWS, COLUMNS = (0.28, 0.45), (0.42, 0.65)  # Shares of them that a coarse scan has.


def coarsened(band: Tensor, rng: np.random.Generator) -> Tensor:
    """Crops (N, 1, rows, columns) as if they had been saved small, and enlarged for the network."""
    size = band.shape[2:]
    small = [round(side * rng.uniform(*x)) for side, x in zip(size, (ROWS, COLUMNS), strict=True)]
    for each in (small, size):
        band = functional.interpolate(band, each, mode="bicubic", antialias=True)
    return band


class Steadying:
    """Distils a task's network into itself; see `engine.loop.Task`. Its labels aren't used."""

    def __init__(self, task: BandTask) -> None:
        self.task = task
        self.teacher = copy.deepcopy(task.network).eval().requires_grad_(False)
        self.review = task.review

    @property
    def parts(self) -> Mapping[str, Part]:
        """The task's, and the teacher."""
        return {**self.task.parts, "teacher": self.teacher}

    def step(self, index: int, share: float) -> Mapping[str, float]:
        """One update, with batch statistics frozen."""
        task, rng = self.task, np.random.default_rng(index)
        sharp = torch.from_numpy(task.batch(index, share)[0])
        seen = torch.cat([sharp[:SHARP], *(coarsened(crop[None], rng) for crop in sharp[SHARP:])])
        cells = slice(index % task.settings.loss_stride, None, task.settings.loss_stride)

        def log_chances(network: torch.nn.Module, crops: Tensor) -> Tensor:
            crops = torch.as_tensor(crops).contiguous(memory_format=torch.channels_last)
            with mixed_precision():
                heads = network.eval()(crops, cells).split(head_sizes(task.scheme), dim=1)
            return torch.cat([head.float().log_softmax(1) for head in heads], dim=1)

        wanted = log_chances(self.teacher, sharp)
        loss = (wanted.exp() * (wanted - log_chances(task.network, seen))).sum(1).mean()
        schedule(task.optimisers.values(), index, share)
        descend(loss, [*task.optimisers.values()])
        return {"loss": loss.item()}
