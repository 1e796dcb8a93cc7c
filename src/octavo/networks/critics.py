"""The networks that judge whole scans and masks."""

from itertools import pairwise

import torch
from torch import Tensor, nn

from octavo.networks.blocks import convolution

VGG16 = (2, 2, 3, 3, 3)  # Convolutions before each pool.
BANDS = 3  # Depths that the last layers tell apart.


def patch_critic(inputs: int, widths: tuple[int, ...], outputs: int = 1) -> nn.Sequential:
    """Scores for overlapping patches. No normalisation, which a gradient penalty forbids."""
    layers: list[nn.Module] = []
    for narrow, wide in pairwise((inputs, *widths)):
        layers += [nn.Conv2d(narrow, wide, 4, 2, 1), nn.LeakyReLU(0.2)]
    network = nn.Sequential(*layers, nn.Conv2d(widths[-1], outputs, 3, padding=1))
    return network.to(memory_format=torch.channels_last)


class ShapeNet(nn.Module):
    """VGG16 on two labels' maps. Logits name the first label; the last says that the two fit."""

    def __init__(self, labels: int, widths: tuple[int, ...], hidden: int) -> None:
        super().__init__()
        layers: list[nn.Module] = []
        for (narrow, wide), count in zip(pairwise((2, *widths)), VGG16, strict=True):
            layers += [convolution(wide if i else narrow, wide) for i in range(count)]
            layers.append(nn.MaxPool2d(2))
        self.features = nn.Sequential(*layers)
        self.head = nn.Sequential(
            *(nn.Linear(2 * BANDS * widths[-1], hidden), nn.ReLU()),
            *(nn.Linear(hidden, hidden), nn.ReLU()),
            nn.Linear(hidden, labels + 1),
        )
        self.to(memory_format=torch.channels_last)

    def forward(self, pairs: Tensor) -> Tensor:
        """(N, 2, rows, columns) to logits. Depth counts, but not the place across."""
        x = self.features(pairs.contiguous(memory_format=torch.channels_last))
        x = nn.functional.adaptive_avg_pool2d(x, (BANDS, x.shape[3]))
        logits: Tensor = self.head(torch.cat([x.mean(dim=3), x.amax(dim=3)], dim=1).flatten(1))
        return logits
