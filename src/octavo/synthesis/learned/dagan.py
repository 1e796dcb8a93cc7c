"""DAGAN (Antoniou et al., 2017), with picture and mask as the channels of one sample."""

from collections.abc import Mapping

import torch
from torch import Tensor
from torch.nn import functional

from octavo.core.scan import LabelledScan
from octavo.engine.adversarial import LOSSES, Duel
from octavo.engine.optimise import mixed_precision
from octavo.networks.critics import patch_critic
from octavo.synthesis.learned.bases import Base, made_from
from octavo.synthesis.learned.painter import Painter

LATENT, PENALTY = 3, 10.0
KEEP = 3.0  # The logit by which a pixel prefers its base's label.
CELL = 32  # Pixels per draw of noise.


class Dagan(Painter):
    """A Wasserstein critic tells (sample, another of its class) from (sample, generated)."""

    def build(self) -> None:
        """The encoder-decoder and its critic."""
        channels = 1 + self.framing.maps
        self.network = self.unet(channels + LATENT + 1, channels + 1)
        self.critic = patch_critic(2 * channels, self.settings.critic_widths)
        self.duel = Duel(
            self.adam("generator", self.network, beta1=0.0),
            self.adam("critic", self.critic, beta1=0.0),
            LOSSES["wasserstein"],
        )

    def generate(self, x: Tensor, source: torch.Generator | None = None) -> tuple[Tensor, Tensor]:
        """Pictures, and the chances of the background and each label."""
        count, _, rows, columns = x.shape
        broad = torch.randn(count, LATENT, rows // CELL + 1, columns // CELL + 1, generator=source)
        broad = functional.interpolate(broad, (rows, columns), mode="bilinear")
        grain = torch.randn(count, 1, rows, columns, generator=source)
        with mixed_precision():
            change = self.network(torch.cat([x, broad, 0.3 * grain], dim=1)).float()
        held = torch.cat([1 - x[:, 1:].sum(1, keepdim=True), x[:, 1:]], dim=1)
        # Labels are smoothed, or the network's cells would show in their outlines.
        logits = functional.avg_pool2d(KEEP * held + change[:, 1:], 3, 1, 1)
        return x[:, :1] + 0.3 * change[:, :1], (2 * logits).softmax(1)

    def update(self) -> Mapping[str, float]:
        """One step of each."""
        bases, places = self.draw(self.settings.batch), torch.rand(self.settings.batch, 2)
        x, other = self.crops(bases, places), self.crops(self.others(bases), places)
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
