"""A fitted patch GAN: sampling, saving and loading."""

import copy
from collections.abc import Sequence
from dataclasses import asdict, dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import safetensors.torch
import torch
from torch import Tensor, nn

from octavo.core.arrays import Array, Bytes
from octavo.core.errors import OctavoError
from octavo.core.patches import SIZE
from octavo.engine.checkpoint import to_bytes
from octavo.engine.loop import seeded
from octavo.engine.optimise import mixed_precision
from octavo.io.files import PathLike
from octavo.io.generators import read_generator, write_generator
from octavo.networks.dcgan import DcGenerator
from octavo.networks.stylegan2 import Mapping, StyleGenerator
from octavo.networks.trunk import to_greys
from octavo.synthesis.patches.settings import CAPACITIES, GanSettings

BATCH = 128


def build_generator(
    method: str, classes: int, settings: GanSettings
) -> StyleGenerator | DcGenerator:
    """An untrained generator."""
    widths = CAPACITIES[settings.capacity][::-1]
    if method == "dcgan":
        return DcGenerator(settings.latent, classes, widths)
    conditioning = settings.generator_conditioning
    mapping = Mapping(settings.latent, settings.mapping_layers, classes, conditioning)
    return StyleGenerator(mapping, settings.latent, widths)


def _state(network: nn.Module) -> list[Tensor]:
    return [tensor for tensor in network.state_dict().values() if tensor.is_floating_point()]


def flatten(network: nn.Module) -> Tensor:
    """A network's state as one half-precision vector."""
    return torch.cat([tensor.flatten() for tensor in _state(network)]).half()


@dataclass(frozen=True, eq=False)
class PatchGenerator:
    """Makes classed 32 x 32 patches, in equal numbers from each snapshot and class."""

    method: str
    settings: GanSettings = field(repr=False)
    class_names: Sequence[str]
    classes: Sequence[int] = field(repr=False)
    """Those that had real patches. No other is ever sampled."""
    snapshots: Tensor = field(repr=False)
    milestones: Tensor = field(repr=False)
    """The generator after each tenth of its training."""
    record: dict[str, Any] = field(default_factory=dict, repr=False)
    """What it was fitted on, its learning curve and its health."""

    @cached_property
    def _network(self) -> StyleGenerator | DcGenerator:
        with seeded(0):
            return build_generator(self.method, len(self.class_names), self.settings).eval()

    def sample(self, n: int, seed: int = 0) -> tuple[Bytes, Array]:
        """Patches (n, 32, 32) of uint8 greys, and their classes."""
        return self.take(np.arange(n), seed)

    @torch.no_grad()
    def take(self, indices: Array, seed: int) -> tuple[Bytes, Array]:
        """These items of the endless sequence of samples that `seed` stands for."""
        turn, place = np.divmod(indices, len(self.classes))
        classes = np.array(self.classes, np.int64)[place]
        snapshot = turn % len(self.snapshots)
        patches = np.empty((len(indices), SIZE, SIZE), np.uint8)
        # A copy, so that threads can share a generator.
        network = copy.deepcopy(self._network).to(torch.get_default_device())
        state, sizes = _state(network), [self.settings.latent, network.noise_size]
        for number in np.unique(snapshot):
            stored = torch.split(self.snapshots[number], [tensor.numel() for tensor in state])
            for tensor, values in zip(state, stored, strict=True):
                tensor.copy_(values.view(tensor.shape))
            own = np.flatnonzero(snapshot == number)
            for batch in np.array_split(own, -(-len(own) // BATCH)):
                rngs = (np.random.default_rng([seed, index]) for index in indices[batch])
                draws = np.stack([rng.standard_normal(sum(sizes), np.float32) for rng in rngs])
                z, noise = torch.split(torch.as_tensor(draws), sizes, dim=1)
                with mixed_precision():
                    made = network(z, torch.as_tensor(classes[batch]), noise)
                if not made.isfinite().all():
                    raise OctavoError("the GAN diverged: its output isn't finite; lower gan.lr")
                patches[batch] = to_greys(made).numpy(force=True)
        return patches, classes

    def dataset(self, n: int, seed: int = 0) -> PatchDataset:
        """`n` samples as a PyTorch data set."""
        return PatchDataset(self, n, seed)

    def at_milestone(self, index: int) -> PatchGenerator:
        """The single generator that stood after `index` + 1 tenths of the training."""
        return replace(self, snapshots=self.milestones[index : index + 1])

    def save(self, folder: PathLike) -> None:
        """Write into a new or empty folder."""
        config = {
            "method": self.method,
            "settings": asdict(self.settings),
            "class_names": self.class_names,
            "classes": self.classes,
            "record": self.record,
        }
        weights = to_bytes({"snapshots": self.snapshots, "milestones": self.milestones})
        write_generator(Path(folder), config, weights)

    @classmethod
    def load(cls, folder: PathLike) -> PatchGenerator:
        """Open a saved generator, or the one that `octavo synthesise` left in its output."""
        config, content = read_generator(Path(folder))
        if "snapshots" not in config.get("settings", ()):
            raise OctavoError(f"{folder}: this generator makes whole scans; give one of patches")
        try:
            config["settings"] = GanSettings(**config["settings"])
            config.update(safetensors.torch.load(content))
            return cls(**config)
        except (KeyError, TypeError, safetensors.SafetensorError) as error:
            raise OctavoError(f"{folder}: damaged ({error}); copy the generator again") from error


@dataclass(frozen=True, eq=False)
class PatchDataset(torch.utils.data.Dataset[tuple[Tensor, int]]):
    """Patches (1, 32, 32) from 0 to 1, with their classes.

    An item depends only on the seed and its index, so workers never repeat each other.
    """

    generator: PatchGenerator
    length: int
    seed: int

    def __len__(self) -> int:
        return self.length

    def __getitem__(self, index: int) -> tuple[Tensor, int]:
        return self.__getitems__([index])[0]

    def __getitems__(self, indices: Sequence[int]) -> list[tuple[Tensor, int]]:
        places = np.array([range(self.length)[index] for index in indices])
        patches, classes = self.generator.take(places, self.seed)
        return list(zip(torch.from_numpy(patches)[:, None] / 255, classes.tolist(), strict=True))
