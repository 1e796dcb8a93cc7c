"""The one adversarial update, its four losses, and its two penalties."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn.functional import relu, softplus

from octavo.engine.optimise import descend, mixed_precision

type Critic = Callable[[Tensor], Tensor]


class Loss(NamedTuple):
    """What a score costs the discriminator on real and on fake samples, and the generator."""

    real: Critic
    fake: Critic
    generator: Critic


LOSSES = {
    "hinge": Loss(lambda s: relu(1 - s), lambda s: relu(1 + s), torch.neg),
    "logistic": Loss(lambda s: softplus(-s), softplus, lambda s: softplus(-s)),
    "wasserstein": Loss(torch.neg, lambda s: s, torch.neg),
    "least-squares": Loss(lambda s: (s - 1) ** 2, lambda s: s**2, lambda s: (s - 1) ** 2),
}


def gradient_penalty(critic: Critic, real: Tensor, fake: Tensor) -> Tensor:
    """How far the critic's slope is from 1, at random points between real and fake samples."""
    share = torch.rand(len(real), *[1] * (real.ndim - 1))
    between = torch.lerp(real, fake, share).detach().requires_grad_()
    (slope,) = torch.autograd.grad(critic(between).sum(), between, create_graph=True)
    penalty: Tensor = ((slope.flatten(1).square().sum(1) + 1e-12).sqrt() - 1).square().mean()
    return penalty


def path_length_penalty(pictures: Tensor, styles: Tensor, mean: Tensor) -> Tensor:
    """How unevenly a step in `styles` (N, layers, latent) moves the pictures. Updates `mean`."""
    direction = torch.randn_like(pictures) / pictures[0, 0].numel() ** 0.5
    (slope,) = torch.autograd.grad((pictures * direction).sum(), styles, create_graph=True)
    lengths = (slope.float().square().sum(2).mean(1) + 1e-12).sqrt()
    mean.lerp_(lengths.detach().mean(), 0.01 if mean else 1.0)
    return (lengths - mean).square().mean()


@dataclass(frozen=True)
class Duel:
    """A generator's and a discriminator's optimisers, and the loss between them."""

    generator: torch.optim.Optimizer
    discriminator: torch.optim.Optimizer
    loss: Loss

    def update(
        self,
        critic: Critic,
        real: Tensor,
        fake: Tensor,
        penalty_weight: float = 0.0,
        generator_extra: Tensor | float = 0.0,
    ) -> dict[str, float]:
        """Step the discriminator, then the generator. One fake batch serves both."""
        with mixed_precision():
            judged = (
                self.loss.real(critic(real)).mean() + self.loss.fake(critic(fake.detach())).mean()
            )
            penalty = gradient_penalty(critic, real, fake) if penalty_weight else 0.0
        descend(judged + penalty_weight * penalty, [self.discriminator])
        with mixed_precision():
            fooled = self.loss.generator(critic(fake)).mean()
        descend(fooled + generator_extra, [self.generator])
        return {"discriminator_loss": judged.item(), "generator_loss": fooled.item()}
