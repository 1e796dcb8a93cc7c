"""DAGAN (Antoniou et al., 2017), with picture and mask as the channels of one sample."""

from collections.abc import Mapping

import torch
from torch import Tensor
from torch.nn import functional

from octavo.core.scan import LabelledScan
from octavo.engine.adversarial import LOSSES, Duel
from octavo.engine.optimise import mixed_precision
from octavo.networks.critics import patch_critic
from octavo.synthesis.learned import grids
from octavo.synthesis.learned.bases import Base, made_from
from octavo.synthesis.learned.painter import Painter, smoothed, sway

PENALTY = 10.0
CELL = 64  # Pixels between the knots of a displacement.
# The most that a sample may differ from its base: pixels across and down, the logarithm of its
# gain, and the chance of a label. Left free, the network paints ripples, and stray masks.
MOVES, GAIN, OUTLINE = (10.0, 9.0), 0.25, 0.15


class Dagan(Painter):
    """A Wasserstein critic tells (sample, another of its class) from (sample, generated)."""

    def build(self) -> None:
        """The encoder-decoder and its critic."""
        channels = 1 + self.framing.maps
        self.network = self.unet(channels + 3, channels + 3)
        self.critic = patch_critic(2 * channels, self.settings.critic_widths)
        self.duel = Duel(
            self.adam("generator", self.network, beta1=0.0),
            self.adam("critic", self.critic, beta1=0.0),
            LOSSES["wasserstein"],
        )

    def generate(self, x: Tensor, source: torch.Generator | None = None) -> tuple[Tensor, Tensor]:
        """Pictures, and the chances of the background and each label."""
        count, _, rows, columns = x.shape
        noise = torch.randn(count, 3, rows // CELL + 1, columns // CELL + 1, generator=source)
        noise = functional.interpolate(noise, (rows, columns), mode="bicubic")
        with mixed_precision():
            output = self.network(torch.cat([x, noise], dim=1)).float()
        change = output[:, :3] / 3 + 0.6 * noise
        knots = functional.adaptive_avg_pool2d(
            change[:, :2], (-(-rows // CELL), -(-columns // CELL))
        ).tanh()
        moved = grids.resample(x, sway(x[:, 1:], knots, MOVES))
        picture = moved[:, :1] * torch.exp(GAIN * smoothed(change[:, 2:], 8).tanh())
        held = torch.cat([1 - moved[:, 1:].sum(1, keepdim=True), moved[:, 1:]], dim=1)
        return picture, (8 * (held + OUTLINE * smoothed(output[:, 3:], 8).tanh())).softmax(1)

    def update(self) -> Mapping[str, float]:
        """One step of each."""
        bases, places = self.draw(self.settings.batch), torch.rand(self.settings.batch, 2)
        x, other = self.crops(bases, places), self.crops(self.others(bases), places)
        # Moved by part of a pixel, so that interpolation gives nothing away.
        aside = torch.rand(len(x), 1, 1, 2) / torch.tensor(self.settings.crop[::-1]) * 2
        other[:, :1] = grids.resample(other[:, :1], grids.identity(other) + aside)
        picture, chances = self.generate(x)
        # The critic sees hard labels, as real ones are; the gradient passes through the chances.
        hard = (chances == chances.amax(1, keepdim=True)).float() + chances - chances.detach()
        return self.duel.update(
            lambda y: self.critic(torch.cat([x, y], dim=1)).float().mean(dim=(1, 2, 3)),
            other,
            torch.cat([picture, hard[:, 1:]], dim=1),
            PENALTY,
        )

    def sample(self, base: Base, source: torch.Generator) -> LabelledScan:
        """Picture and mask are both the network's."""
        picture, chances = self.generate(self.whole(*self.framing.band(base)), source)
        return made_from(base, *self.pasted(base, picture[0, 0], chances[0].max(0).indices))
