"""The convolution, normalisation and ReLU of which most networks are made."""

from typing import cast

import torch
from torch import Tensor, nn
from torch.nn import functional

LANES = 16  # Numbers in a processor's vector.
WIDE = 64  # Columns. With this many, odd and even ones have the same statistics.


class Block(nn.Sequential):
    """The three in turn, with two short cuts."""

    def forward(self, x: Tensor) -> Tensor:
        """Once frozen, the normalisation is folded into the kernel."""
        kernel, norm = cast(nn.Conv2d, self[0]), cast(nn.BatchNorm2d, self[1])
        if self.training or kernel.weight.requires_grad:
            return _rectified(kernel(x), norm)
        mean, variance = map(norm.get_buffer, ("running_mean", "running_var"))
        scale = norm.weight * torch.rsqrt(variance + norm.eps)
        folded = kernel.weight * scale.view(-1, 1, 1, 1), norm.bias - scale * mean
        return functional.conv2d(x, *folded, kernel.stride, kernel.padding).relu_()


def _rectified(x: Tensor, norm: nn.BatchNorm2d) -> Tensor:
    """Too few channels to fill a vector take thrice as long, so two columns go in as one."""
    if not (norm.training and x.shape[1] < LANES and x.shape[3] % WIDE == 0):
        return norm.forward(x).relu_()
    count, channels, rows, columns = x.shape
    pairs = x.permute(0, 2, 3, 1).reshape(count, rows, columns // 2, -1).permute(0, 3, 1, 2)
    kept = [*map(norm.get_buffer, ("running_mean", "running_var"))]
    mean, variance, weight, bias = (each.repeat(2) for each in (*kept, norm.weight, norm.bias))
    pairs = functional.batch_norm(pairs, mean, variance, weight, bias, True, norm.momentum or 0)
    for own, both in zip(kept, (mean, variance), strict=True):
        own.copy_(both.view(2, -1).mean(0))
    cells = pairs.relu_().permute(0, 2, 3, 1)
    return cells.reshape(count, rows, columns, channels).permute(0, 3, 1, 2)


def convolution(inputs: int, outputs: int, size: int = 3, stride: int = 1) -> nn.Sequential:
    """With batch normalisation and a ReLU."""
    return Block(
        nn.Conv2d(inputs, outputs, size, stride, size // 2, bias=False),
        nn.BatchNorm2d(outputs),
        nn.ReLU(inplace=True),
    )
