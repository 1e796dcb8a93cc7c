"""GeoGAN's generator: a spatial transformer, then a U-Net whose skips pass through latents."""

from collections.abc import Sequence
from itertools import pairwise
from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional

from octavo.networks.blocks import convolution

LATENT_LEVELS, LATENT_CHANNELS = 4, 2
POSE = 5  # Scale and shift along each axis, and tilt.


class Latent(NamedTuple):
    """One level's normal distribution (N, channels, rows, columns), and the value taken."""

    mean: Tensor
    log_spread: Tensor
    value: Tensor


class SpatialTransformer(nn.Module):
    """From a mask, its class and noise to a pose, each number of which is between -1 and 1."""

    def __init__(self, inputs: int, width: int) -> None:
        super().__init__()
        self.locate = nn.Sequential(
            nn.AvgPool2d(4),
            convolution(inputs, width, stride=2),
            convolution(width, width, stride=2),
            nn.AdaptiveAvgPool2d((3, 4)),
            nn.Flatten(),
            nn.Linear(12 * width, width),
            nn.Tanh(),
        )
        self.regress = nn.Linear(width + POSE, POSE)
        with torch.no_grad():  # It starts as plain random augmentation.
            self.regress.weight.mul_(0.1)[:, width:] += 0.6 * torch.eye(POSE)
            self.regress.bias.zero_()

    def forward(self, masks: Tensor, noise: Tensor) -> Tensor:
        """(N, POSE)."""
        return torch.tanh(self.regress(torch.cat([self.locate(masks), noise], dim=1)).float())


def _twice(inputs: int, outputs: int) -> nn.Sequential:
    """Without batch normalisation, whose statistics would mix prior and posterior samples."""
    return nn.Sequential(
        *(nn.Conv2d(inputs, outputs, 3, padding=1), nn.LeakyReLU(0.2)),
        *(nn.Conv2d(outputs, outputs, 3, padding=1), nn.LeakyReLU(0.2)),
    )


def _doubled(x: Tensor) -> Tensor:
    return functional.interpolate(x, scale_factor=2.0, mode="bilinear")


class Hierarchy(nn.Module):
    """A prior or a posterior, as in PHiSeg: each latent depends on the input and on the one below.

    Levels count halvings of the input. The latents are at `finest` and the three below it.
    """

    def __init__(self, inputs: int, widths: tuple[int, ...], finest: int) -> None:
        super().__init__()
        self.finest, self.coarsest = finest, finest + LATENT_LEVELS - 1
        self.down = nn.ModuleList(
            convolution(narrow, wide, stride=2 if level else 1)
            for level, (narrow, wide) in enumerate(pairwise((inputs, *widths)))
        )
        below = [*widths[1:], 0]
        self.up = nn.ModuleList(
            _twice(width + (LATENT_CHANNELS if level < self.coarsest else below[level]), width)
            for level, width in enumerate(widths)
            if level >= finest
        )
        self.heads = nn.ModuleList(
            nn.Conv2d(width, 2 * LATENT_CHANNELS, 1) for width in widths[finest : self.coarsest + 1]
        )

    def encode(self, x: Tensor) -> list[Tensor]:
        """The features at every resolution level."""
        skips = []
        for level in self.down:
            x = level(x)
            skips.append(x)
        return skips

    def forward(
        self, skips: list[Tensor], noise: Sequence[Tensor] = (), given: Sequence[Latent] = ()
    ) -> list[Latent]:
        """The latents, finest first: the values `given`, or drawn with `noise`, or the means."""
        latents: list[Latent] = []
        below: list[Tensor] = []
        for place in reversed(range(len(self.up))):
            x = self.up[place](torch.cat([skips[self.finest + place], *map(_doubled, below)], 1))
            if place < LATENT_LEVELS:
                mean, raw = self.heads[place](x).float().chunk(2, dim=1)
                log_spread = 4 * torch.tanh(raw / 4)
                x = mean + log_spread.exp() * noise[place] if noise else mean
                x = given[place].value if given else x
                latents.insert(0, Latent(mean, log_spread, x))
            below = [x]
        return latents


class Likelihood(nn.Module):
    """Fuses the latents, from coarse to fine, into maps at the finest one's size."""

    def __init__(self, outputs: int, widths: tuple[int, ...]) -> None:
        super().__init__()
        self.levels = nn.ModuleList(
            _twice(LATENT_CHANNELS + below, width) for width, below in pairwise((*widths, 0))
        )
        # Each level adds to the output, so that coarse latents make broad changes.
        self.heads = nn.ModuleList(nn.Conv2d(width, outputs, 1) for width in widths)
        for module in self.modules():
            if isinstance(module, nn.Conv2d) and module.kernel_size != (1, 1):
                nn.init.kaiming_normal_(module.weight, 0.2)

    def forward(self, latents: Sequence[Latent]) -> Tensor:
        """(N, outputs, rows, columns)."""
        below: list[Tensor] = []
        total: Tensor | None = None
        for place in reversed(range(len(self.levels))):
            below = [
                self.levels[place](torch.cat([latents[place].value, *map(_doubled, below)], 1))
            ]
            own = self.heads[place](below[0]).float()
            total = own if total is None else own + _doubled(total)
        assert total is not None
        return total


class GeoGenerator(nn.Module):
    """The transformer, prior, posterior and likelihood. Inputs are label maps and a class plane."""

    def __init__(self, maps: int, outputs: int, widths: tuple[int, ...], finest: int) -> None:
        super().__init__()
        self.finest = finest
        self.transformer = SpatialTransformer(maps + 1, widths[2])
        self.prior = Hierarchy(maps + 1, widths, finest)
        self.posterior = Hierarchy(2 * maps + 1, widths, finest)
        self.likelihood = Likelihood(outputs, widths[finest : finest + LATENT_LEVELS])
        self.to(memory_format=torch.channels_last)

    def noise(self, like: Tensor, source: torch.Generator | None = None) -> list[Tensor]:
        """A draw for each latent level of inputs like these."""
        count, _, rows, columns = like.shape
        return [
            torch.randn(count, LATENT_CHANNELS, rows >> level, columns >> level, generator=source)
            for level in range(self.finest, self.finest + LATENT_LEVELS)
        ]
