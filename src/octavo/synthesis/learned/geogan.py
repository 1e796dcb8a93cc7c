"""GeoGAN (Mahapatra et al., 2020): as its text has it, and with a displacement for its output."""

import time
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import torch
from scipy import ndimage
from torch import Tensor
from torch.nn import functional

from octavo.core.arrays import Bytes, Floats
from octavo.core.labels import IGNORE
from octavo.core.scan import LabelledScan
from octavo.core.warp import warp_labels
from octavo.engine.adversarial import LOSSES, Duel
from octavo.engine.loop import Run, fit
from octavo.engine.optimise import descend, mixed_precision, packed
from octavo.networks.critics import ShapeNet, patch_critic
from octavo.networks.geogan import POSE, GeoGenerator, Latent
from octavo.synthesis.learned import grids
from octavo.synthesis.learned.bases import Base, deformed, made_from
from octavo.synthesis.learned.method import Method, as_tensor, jostled, mirrored
from octavo.synthesis.learned.settings import ABLATIONS
from octavo.synthesis.learned.shapes import Pairs, ShapeTask, label_pairs, shape_loss

SHAPE_SHARE = 0.3  # Of the run, for the shape network.
POSE_DIVERSITY, DIVERSITY_WEIGHT = 0.5, 20.0
FIT_WEIGHT, SMOOTHNESS, RESTRAINT = 30.0, 300.0, 6.0
KEEP, LEEWAY = 6.0, 0.35  # Of the literal reading: the posed mask's logit, and the U-Net's share.


def kl_divergence(posterior: Latent, prior: Latent) -> Tensor:
    """Between two normal distributions, summed over a level and averaged over the batch."""
    ratio = posterior.log_spread - prior.log_spread
    apart = (posterior.mean - prior.mean) * torch.exp(-prior.log_spread)
    return (0.5 * (torch.exp(2 * ratio) + apart.square() - 1) - ratio).sum() / len(ratio)


class Made(NamedTuple):
    """A batch of generated frames, and the way there."""

    pose: Tensor
    start: Tensor
    """The posed base's maps and its class: what the U-Net sees."""
    skips: list[Tensor]
    output: Tensor
    frames: Tensor


