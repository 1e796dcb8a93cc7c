"""The classic U-Net and the Dense U-Net, as segmenters and as picture-to-picture networks."""

from itertools import pairwise

import torch
from torch import Tensor, nn
from torch.nn import functional

from octavo.networks.blocks import convolution


class _Dense(nn.Module):
    """Each layer sees the block's input and all layers before it (Li et al., 2018)."""

    def __init__(self, inputs: int, outputs: int, layers: int = 3) -> None:
        super().__init__()
        growth = max(outputs // 2, 1)
        self.layers = nn.ModuleList(convolution(inputs + i * growth, growth) for i in range(layers))
        self.transition = convolution(inputs + layers * growth, outputs, size=1)

    def forward(self, x: Tensor) -> Tensor:
        for layer in self.layers:
            x = torch.cat([x, layer(x)], dim=1)
        out: Tensor = self.transition(x)
        return out


def _plain(inputs: int, outputs: int) -> nn.Module:
    return nn.Sequential(convolution(inputs, outputs), convolution(outputs, outputs))


class UNet(nn.Module):
    """Ronneberger et al., 2015, padded. `fold` squares of pixels enter and leave as one cell."""

    def __init__(
        self, inputs: int, outputs: int, widths: tuple[int, ...], dense: bool = False, fold: int = 1
    ) -> None:
        super().__init__()
        self.fold, self.block = fold, fold * 2 ** (len(widths) - 1)
        block = _Dense if dense else _plain
        self.down = nn.ModuleList(block(a, b) for a, b in pairwise((inputs * fold**2, *widths)))
        # Transposed convolutions leave a chequered pattern, which shows in a painted picture.
        self.widen = nn.ModuleList(
            nn.ConvTranspose2d(b, a, 2, 2)
            if fold == 1
            else nn.Sequential(nn.Conv2d(b, a, 1), nn.Upsample(scale_factor=2, mode="bilinear"))
            for a, b in pairwise(widths)
        )
        self.up = nn.ModuleList(block(2 * width, width) for width in widths[:-1])
        self.head = nn.Conv2d(widths[0], outputs * fold**2, 1)
        self.to(memory_format=torch.channels_last)

    def forward(self, x: Tensor) -> Tensor:
        """(N, inputs, rows, columns) to (N, outputs, rows, columns), in multiples of `block`."""
        x = functional.pixel_unshuffle(x, self.fold) if self.fold > 1 else x
        skips = []
        for place, level in enumerate(self.down):
            x = level(functional.max_pool2d(x, 2) if place else x)
            skips.append(x)
        for i in reversed(range(len(self.up))):
            x = self.up[i](torch.cat([skips[i], self.widen[i](x)], dim=1))
        x = self.head.forward(x)
        return functional.pixel_shuffle(x, self.fold) if self.fold > 1 else x


class BandUNet(nn.Module):
    """A U-Net that is called as a `BandNet` is."""

    def __init__(self, outputs: int, widths: tuple[int, ...], dense: bool) -> None:
        super().__init__()
        self.unet = UNet(1, outputs, widths, dense)

    def forward(self, x: Tensor, cells: slice | None = None) -> Tensor:
        """Logits (N, outputs, columns, rows), for these columns."""
        x = self.unet.forward(x)
        return (x if cells is None else x[..., cells]).transpose(2, 3)
