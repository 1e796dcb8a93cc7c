"""Training a patch classifier on real patches, synthetic ones, or both."""

import copy
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Protocol

import numpy as np
import torch
from torch import nn
from torch.nn import functional

from octavo.core.arrays import Array, Bytes, Floats
from octavo.core.patches import PatchSet
from octavo.engine.checkpoint import Part
from octavo.engine.loop import seeded
from octavo.engine.optimise import descend, mixed_precision, schedule
from octavo.engine.processes import own
from octavo.networks import classifiers
from octavo.recipes.settings import ClassifierSettings
from octavo.synthesis.patches.generator import PatchGenerator

type Batch = tuple[Bytes, Array]
POOL, REUSE = 16_000, 2


class Source(Protocol):
    """Where training patches come from."""

    def __call__(self, step: int, count: int, rng: np.random.Generator) -> Batch:
        """A batch that depends only on the arguments."""


def from_patches(patches: PatchSet, mirror: bool) -> Source:
    """Random patches of a set."""
    return lambda step, count, rng: patches.draw(count, rng, mirror)


@dataclass(eq=False)
class Generated:
    """A synthetic set as large as the real one, made a part at a time so that memory stays flat."""

    generator: PatchGenerator
    size: int
    seed: int
    _part: tuple[int, Batch] | None = None

    def __call__(self, step: int, count: int, rng: np.random.Generator) -> Batch:
        """Random patches of the current part."""
        length = min(POOL, self.size)
        number = step * count // (length * REUSE) % max(round(self.size / length), 1)
        if self._part is None or self._part[0] != number:
            self._part = number, self.generator.take(np.arange(length) + number * length, self.seed)
        chosen = rng.integers(length, size=count)
        return self._part[1][0][chosen], self._part[1][1][chosen]


def build_classifier(
    recipe: str, classes: int, settings: ClassifierSettings, seed: int
) -> classifiers.Classifier:
    """An untrained network for one of the patch recipes."""
    with seeded(seed):
        if recipe == "patch-cifar":
            network = classifiers.cifar(classes)
        else:
            dropout = settings.dropout * recipe.endswith("dropout")
            network = classifiers.residual(classes, settings.widths, dropout)
    network.to(memory_format=torch.channels_last)
    return network


@torch.no_grad()
def in_batches(network: Callable[[torch.Tensor], torch.Tensor], patches: Bytes) -> Floats:
    """A network's outputs for any number of patches."""
    with mixed_precision():
        outputs = [network(batch).float() for batch in torch.split(torch.as_tensor(patches), 256)]
    return torch.cat(outputs).numpy(force=True)


def score(network: nn.Module, patches: Bytes, classes: Array) -> tuple[dict[str, float], Array]:
    """Accuracy and loss, and the class given to each patch."""
    logits = in_batches(network.eval(), patches)
    loss = functional.cross_entropy(torch.from_numpy(logits), torch.from_numpy(classes)).item()
    given = logits.argmax(axis=1)
    return {"accuracy": float((given == classes).mean()), "patch_loss": loss}, given


class ClassifierTask:
    """Trains a patch classifier; see `engine.loop.Task`.

    `sources` gives, for each share of the run, those that fill a batch in equal parts, and
    `validation` the patches to score, or None once training has seen their scans.
    """

    def __init__(
        self,
        network: nn.Module,
        sources: Callable[[float], list[Source]],
        validation: Callable[[float], Batch | None],
        settings: ClassifierSettings,
        seed: int,
    ) -> None:
        self.network, self.sources, self.validation = network, sources, validation
        self.settings, self.seed = settings, seed
        self.adam = torch.optim.Adam(network.parameters(), settings.lr, fused=True)
        self.best = copy.deepcopy(network)
        """The weights of the best validation accuracy, or the latest without validation."""
        self.record = nn.ParameterDict({"accuracy": torch.zeros(())}).requires_grad_(False)

    @property
    def parts(self) -> Mapping[str, Part]:
        """The network, its optimiser, and its best state so far."""
        return {
            "network": self.network,
            "adam": self.adam,
            "best": self.best,
            "record": self.record,
        }

    def step(self, index: int, share: float) -> Mapping[str, float]:
        """One update."""
        rng, sources = np.random.default_rng([own(self.seed), index]), self.sources(share)
        batches = [
            draw(index, max(self.settings.batch // len(sources), 1), rng) for draw in sources
        ]
        patches, classes = (
            torch.as_tensor(np.concatenate(part)) for part in zip(*batches, strict=True)
        )
        with mixed_precision():
            loss = functional.cross_entropy(self.network.train()(patches), classes)
        if self.settings.decay:
            schedule([self.adam], index, share)
        descend(loss, [self.adam])
        return {"loss": loss.item()}

    def review(self, share: float) -> Mapping[str, float]:
        """Score the validation patches, and keep the best weights."""
        batch = self.validation(share)
        scores = score(self.network, *batch)[0] if batch else {}
        if not scores or scores["accuracy"] >= self.record["accuracy"]:
            self.record["accuracy"].fill_(scores.get("accuracy", 0))
            self.best.load_state_dict(self.network.state_dict())
        return scores
