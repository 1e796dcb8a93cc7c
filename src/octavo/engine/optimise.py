"""Precision, schedule and optimisers for short runs."""

import functools
from collections.abc import Iterable, Sequence
from typing import Any

import torch
from torch import Tensor

from octavo.engine.processes import average_gradients


@functools.cache
def _native_bfloat16(device: str) -> bool:
    if device == "cuda":
        return bool(torch.cuda.is_bf16_supported(including_emulation=False))
    if device == "mps":
        return bool(torch.backends.mps.is_macos_or_newer(14, 0))
    features = torch.cpu.get_capabilities()
    return bool(features.get("avx512_bf16") or features.get("amx_bf16"))


def mixed_precision() -> torch.autocast:
    """bfloat16 where the device computes in it; elsewhere it is emulated, and far slower."""
    device = torch.get_default_device().type
    return torch.autocast(device, torch.bfloat16, enabled=_native_bfloat16(device))


def packed(*maps: Tensor) -> Tensor:
    """Channels joined as `mixed_precision`'s convolutions take them, so that none copies them."""
    native = _native_bfloat16(torch.get_default_device().type)
    cells = [(each.bfloat16() if native else each).permute(0, 2, 3, 1) for each in maps]
    return torch.cat(cells, dim=3).permute(0, 3, 1, 2)


def schedule(
    optimisers: Iterable[torch.optim.Optimizer], step: int, share: float, fall: float = 1
) -> None:
    """Warm up, hold, then fall to nothing, so that the last weights are the ones to keep.

    The higher `fall`, the more of the run is spent at low rates.
    """
    factor = min((step + 1) / 20, 1) * min(1, (1 - share) / 0.7) ** fall
    for optimiser in optimisers:
        for group in optimiser.param_groups:
            group["lr"] = group.setdefault("initial_lr", group["lr"]) * factor


def descend(loss: Tensor, optimisers: Sequence[torch.optim.Optimizer]) -> None:
    """One step down `loss`, computing gradients for these optimisers' weights alone."""
    weights = [w for each in optimisers for group in each.param_groups for w in group["params"]]
    for weight in weights:
        weight.grad = None
    torch.autograd.backward(loss, inputs=weights)
    average_gradients(weights)
    for optimiser in optimisers:
        optimiser.step()


def others_than(kernels: Sequence[Tensor], network: torch.nn.Module) -> list[Tensor]:
    """The weights that are left for Adam, where Muon takes these."""
    taken = {id(kernel) for kernel in kernels}
    return [weight for weight in network.parameters() if id(weight) not in taken]


class Muon(torch.optim.Optimizer):
    """Momentum with orthogonalised updates (Jordan et al., 2024), for convolution kernels.

    PyTorch's own takes only matrices, and computes in bfloat16 on every processor.
    """

    def __init__(self, kernels: Iterable[Tensor], lr: float, weight_decay: float) -> None:
        super().__init__(kernels, {"lr": lr, "weight_decay": weight_decay})

    @torch.no_grad()
    def step(self, closure: Any = None) -> Any:
        """Update every kernel."""
        for group in self.param_groups:
            for kernel in group["params"]:
                momentum = self.state[kernel].setdefault("momentum", torch.zeros_like(kernel))
                momentum.lerp_(kernel.grad, 0.1)
                ahead = kernel.grad.lerp(momentum, 0.9).permute(0, 2, 3, 1)
                update = orthogonalise(ahead.flatten(1)).reshape(ahead.shape).permute(0, 3, 1, 2)
                kernel.mul_(1 - group["lr"] * group["weight_decay"])
                kernel.add_(update, alpha=-group["lr"])


def orthogonalise(matrix: Tensor) -> Tensor:
    """Bring every singular value near 1 by Newton-Schulz steps, keeping the singular vectors.

    Kernels are about nine times as wide as tall, so the steps are taken on the small Gram matrix.
    That squares the condition number, and needs float32.
    """
    x: Tensor = matrix / (matrix.norm() + 1e-12)
    gram, whole = x @ x.T, None
    for left in reversed(range(5)):
        factor = torch.addmm(gram, gram, gram, beta=-4.775, alpha=2.0315)
        factor.diagonal().add_(3.4445)
        whole = factor if whole is None else factor @ whole
        if left:
            gram = factor @ gram @ factor
    assert whole is not None
    return whole @ x
