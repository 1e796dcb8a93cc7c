"""An eye along one scan line.

Everything is a function of place on the fundus, in micrometres from the fovea, and no random
draw depends on the line. So one seed gives the same eye along any line, and volumes are coherent.
"""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, field

import numpy as np

from octavo.core.arrays import Array, Floats
from octavo.simulate.scheme import BANDS

type Point = tuple[float, float]
type Field = Callable[[Array, Array], Floats]
TERMS = 6


def between(rng: np.random.Generator, low: float, high: float) -> float:
    """A size between two, with every ratio as likely as another."""
    return float(low * (high / low) ** rng.random())


def step(values: Array, start: float, end: float) -> Floats:
    """0 at `start`, and smoothly up to 1 at `end`, which may be the smaller."""
    share = ((values - start) / (end - start)).clip(0, 1)
    return np.asarray(share * share * (3 - 2 * share))


def random_field(rng: np.random.Generator, wavelength: float) -> Field:
    """A smooth random surface of unit variance."""
    size, angle, phase = rng.random((3, TERMS, 1), np.float32)
    number = (0.3 + 1.2 * size) * (2 * np.pi / wavelength)
    kx, ky = number * np.cos(np.pi * angle), number * np.sin(np.pi * angle)
    return lambda x, y: np.cos(kx * x + ky * y + 2 * np.pi * phase).sum(0) * (2 / TERMS) ** 0.5


@dataclass(eq=False)
class Section:
    """Arrays hold a value per column. Lengths are micrometres."""

    x: Floats
    y: Floats
    focus: Point
    """Where the scan is aimed, and so where disease is put."""
    rng: np.random.Generator
    thickness: dict[str, Floats] = field(default_factory=dict)
    level: dict[str, Floats] = field(default_factory=dict)
    pockets: list[Floats] = field(default_factory=list)
    """Cysts; see `tissue.POCKET`."""
    vessels: list[tuple[Floats, Floats]] = field(default_factory=list)
    """The half height of blood vessels, and the depth of their shadow."""
    membranes: list[tuple[Floats, Floats]] = field(default_factory=list)
    """Sheets in the vitreous: their height above the ILM, and their level."""

    def __post_init__(self) -> None:
        def zeros() -> Floats:
            return np.zeros_like(self.x)

        self.thickness = {name: zeros() for name in BANDS}
        self.level = {name: zeros() + band.level for name, band in BANDS.items()}
        self.floor = zeros()
        """The depth of Bruch's membrane, but for an offset."""
        self.cup = zeros()
        """How far the surface is hollowed out."""
        self.disc = zeros()
        """From 0 outside the opening of Bruch's membrane to 1 within it."""
        self.window = zeros()
        """The gain in level under Bruch's membrane, where more light gets through."""
        self.sclera = zeros()
        """The gain in level of the sclera."""
        self.wall = zeros()
        """Its thickness. Orbital fat lies behind it."""
        self.opacity = zeros()
        """From 0 to 1: the share of the signal that is lost on the way through the retina."""
        self.disorder = zeros()
        """From 0 to 1: how far disease has blurred and mottled the layers."""
        self.foci = zeros()
        """The density of bright foci."""

    def noise(self, wavelength: float) -> Floats:
        """A new random field along the line."""
        return random_field(self.rng, wavelength)(self.x, self.y)

    def distance(self, point: Point) -> Floats:
        """From each column to a point."""
        return np.asarray(np.hypot(self.x - point[0], self.y - point[1]))

    def site(self, spread: float) -> Point:
        """A point near the focus, and close enough to a horizontal scan to show in it."""
        return self.rng.normal(self.focus[0], spread), self.rng.normal(self.focus[1], 30)

    def scale(self, names: Iterable[str], factor: Floats | float) -> None:
        """Thicken or thin some bands."""
        for name in names:
            self.thickness[name] *= factor

    def blend(self, names: Iterable[str], level: Floats | float, share: Floats | float) -> None:
        """Move some bands' level towards another."""
        for name in names:
            self.level[name] += share * (level - self.level[name])
