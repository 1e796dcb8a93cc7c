"""GeoGAN's shape network: its training, and the loss that it gives once frozen."""

from collections.abc import Mapping

import torch
from torch import Tensor
from torch.nn import functional

from octavo.engine.checkpoint import Part
from octavo.engine.optimise import descend, mixed_precision, schedule
from octavo.networks.critics import ShapeNet
from octavo.synthesis.learned import grids
from octavo.synthesis.learned.method import Method, as_tensor, jostled, mirrored

PRESENT = 2.0  # Cells that a label must fill to have a shape.
DISPLACED = 0.4  # The share of training pairs in which one label is moved.
SHIFTS = (0.03, 0.14)  # By this share of the frame's height.


def label_pairs(maps: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    """For each mask, two of its labels' maps at random; the first label; whether it had two."""
    present = maps.detach().sum(dim=(2, 3)) > PRESENT
    labels = torch.multinomial(present + 1e-9, 2)
    return maps[torch.arange(len(maps))[:, None], labels], labels[:, 0], present.sum(1) > 1


def displaced(pairs: Tensor, shares: Tensor) -> Tensor:
    """Each map moved down by its share (N, 2) of the frame's height."""
    planes = pairs.flatten(0, 1)[:, None]
    shift = functional.pad(2 * shares.reshape(-1, 1, 1, 1), (1, 0))
    return grids.resample(planes, grids.identity(planes) - shift).view_as(pairs)


def belief(network: ShapeNet, pairs: Tensor, first: Tensor) -> Tensor:
    """P_shape: how likely it is that each pair's first map is that label, in its place."""
    with mixed_precision():
        logits = network.forward(pairs).float()
    return logits[:, :-1].softmax(1)[torch.arange(len(first)), first] * logits[:, -1].sigmoid()


def shape_loss(network: ShapeNet, maps: Tensor) -> Tensor:
    """The complement of the paper's equation 4, on one random pair of each mask."""
    pairs, first, valid = label_pairs(maps)
    return ((1 - belief(network.eval(), pairs, first)) * valid).sum() / valid.sum().clamp(min=1)


class ShapeTask:
    """Teaches the network to name real pairs' first label, and to refuse displaced pairs."""

    def __init__(self, network: ShapeNet, method: Method) -> None:
        self.network, self.method = network, method
        self.optimiser = torch.optim.Adam(network.parameters(), 2 * method.settings.lr, fused=True)

    @property
    def parts(self) -> Mapping[str, Part]:
        """The network and its optimiser."""
        return {"network": self.network, "adam": self.optimiser}

    def step(self, index: int, share: float) -> Mapping[str, float]:
        """One update."""
        count = 2 * self.method.settings.batch
        maps = as_tensor(self.method.frames[self.method.draw(count)])[:, 1:]
        pairs, first, valid = label_pairs(mirrored(maps))
        moved = torch.rand(count) < DISPLACED
        apart = torch.empty(count).uniform_(*SHIFTS) * torch.randn(count).sign() * moved
        which = functional.one_hot(torch.randint(2, (count,)), 2)
        # Every map is moved by part of a cell, so that blur gives nothing away.
        pairs = jostled(displaced(pairs, apart[:, None] * which + 0.003 * torch.randn(count, 2)))
        with mixed_precision():
            logits = self.network.train()(pairs).float()
        naming = functional.cross_entropy(logits[:, :-1], first, reduction="none")
        placing = functional.softplus(torch.where(moved, 1, -1) * logits[:, -1])
        loss = ((naming + placing) * valid).mean()
        schedule([self.optimiser], index, share)
        descend(loss, [self.optimiser])
        return {"shape_loss": loss.item()}

    def review(self, share: float) -> Mapping[str, float]:
        """Nothing is scored on the way."""
        return {}
