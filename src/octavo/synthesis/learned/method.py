"""What the generators of whole scans share: bases, batches and their part in the loop."""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from functools import cached_property

import numpy as np
import torch
from torch import Tensor, nn

from octavo.core.arrays import Bytes
from octavo.core.labels import LabelScheme
from octavo.core.scan import LabelledScan
from octavo.core.work import in_threads
from octavo.engine.checkpoint import Part
from octavo.engine.loop import Run
from octavo.engine.optimise import schedule
from octavo.synthesis.learned import grids
from octavo.synthesis.learned.bases import BACKGROUND, TISSUE, Base, Framing
from octavo.synthesis.learned.settings import GeneratorSettings


def as_tensor(frames: Bytes | Tensor) -> Tensor:
    """Stored frames (N, 1 + maps, rows, columns) as standard greys and shares."""
    values = torch.as_tensor(frames).to(torch.float32, copy=True)
    values[:, 0].sub_(BACKGROUND).div_(TISSUE)
    values[:, 1:].div_(255)
    return values


def mirrored(batch: Tensor) -> Tensor:
    """Half of a batch, at random, as the other eye would look."""
    return torch.where(torch.rand(len(batch), 1, 1, 1) < 0.5, batch, batch.flip(3))


def jostled(frames: Tensor) -> Tensor:
    """Frames in random poses, so that a critic can't tell real ones by where they lie."""
    pose = torch.tanh(0.6 * torch.randn(len(frames), len(grids.POSE_LIMITS)))
    return grids.resample(frames, grids.posed(grids.identity(frames), pose))


class Method(ABC):
    """A task for `engine.loop.fit`. Sampling needs only `network`, and is safe in threads."""

    network: nn.Module
    index = 0
    """Of the step under way."""

    def __init__(
        self,
        bases: Sequence[Base],
        scheme: LabelScheme,
        framing: Framing,
        settings: GeneratorSettings,
    ) -> None:
        trusted = [base for base in bases if base.trusted]
        self.bases = trusted if len(trusted) > max(len(bases) // 2, 1) else list(bases)
        self.scheme, self.framing, self.settings = scheme, framing, settings
        self.supplied = framing.maps + 1 - len(scheme.labels)
        self.anchor = round(-framing.top / framing.height * framing.shape[0])
        self.helpers: dict[str, nn.Module] = {}
        self.optimisers: dict[str, torch.optim.Optimizer] = {}
        self.build()

    @abstractmethod
    def build(self) -> None:
        """Make `network`, and any `helpers` and `optimisers`."""

    @abstractmethod
    def update(self) -> Mapping[str, float]:
        """One update, with PyTorch's random numbers. Gives its losses."""

    @abstractmethod
    def sample(self, base: Base, source: torch.Generator) -> LabelledScan:
        """A new scan at the base's own size."""

    def prepare(self, run: Run, unlabelled: Sequence[Bytes]) -> None:  # noqa: B027
        """Whatever comes before the main training, within its run."""

    def adam(self, name: str, module: nn.Module, beta1: float = 0.5) -> torch.optim.Optimizer:
        """A module's optimiser, which checkpoints then hold."""
        self.helpers[name] = module
        self.optimisers[name] = torch.optim.Adam(
            module.parameters(), self.settings.lr, (beta1, 0.99), fused=True
        )
        return self.optimisers[name]

    @property
    def parts(self) -> Mapping[str, Part]:
        """Every network and optimiser."""
        return self.helpers | {f"{name}-adam": each for name, each in self.optimisers.items()}

    def step(self, index: int, share: float) -> Mapping[str, float]:
        """See `engine.loop.Task`."""
        self.index = index
        self.network.train()
        schedule(self.optimisers.values(), index, share)
        return self.update()

    def review(self, share: float) -> Mapping[str, float]:
        """Nothing is scored on the way: the samples' health is checked at the end."""
        return {}

    @cached_property
    def frames(self) -> Tensor:
        """Of every base that is learned from, as stored."""
        return torch.as_tensor(np.stack(list(in_threads(self.framing.frame, self.bases))))

    @cached_property
    def classes(self) -> Tensor:
        """Whether each of them is diseased."""
        return torch.tensor([base.scan.is_diseased(self.scheme) for base in self.bases])

    def draw(self, count: int) -> Tensor:
        """Bases at random, with each class as likely as the other."""
        return torch.multinomial(
            1 / self.classes.long().bincount()[self.classes.long()], count, True
        )

    def others(self, bases: Tensor) -> Tensor:
        """For each base, another of its class; itself only where it is the one."""
        chances = (self.classes[bases, None] == self.classes).float()
        chances[torch.arange(len(bases)), bases] = 1e-6
        return torch.multinomial(chances, 1)[:, 0]

    def frame_of(self, base: Base) -> Tensor:
        """Any base's frame, as a batch of one."""
        return as_tensor(self.framing.frame(base)[None])

    def own_labels(self, anatomy: Bytes) -> Bytes:
        """An anatomy without the layers that the built-in model supplied."""
        return np.asarray(np.maximum(anatomy, self.supplied) - np.uint8(self.supplied))
