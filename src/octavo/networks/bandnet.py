"""A small U-Net for the straightened retina."""

from itertools import pairwise

import torch
from torch import Tensor, nn
from torch.nn import functional

from octavo.networks.blocks import convolution


class _Residual(nn.Module):
    def __init__(self, width: int) -> None:
        super().__init__()
        self.body = convolution(width, width)

    def forward(self, x: Tensor) -> Tensor:
        change: Tensor = self.body(x)
        return x + change


class BandNet(nn.Module):
    """Layers are thin in depth and smooth across, so the output has every row but few columns.

    The stem folds each `stem` (rows, columns) block of pixels into one cell, and the head unfolds
    it again to full depth, with one output per `pitch` columns. No convolution runs at full size.
    """

    def __init__(
        self,
        outputs: int,
        widths: tuple[int, ...],
        depths: tuple[int, ...],
        stem: tuple[int, int],
        pitch: int,
    ) -> None:
        super().__init__()
        self.unfold = (outputs, stem[0], stem[1] // pitch)
        kernel, padding = (2 * stem[0], 2 * stem[1]), (stem[0] // 2, stem[1] // 2)
        entries = [
            nn.Sequential(
                nn.Conv2d(1, widths[0], kernel, stem, padding, bias=False),
                nn.BatchNorm2d(widths[0]),
                nn.ReLU(inplace=True),
            ),
            *(convolution(narrow, wide, stride=2) for narrow, wide in pairwise(widths)),
        ]
        self.down = nn.ModuleList(
            nn.Sequential(entry, *(_Residual(width) for _ in range(depth)))
            for entry, width, depth in zip(entries, widths, depths, strict=True)
        )
        self.narrow = nn.ModuleList(convolution(b, a, size=1) for a, b in pairwise(widths))
        self.up = nn.ModuleList(convolution(width, width) for width in widths[:-1])
        self.head = nn.Conv2d(widths[0], outputs * stem[0] * stem[1] // pitch, 1)
        self.to(memory_format=torch.channels_last)

    def forward(self, x: Tensor, cells: slice | None = None) -> Tensor:
        """(N, 1, rows, columns) to logits (N, outputs, columns / pitch, rows), A-scan by A-scan.

        `cells` picks columns of cells. Neighbours say much the same, and the loss over all of
        them would cost as much as the network.
        """
        skips = []
        for level in self.down:
            x = level(x)
            skips.append(x)
        for i in reversed(range(len(self.up))):
            x = self.up[i](skips[i] + functional.interpolate(self.narrow[i](x), scale_factor=2.0))
        x = self.head.forward(x if cells is None else x[..., cells])
        batch, _, rows, columns = x.shape
        outputs, down, across = self.unfold
        x = x.reshape(batch, outputs, down, across, rows, columns).permute(0, 1, 5, 3, 4, 2)
        return x.reshape(batch, outputs, columns * across, rows * down)
