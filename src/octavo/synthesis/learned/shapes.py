"""GeoGAN's shape network: its training, and the loss that it gives once frozen."""

from collections.abc import Mapping
from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn import functional

from octavo.engine.checkpoint import Part
from octavo.engine.optimise import Muon, descend, mixed_precision, others_than, schedule
from octavo.networks.critics import ShapeNet
from octavo.synthesis.learned import grids
from octavo.synthesis.learned.method import Method, as_tensor, mirrored

PRESENT = 2.0  # Cells that a label must fill to have a shape.
SHIFTS = (0.03, 0.14)  # A displaced label is moved by this share of the frame's height.


class Pairs(NamedTuple):
    """For each mask: two of its labels' maps, the first of those labels, and whether it had two."""

    maps: Tensor
    first: Tensor
    valid: Tensor


def label_pairs(maps: Tensor) -> Pairs:
    """At random."""
    present = maps.detach().sum(dim=(2, 3)) > PRESENT
    labels = torch.multinomial(present + 1e-9, 2)
    return Pairs(maps[torch.arange(len(maps))[:, None], labels], labels[:, 0], present.sum(1) > 1)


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


def shape_loss(network: ShapeNet, pairs: Pairs) -> Tensor:
    """The complement of the paper's equation 4, on one random pair of each mask."""
    maps, first, valid = pairs
    return ((1 - belief(network.eval(), maps, first)) * valid).sum() / valid.sum().clamp(min=1)


class ShapeTask:
    """Teaches the network to name real pairs' first label, and to refuse displaced pairs."""

    def __init__(self, network: ShapeNet, method: Method) -> None:
        self.network, self.method = network, method
        kernels = [w for w in network.features.parameters() if w.ndim == 4][1:]
        others, lr = others_than(kernels, network), method.settings.lr
        self.optimisers = Muon(kernels, 10 * lr, 0.03), torch.optim.Adam(others, 3 * lr, fused=True)

    @property
    def parts(self) -> Mapping[str, Part]:
        """The network and its optimisers."""
        return {"network": self.network, "muon": self.optimisers[0], "adam": self.optimisers[1]}

    def step(self, index: int, share: float) -> Mapping[str, float]:
        """One update."""
        count = self.method.settings.batch
        maps = as_tensor(self.method.frames[self.method.draw(count)])[:, 1:]
        pairs, first, valid = label_pairs(mirrored(maps))
        apart = torch.empty(count, 1).uniform_(*SHIFTS) * torch.randn(count, 1).sign()
        moved = apart * functional.one_hot(torch.randint(2, (count,)), 2)
        # Real pairs are moved a little too, so that blur gives nothing away.
        shares = torch.cat([0 * moved, moved]) + 0.008 * torch.randn(2 * count, 1)
        with mixed_precision():
            logits = self.network.train()(displaced(pairs.repeat(2, 1, 1, 1), shares)).float()
        real, false = logits[:, -1].chunk(2)
        # Each pair beside its displaced twin: all that differs between them is what matters.
        placing = functional.softplus(torch.stack([-real, false, false - real])).mean(0)
        naming = functional.cross_entropy(logits[:count, :-1], first, reduction="none")
        loss = ((naming + 2 * placing) * valid).mean()
        schedule(self.optimisers, index, share)
        descend(loss, self.optimisers)
        return {"shape_loss": loss.item()}

    def review(self, share: float) -> Mapping[str, float]:
        """Nothing is scored on the way."""
        return {}
