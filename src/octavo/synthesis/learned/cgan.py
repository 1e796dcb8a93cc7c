"""The conditional GAN of Mahapatra et al. (2018): it repaints a scan to fit a perturbed mask."""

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
from octavo.synthesis.learned.painter import Painter, blurred

CONTENT_WEIGHT = 12.0
# The mask's perturbation: rows and columns between its knots, and the pixels that they move.
KNOTS, MOVES = (48, 64), (4.0, 5.0)


def perturbation(like: Tensor, source: torch.Generator | None = None) -> Tensor:
    """A smooth random grid for bands or crops of this size."""
    count, _, rows, columns = like.shape
    knots = torch.randn(count, 2, rows // KNOTS[0] + 2, columns // KNOTS[1] + 2, generator=source)
    field = functional.interpolate(knots.clamp(-2, 2), (rows, columns), mode="bicubic")
    scale = torch.tensor([2 * MOVES[1] / columns, 2 * MOVES[0] / rows])
    return grids.identity(like) + field.permute(0, 2, 3, 1) * scale


class Cgan(Painter):
    """Its target in training is the real crop, and its base a perturbed copy of that."""

    def build(self) -> None:
        """The generator and its discriminator."""
        maps = self.framing.maps
        self.network = self.unet(2 * maps + 2, 3)
        self.critic = patch_critic(maps + 1, self.settings.critic_widths)
        self.duel = Duel(
            self.adam("generator", self.network),
            self.adam("critic", self.critic),
            LOSSES["least-squares"],
        )

    def generate(self, base: Tensor, maps: Tensor, source: torch.Generator | None = None) -> Tensor:
        """The picture that fits `maps`: where it keeps the base, paints anew, and adds speckle."""
        grain = torch.randn(base[:, :1].shape, generator=source)
        with mixed_precision():
            output = self.network(torch.cat([base, maps, 0.3 * grain], dim=1)).float()
        keep, paint, speckle = output.split(1, dim=1)
        grain = 2 * functional.avg_pool2d(functional.pad(grain, (0, 1, 0, 1)), 2, 1)
        picture: Tensor = keep.sigmoid() * base[:, :1] + paint + (0.05 + 0.2 * speckle) * grain
        return picture

    def update(self) -> Mapping[str, float]:
        """One step of each."""
        real = self.crops(self.draw(self.settings.batch), torch.rand(self.settings.batch, 2))
        # Whole pixels, so that the base keeps its speckle, as it has when sampling.
        base = functional.grid_sample(real, perturbation(real), "nearest", "reflection", False)
        fake = self.generate(base, real[:, 1:])
        content = blurred(fake - real[:, :1], 4).abs().mean()
        losses = self.duel.update(
            lambda picture: self.critic(torch.cat([picture, real[:, 1:]], dim=1)).float(),
            real[:, :1],
            fake,
            generator_extra=CONTENT_WEIGHT * content,
        )
        return losses | {"content_loss": content.item()}

    def sample(self, base: Base, source: torch.Generator) -> LabelledScan:
        """The mask is the perturbed one."""
        x = self.whole(*self.framing.band(base))
        shares = grids.resample(x[:, 1:], perturbation(x, source))
        anatomy = torch.cat([1 - shares.sum(1, keepdim=True), shares], dim=1).max(1).indices
        picture = self.generate(x, self.channels(x[:, 0], anatomy)[:, 1:], source)
        return made_from(base, *self.pasted(base, picture[0, 0], anatomy[0]))