class GeoGan(Method):
    """The U-Net gives stretches, which move picture and mask alike."""

    network: GeoGenerator

    def outputs(self) -> int:
        """The U-Net's channels."""
        return len(grids.STRETCH_LIMITS)

    def build(self) -> None:
        """The generator, the mask discriminator, the classifier and the shape network."""
        settings, maps = self.settings, self.framing.maps
        finest = 2 if settings.latents == "coarse" else 0
        # A single label has no other to relate to.
        self.kept = {*ABLATIONS[settings.ablation]} - ({"shape"} if maps < 2 else set())
        self.network = GeoGenerator(maps, self.outputs(), settings.widths, finest)
        self.critic = patch_critic(2 * maps, settings.critic_widths)
        self.classifier = patch_critic(1, settings.critic_widths, outputs=2)
        self.shapes = ShapeNet(maps, settings.shape_widths, 8 * settings.shape_widths[-1])
        self.duel = Duel(
            self.adam("generator", self.network),
            self.adam("critic", self.critic),
            LOSSES["logistic"],
        )
        self.adam("classifier", self.classifier, beta1=0.9)
        self.network.add_module("shapes", self.shapes)  # Saved too, so that it can be scored.

    def prepare(self, run: Run, unlabelled: Sequence[Bytes]) -> None:
        """Train the shape network, and freeze it."""
        if "shape" in self.kept:
            spent, own = time.monotonic() - run.started, run.part("Shape network", 0, SHAPE_SHARE)
            seconds = spent + SHAPE_SHARE * (run.seconds - spent)
            fit(ShapeTask(self.shapes, self), replace(own, seconds=seconds))
        self.shapes.zero_grad()
        self.shapes.requires_grad_(False)

    def decode(self, latents: Sequence[Latent]) -> Tensor:
        """The U-Net's output over the whole frame."""
        with mixed_precision():
            raw = self.network.likelihood(latents)
        return grids.stretches(raw, self.framing.shape)

    def grid(self, output: Tensor, pose: Tensor) -> Tensor:
        """Where a sample reads its base."""
        return grids.posed(grids.integrated(output, self.anchor), pose)

    def render(self, frames: Tensor, output: Tensor, pose: Tensor) -> Tensor:
        """The generated frames."""
        return grids.resample(frames, self.grid(output, pose))

    def generate(self, frames: Tensor, ill: Tensor, source: torch.Generator | None = None) -> Made:
        """Pose the bases, and draw from the prior."""
        plane = ill.float().view(-1, 1, 1, 1).expand(-1, 1, *frames.shape[2:])
        twist, noise = (
            torch.randn(len(ill), POSE, generator=source),
            self.network.noise(plane, source),
        )
        pose = self.network.transformer(torch.cat([frames[:, 1:], plane], dim=1), twist)
        moved = grids.resample(frames[:, 1:], grids.posed(grids.identity(frames), pose.detach()))
        start = torch.cat([moved, plane], dim=1)
        with mixed_precision():
            skips = self.network.prior.encode(packed(start))
            latents = self.network.prior(skips, noise if "sampling" in self.kept else ())
        output = self.decode(latents)
        return Made(pose, start, skips, output, self.render(frames, output, pose))

    def misfit(self, frames: Tensor, made: Made, output: Tensor, target: Tensor) -> Tensor:
        """How far the posterior's output leaves a base from its target: coarse scales guide it."""
        apart = self.render(frames[:, 1:], output, made.pose.detach()) - target
        fine = functional.avg_pool2d(apart.contiguous(memory_format=torch.channels_last), 2)
        scales = (each.square().sum(1).mean() for each in (fine, functional.avg_pool2d(fine, 4)))
        return FIT_WEIGHT * torch.stack([*scales]).mean() + self.restraint(output)

    def target(self, made: Made, other: Tensor) -> Tensor:
        """What the posterior must reach: another eye, in the same pose."""
        return grids.resample(other, grids.posed(grids.identity(other), made.pose.detach()))

    def restraint(self, output: Tensor) -> Tensor:
        """Smooth stretches, and no greater than they need be."""
        return SMOOTHNESS * grids.roughness(output) + RESTRAINT * output.square().square().mean()

    def sameness(self, made: Made) -> Tensor:
        """How far the two samples of each base fall short of differing, within the retina."""
        tissue = made.start[::2, :-1].sum(1, keepdim=True)
        apart = (made.output[::2, :2] - made.output[1::2, :2]).abs() * tissue
        apart = apart.sum(dim=(0, 2, 3)) / tissue.sum().clamp(min=1)
        return functional.relu(self.settings.diversity * torch.tensor([1, 0.7]) - apart).sum()

    def pairs(self, frames: Tensor, made: Made) -> Pairs:
        """Two labels of each sample, unposed. Chosen first, so that only they are moved."""
        own = label_pairs(frames[:, 1:])
        return own._replace(maps=self.render(own.maps, made.output, 0 * made.pose.detach()))

    def terms(self, frames: Tensor, ill: Tensor, other: Tensor, made: Made) -> dict[str, Tensor]:
        """The generator's weighted losses beside the adversarial one. Ablations drop some."""
        settings, noise = self.settings, self.network.noise(frames)
        poses = (made.pose[::2] - made.pose[1::2]).abs().mean(0)
        # Every other loss is least when nothing moves, or when all samples move alike.
        spread = functional.relu(POSE_DIVERSITY - poses).mean() + made.pose.mean(0).square().mean()
        terms = {"pose": 5 * spread + self.restraint(made.output)}
        if "shape" in self.kept and self.index % settings.shape_every == 0:
            loss = shape_loss(self.shapes, self.pairs(frames, made))
            terms["shape"] = settings.shape_every * settings.shape_weight * loss
        if "class" in self.kept and self.two_classes:
            terms["class"] = settings.class_weight * self.class_loss(made.frames, ill)
        if "sampling" in self.kept:
            target = self.target(made, other)
            with mixed_precision():
                skips = self.network.posterior.encode(packed(made.start, target))
                posterior = self.network.posterior(skips, noise)
                prior = self.network.prior(made.skips, given=posterior)
            divergence = torch.stack([*map(kl_divergence, posterior, prior, strict=False)]).sum()
            terms["sampling"] = (
                self.misfit(frames, made, self.decode(posterior), target)
                + settings.kl_weight * divergence
                + DIVERSITY_WEIGHT * self.sameness(made)
            )
        return terms

    @property
    def two_classes(self) -> bool:
        """With one class, the classifier has nothing to tell apart."""
        return bool(self.classes.any() and not self.classes.all())

    def class_loss(self, frames: Tensor, ill: Tensor) -> Tensor:
        """Equation 3."""
        with mixed_precision():
            logits = self.classifier(frames[:, :1])
        return functional.cross_entropy(logits.float().flatten(2).logsumexp(2), ill.long())

    def update(self) -> Mapping[str, float]:
        """The classifier, then the discriminator and the generator. Each base is taken twice."""
        bases = self.draw(self.settings.batch // 2)
        frames = as_tensor(mirrored(self.frames[bases])).repeat_interleave(2, dim=0)
        bases = bases.repeat_interleave(2)
        ill, other = self.classes[bases], as_tensor(mirrored(self.frames[self.others(bases)]))
        real = jostled(other)
        if "class" in self.kept and self.two_classes:
            descend(self.class_loss(real, ill), [self.optimisers["classifier"]])
        made = self.generate(frames, ill)
        terms = self.terms(frames, ill, other[:, 1:], made)
        losses = self.duel.update(
            lambda pairs: self.critic(pairs).float(),
            packed(made.start[:, :-1], real[:, 1:]),
            packed(made.start[:, :-1], made.frames[:, 1:]),
            generator_extra=torch.stack([*terms.values()]).sum(),
        )
        return losses | {f"{name}_loss": term.item() for name, term in terms.items()}

    def draft(self, base: Base, source: torch.Generator) -> Made:
        """One base's generated frame."""
        ill = torch.tensor([base.scan.is_diseased(self.scheme)])
        return self.generate(self.frame_of(base), ill, source)

    def reading(self, base: Base, made: Made) -> tuple[Floats, Floats]:
        """The rows and columns of the base that each pixel of its sample comes from."""
        return self.framing.source(base, self.grid(made.output, made.pose)[0].numpy())

    def sample(self, base: Base, source: torch.Generator) -> LabelledScan:
        """The mask is exact: it moves with the picture."""
        return deformed(base, *self.reading(base, self.draft(base, source)))


class LiteralGeoGan(GeoGan):
    """The picture is only posed, and the U-Net changes its mask.

    It adds to the posed mask's logits: drawn from the latents alone, masks lose their cysts.
    """

    def outputs(self) -> int:
        """For the background and each label."""
        return self.framing.maps + 1

    def decode(self, latents: Sequence[Latent]) -> Tensor:
        """Changes of the logits, too small to relabel what lies deep within a label."""
        with mixed_precision():
            raw = self.network.likelihood(latents)
        return functional.interpolate(raw.tanh(), self.framing.shape, mode="bilinear")

    def grid(self, output: Tensor, pose: Tensor) -> Tensor:
        """The pose alone."""
        return grids.posed(grids.identity(output), pose)

    def logits(self, maps: Tensor, output: Tensor) -> Tensor:
        """Of the background and each label, from the posed mask's maps."""
        return KEEP * (_with_background(maps) + LEEWAY * output)

    def render(self, frames: Tensor, output: Tensor, pose: Tensor) -> Tensor:
        """The posed picture with the changed mask."""
        moved = grids.resample(frames, self.grid(output, pose))
        return torch.cat([moved[:, :1], self.logits(moved[:, 1:], output).softmax(1)[:, 1:]], dim=1)

    def target(self, made: Made, other: Tensor) -> Tensor:
        """The posed base's own mask."""
        return made.start[:, :-1]

    def misfit(self, frames: Tensor, made: Made, output: Tensor, target: Tensor) -> Tensor:
        """The negative log-likelihood of the evidence lower bound."""
        loss = functional.cross_entropy(self.logits(target, output), _with_background(target))
        return FIT_WEIGHT * loss

    def pairs(self, frames: Tensor, made: Made) -> Pairs:
        """Every label has a part in the others' change."""
        return label_pairs(self.render(frames, made.output, 0 * made.pose.detach())[:, 1:])

    def restraint(self, output: Tensor) -> Tensor:
        """No label may grow or shrink everywhere."""
        return RESTRAINT * output.mean(dim=(0, 2, 3)).square().sum()

    def sameness(self, made: Made) -> Tensor:
        """How far the two samples of each base fall short of differing."""
        apart = (made.output[::2] - made.output[1::2]).abs().mean()
        return functional.relu(self.settings.diversity - apart)

    def sample(self, base: Base, source: torch.Generator) -> LabelledScan:
        """The mask no longer fits the picture exactly."""
        made = self.draft(base, source)
        reading, cells = self.reading(base, made), self.framing.cells(base, base.retina.centre)
        moved, anatomy = deformed(base, *reading), warp_labels(base.anatomy, *reading)
        logits = [
            ndimage.uniform_filter((anatomy == label).astype(np.float32), 5)
            + LEEWAY * self.framing.enlarge(change, cells)
            for label, change in enumerate(made.output[0].numpy())
        ]
        mask = self.own_labels(np.argmax(logits, axis=0).astype(np.uint8))
        return made_from(base, moved.image, np.where(moved.mask == IGNORE, IGNORE, mask))


def _with_background(maps: Tensor) -> Tensor:
    return torch.cat([(1 - maps.sum(1, keepdim=True)).clamp(min=0), maps], dim=1)
