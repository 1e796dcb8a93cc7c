"""Training a patch GAN."""

import logging
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace

import numpy as np
import torch
from torch import Tensor, nn

from octavo.core.patches import PatchSet
from octavo.engine.adversarial import LOSSES, Duel, path_length_penalty
from octavo.engine.checkpoint import Part
from octavo.engine.loop import REVIEWS, seeded
from octavo.engine.optimise import mixed_precision, schedule
from octavo.engine.processes import own
from octavo.networks.dcgan import strided_trunk
from octavo.networks.discriminator import Discriminator, input_channels
from octavo.networks.stylegan2 import StyleGenerator
from octavo.networks.trunk import Trunk, standardise
from octavo.synthesis.patches.generator import PatchGenerator, build_generator, flatten
from octavo.synthesis.patches.settings import CAPACITIES, GanSettings

log = logging.getLogger(__name__)

SNAPSHOTS_FROM = 0.8


def as_dcgan(settings: GanSettings) -> GanSettings:
    """What makes the baseline a DCGAN. Capacity, batch and snapshots stay as StyleGAN2's."""
    return replace(
        settings,
        generator_conditioning="multiply",
        discriminator_conditioning="multiply",
        minibatch="discrimination",
        loss="logistic",
        lr=settings.lr / 2.5,
        beta1=0.5,
        penalty=0.0,
        path_length=0.0,
    )


class Memory(nn.Module):
    """What a run keeps beside its networks, as buffers so that checkpoints hold it."""

    def __init__(self, snapshots: int, size: int) -> None:
        super().__init__()
        self.snapshots = nn.Buffer(torch.zeros(snapshots, size, dtype=torch.float16))
        self.milestones = nn.Buffer(torch.zeros(REVIEWS, size, dtype=torch.float16))
        self.taken = nn.Buffer(torch.zeros(2, dtype=torch.int64))
        self.path_length = nn.Buffer(torch.zeros(()))

    def keep(self, which: int, due: int, network: nn.Module) -> None:
        """Fill the snapshots (0) or the milestones (1) up to number `due`."""
        if due > self.taken[which]:
            (self.snapshots, self.milestones)[which][self.taken[which] : due] = flatten(network)
            self.taken[which] = due


class GanTask:
    """Trains StyleGAN2 or the DCGAN; see `engine.loop.Task`."""

    def __init__(
        self,
        method: str,
        patches: PatchSet,
        names: Sequence[str],
        settings: GanSettings,
        seed: int,
        trunk_widths: Sequence[int] = (),
    ) -> None:
        if method == "dcgan":
            log.info(
                "The DCGAN has its own conditioning, minibatch layer and loss, and no penalties."
            )
            settings = as_dcgan(settings)
        self.method, self.patches, self.names = method, patches, tuple(names)
        self.settings, self.seed = settings, seed
        self.present = np.unique(patches.classes).tolist()
        self.watch: Callable[[PatchGenerator, float], None] = lambda generator, share: None
        """Shown the generator at each review."""

        widths = trunk_widths or CAPACITIES[settings.capacity]
        conditioning = settings.discriminator_conditioning
        with seeded(seed):
            self.generator = build_generator(method, len(names), settings)
            kind = strided_trunk if method == "dcgan" else Trunk
            trunk = kind(input_channels(conditioning, len(names)), widths)
            self.discriminator = Discriminator(
                trunk, 16 * widths[-1], len(names), conditioning, settings.minibatch
            )
        self.memory = Memory(settings.snapshots, len(flatten(self.generator)))

        def adam(network: nn.Module) -> torch.optim.Adam:
            network.to(memory_format=torch.channels_last)
            rates: dict[float, list[Tensor]] = {}
            for name, weight in network.named_parameters():
                rate = settings.mapping_lr if name.startswith("mapping.") else settings.lr
                rates.setdefault(rate, []).append(weight)
            groups = [{"params": weights, "lr": rate} for rate, weights in rates.items()]
            return torch.optim.Adam(groups, betas=(settings.beta1, settings.beta2), fused=True)

        self.duel = Duel(adam(self.generator), adam(self.discriminator), LOSSES[settings.loss])

    @property
    def parts(self) -> Mapping[str, Part]:
        """Both networks, their optimisers, and the snapshots."""
        return {
            "generator": self.generator,
            "discriminator": self.discriminator,
            "generator_adam": self.duel.generator,
            "discriminator_adam": self.duel.discriminator,
            "memory": self.memory,
        }

    def step(self, index: int, share: float) -> Mapping[str, float]:
        """One update of each network."""
        settings, rng = self.settings, np.random.default_rng([own(self.seed), index])
        greys, classes = map(
            torch.as_tensor, self.patches.draw(settings.batch, rng, settings.mirror)
        )
        if settings.decay:  # Not to nothing, or the snapshots would all be alike.
            schedule([self.duel.generator, self.duel.discriminator], index, 0.9 * share)
        extra: Tensor | float = 0.0
        with mixed_precision():
            fake, _ = self._generate(classes, mix=rng.random() < settings.mixing)
            if settings.path_length and index % settings.path_length_every == 0:
                penalty = path_length_penalty(
                    *self._generate(classes[::2], mix=False), self.memory.path_length
                )
                extra = settings.path_length * penalty
        weight = settings.penalty * (index % settings.penalty_every == 0)
        losses = self.duel.update(
            lambda x: self.discriminator(x, classes), standardise(greys), fake, weight, extra
        )
        due = int((share - SNAPSHOTS_FROM) / (1 - SNAPSHOTS_FROM) * settings.snapshots + 1e-6)
        self.memory.keep(0, min(due, settings.snapshots - 1), self.generator)
        return losses

    def _generate(self, classes: Tensor, mix: bool) -> tuple[Tensor, Tensor]:
        z, other = torch.randn(2, len(classes), self.settings.latent)
        noise = torch.randn(len(classes), self.generator.noise_size)
        if not isinstance(self.generator, StyleGenerator):
            return self.generator(z, classes, noise), z
        styles = self.generator.styles(z, classes)
        if mix:
            cut = int(torch.randint(1, styles.shape[1], ()))
            styles = torch.cat([styles[:, :cut], self.generator.styles(other, classes)[:, cut:]], 1)
        return self.generator.synthesise(styles, noise).float(), styles

    def review(self, share: float) -> Mapping[str, float]:
        """Keep the generator for curves over training, and show it."""
        self.memory.keep(1, int(share * REVIEWS), self.generator)
        self.watch(self.current(), share)
        return {}

    def current(self) -> PatchGenerator:
        """The generator as it stands."""
        return self._sampler(flatten(self.generator)[None])

    def finish(self) -> PatchGenerator:
        """The snapshots, the last of them taken now."""
        self.memory.keep(0, self.settings.snapshots, self.generator)
        return self._sampler(self.memory.snapshots)

    def _sampler(self, snapshots: Tensor) -> PatchGenerator:
        return PatchGenerator(
            self.method, self.settings, self.names, self.present, snapshots, self.memory.milestones
        )
