"""Deformations of a frame that can't fold, and that keep A-scans upright and layers in order.

A grid (N, rows, columns, 2) holds the x and y at which each cell reads its source.
"""

import torch
from torch import Tensor
from torch.nn import functional

# The bounds of a pose: the logarithms of the scales across and down, the shifts, and the tilt.
POSE_LIMITS = (0.16, 0.14, 0.12, 0.12, 0.2)
# The bounds of the logarithm of local stretch, down and across, and of the bend.
STRETCH_LIMITS = (0.7, 0.5, 0.12)


def _centres(count: int) -> Tensor:
    return (torch.arange(count) + 0.5) * (2 / count) - 1


def identity(like: Tensor) -> Tensor:
    """The grid that moves nothing, for maps (N, channels, rows, columns)."""
    y, x = torch.meshgrid(_centres(like.shape[2]), _centres(like.shape[3]), indexing="ij")
    return torch.stack([x, y], dim=-1).expand(len(like), -1, -1, -1)


def posed(grid: Tensor, pose: Tensor) -> Tensor:
    """A grid that reads from the affinely moved source. `pose` (N, 5) lies between -1 and 1."""
    limited = (pose * torch.tensor(POSE_LIMITS))[..., None, None]
    wide, tall, right, down, tilt = limited.unbind(1)
    x, y = grid.unbind(-1)
    return torch.stack([x * wide.exp() + right, y * tall.exp() + tilt * x + down], dim=-1)


def stretches(raw: Tensor, shape: tuple[int, ...]) -> Tensor:
    """A network's three maps as bounded fields of this shape. The last two are flat in depth."""
    raw = raw.float()
    along = 2 * raw[:, 1:].mean(dim=2, keepdim=True).expand(-1, -1, raw.shape[2], -1)
    bounded = torch.cat([raw[:, :1], along], 1).tanh() * torch.tensor(STRETCH_LIMITS)[:, None, None]
    return functional.interpolate(bounded, shape, mode="bilinear")


def integrated(fields: Tensor, anchor: int) -> Tensor:
    """Sum positive steps along each axis, so the grid always rises. Row `anchor` only bends."""
    # The RPE and the choroid differ far less between eyes than the retina above them does.
    supple = 0.3 + 0.7 * torch.sigmoid(
        (anchor - torch.arange(fields.shape[2])) / fields.shape[2] * 30 - 2
    )
    down, across, bend = fields.unbind(1)
    down, across = (down * supple[:, None]).exp(), across[:, :1].exp()  # It is flat in depth.
    y = (down.cumsum(1) - down / 2) * (2 / down.shape[1])
    y = y - y[:, anchor, None] + _centres(down.shape[1])[anchor] + bend
    x = 2 * (across.cumsum(2) - across / 2) / across.sum(2, keepdim=True) - 1
    return torch.stack([x.expand_as(y), y], dim=-1)


def roughness(fields: Tensor) -> Tensor:
    """How much fields change from cell to cell, on the scale of a frame of 128 columns."""
    across = fields.diff(dim=3).square().mean(dim=(0, 2, 3)) @ torch.tensor([1.0, 0.3, 20.0])
    return (across + 0.1 * fields[:, 0].diff(dim=1).square().mean()) * (fields.shape[3] / 128) ** 2


def resample(maps: Tensor, grid: Tensor) -> Tensor:
    """`core.warp.warp`, with gradients."""
    return functional.grid_sample(maps.float(), grid, "bilinear", "reflection", align_corners=False)
