"""What the labels of a data set mean, and how its masks store them."""

from collections.abc import Sequence
from dataclasses import asdict, dataclass, replace
from itertools import pairwise
from typing import Any, Literal

import numpy as np

from octavo.core.arrays import Array
from octavo.core.palette import layer_colour

type Value = tuple[int, ...]
"""A stored mask value: one grey or palette index, or the channels of a colour."""

IGNORE = 255  # In a mask of indices: nobody has labelled this pixel.

Mode = Literal["L", "I;16", "P", "RGB", "RGBA"]


def plain(value: Value) -> int | list[int]:
    """A stored value as files and messages show it."""
    return value[0] if len(value) == 1 else list(value)


@dataclass(frozen=True)
class Label:
    """One class of a mask."""

    name: str
    value: Value
    colour: Value | None = None
    """The palette entry, in palette masks."""
    interrupts: bool = False
    """Whether this region takes the layers' place, as the disc does and fluid doesn't."""
    within: tuple[int, ...] = ()
    """The indices of the first and last layer that this region can lie in, where that is known."""

    def answers_to(self, word: str) -> bool:
        """Whether a user's word is this label's name or stored value, such as 255:0:0."""
        spellings = {self.name, ":".join(map(str, self.value)), ":".join(map(str, self.value[:3]))}
        return word.strip().casefold() in {spelling.casefold() for spelling in spellings}


@dataclass(frozen=True)
class LabelScheme:
    """Labels in index order: the background, the layers from the top, then the regions.

    Masks in memory hold these indices. A layer with the background's value is a spacer: tissue
    that the labeller left out between two layers.
    """

    background: Label
    layers: tuple[Label, ...] = ()
    regions: tuple[Label, ...] = ()
    mode: Mode = "L"
    boundary_names: tuple[str, ...] = ()
    parent: LabelScheme | None = None
    """The data set's scheme, where this one keeps only some of its boundaries or labels."""

    @property
    def labels(self) -> tuple[Label, ...]:
        """Every label, by index."""
        return (self.background, *self.layers, *self.regions)

    @property
    def drawn(self) -> dict[int, Label]:
        """The labels that differ from the background in a stored mask, by index."""
        return {i: x for i, x in enumerate(self.labels) if x.value != self.background.value}

    @property
    def boundaries(self) -> tuple[str, ...]:
        """The boundaries' names, top to bottom."""
        if self.boundary_names or not self.layers:
            return self.boundary_names
        names = [layer.name for layer in self.layers]
        return (f"{names[0]}_top", *map("_".join, pairwise(names)), f"{names[-1]}_bottom")

    @property
    def interrupting(self) -> Array:
        """For each of 256 indices, whether it hides the layers, as the disc and IGNORE do."""
        hiding = [label.interrupts for label in self.labels]
        return np.array(hiding + [True] * (256 - len(hiding)))

    @property
    def lesions(self) -> Array:
        """For each of 256 indices, whether it is a region other than the disc."""
        return (np.arange(256) > len(self.layers)) & ~self.interrupting

    @property
    def has_lesions(self) -> bool:
        """Whether any region is other than the disc."""
        return bool(self.lesions.any())

    def of_boundaries(self, places: Sequence[int]) -> LabelScheme:
        """The scheme of a model that finds these boundaries and no regions."""
        if len(places) == len(self.boundaries):
            return replace(self, regions=(), parent=self) if self.regions else self
        layers = []
        for index, (top, bottom) in enumerate(pairwise(places), 1):
            name = "..".join(dict.fromkeys(self.layers[i].name for i in (top, bottom - 1)))
            layers.append(Label(name, (index,), layer_colour(index - 1)))
        names = tuple(self.boundaries[place] for place in places)
        background = Label(self.background.name, (0,), (0, 0, 0))
        return LabelScheme(background, tuple(layers), (), "P", names, parent=self)

    def stored_values(self) -> dict[str, int | list[int]]:
        """Each label's name and stored value, as in labels.json."""
        return {x.name: plain(x.value) for x in (self.background, *self.drawn.values())}

    def to_json(self) -> dict[str, Any]:
        """The scheme as JSON values."""
        return asdict(self)

    @classmethod
    def from_json(cls, data: dict[str, Any]) -> LabelScheme:
        """The inverse of `to_json`."""

        def label(entry: dict[str, Any]) -> Label:
            colour = tuple(entry["colour"]) if entry["colour"] else None
            value, within = tuple(entry["value"]), tuple(entry["within"])
            return Label(entry["name"], value, colour, entry["interrupts"], within)

        return cls(
            label(data["background"]),
            tuple(map(label, data["layers"])),
            tuple(map(label, data["regions"])),
            data["mode"],
            tuple(data["boundary_names"]),
            cls.from_json(data["parent"]) if data["parent"] else None,
        )
