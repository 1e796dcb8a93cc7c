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
from octavo.synthesis.learned.painter import FOLD, Painter, sway

CONTENT_WEIGHT = 12.0
KNOTS, MOVES = (
    64,
    (5.0, 5.0),
)  # Of the mask's perturbation: its knots' spacing and moves, in pixels.


def perturbation(maps: Tensor, source: torch.Generator | None = None) -> Tensor:
    """A smooth random grid for these label maps."""
    count, _, rows, columns = maps.shape
    knots = torch.randn(count, 2, rows // KNOTS + 1, columns // KNOTS + 1, generator=source)
    return sway(maps, knots.clamp(-2, 2), MOVES)


def _box(maps: Tensor, size: int) -> Tensor:
    """Means over squares, with half weight at their rim: no pattern of that period is left."""
    padded = functional.pad(maps, (size // 2,) * 4, "replicate")
    return functional.avg_pool2d(functional.avg_pool2d(padded, size, 1), 2, 1)


class Cgan(Painter):
    """Its target in training is the real crop, and its base a perturbed copy of that."""

    def build(self) -> None:
        """The generator and its discriminator."""
        maps = self.framing.maps
        self.network = self.unet(2 * maps + 1, 3)
        self.critic = patch_critic(maps + 1, self.settings.critic_widths)
        self.duel = Duel(
            self.adam("generator", self.network),
            self.adam("critic", self.critic),
            LOSSES["least-squares"],
        )

    def generate(self, base: Tensor, maps: Tensor, source: torch.Generator | None = None) -> Tensor:
        """The picture that fits `maps`: the base repainted, with its speckle or with new."""
        grain = torch.randn(base[:, :1].shape, generator=source)
        with mixed_precision():
            output = self.network(torch.cat([base, maps], dim=1)).float()
        paint, keep, speckle = _box(output, FOLD).chunk(3, dim=1)
        shading = _box(base[:, :1], FOLD)
        detail = (2 + 2 * keep).sigmoid() * (base[:, :1] - shading)
        return shading + 2 * paint + detail + 0.1 * speckle.sigmoid() * grain

    def update(self) -> Mapping[str, float]:
        """One step of each."""
        real = self.crops(self.draw(self.settings.batch), torch.rand(self.settings.batch, 2))
        # Whole pixels, so that the base keeps its speckle, as it has when sampling.
        base = functional.grid_sample(
            real, perturbation(real[:, 1:]), "nearest", "reflection", False
        )
        fake = self.generate(base, real[:, 1:])
        content = functional.avg_pool2d(fake - real[:, :1], 4, 2).abs().mean()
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
        shares = grids.resample(x[:, 1:], perturbation(x[:, 1:], source))
        anatomy = torch.cat([1 - shares.sum(1, keepdim=True), shares], dim=1).max(1).indices
        picture = self.generate(x, self.channels(x[:, 0], anatomy)[:, 1:], source)
        return made_from(base, *self.pasted(base, picture[0, 0], anatomy[0]))
