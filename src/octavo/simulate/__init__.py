"""Labelled scans, drawn from a model of anatomy, disease, optics and export."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Literal

import numpy as np

from octavo.core import boundaries
from octavo.core.arrays import Bytes, Floats
from octavo.core.errors import OctavoError
from octavo.core.scan import LabelledScan, Spacing
from octavo.core.settings import check
from octavo.core.warp import warp, warp_labels
from octavo.simulate import optics, tissue
from octavo.simulate.anatomy import DISC, grow_eye
from octavo.simulate.export import export
from octavo.simulate.pathology import DISEASES
from octavo.simulate.scheme import CLEAR, SCHEME
from octavo.simulate.section import Point, Section

__all__ = [
    "DISEASES",
    "LIMITS",
    "SCHEME",
    "Protocol",
    "draw_diseases",
    "known_diseases",
    "simulate_eye",
]

CIRCLE_UM = 3500  # The diameter of a circle scan.
RADIAL = 0.65  # The share of single lines through the disc that run at any angle.
LIMITS = {
    "rows": (64, 2048),
    "columns": (64, 4096),
    "bscans": (1, 1024),
    "axial_um": (1, 12),
    "lateral_um": (2, 60),
}


@dataclass(frozen=True)
class Protocol:
    """How an eye is scanned."""

    pattern: Literal["macula", "disc", "circle"] = "macula"
    scanner: Literal["any", "averaged", "speckled", "single", "swept"] = "any"
    rows: int = 448
    columns: int = 512
    axial_um: float = 3.9
    lateral_um: float = 11.7
    """Of a line. A circle's follows from its diameter."""
    bscans: int = 1
    slice_um: float = 120.0

    def __post_init__(self) -> None:
        check(self)
        for name, (low, high) in LIMITS.items():
            if not low <= getattr(self, name) <= high:
                raise OctavoError(f"{name} can't be {getattr(self, name)}; give {low} to {high}")
        if self.pattern == "circle" and self.bscans > 1:
            raise OctavoError("a circle is a single B-scan; scan the macula or the disc instead")

    @property
    def spacing(self) -> Spacing:
        """The size of a pixel."""
        lateral = np.pi * CIRCLE_UM / self.columns if self.pattern == "circle" else self.lateral_um
        return Spacing(self.axial_um, lateral, self.slice_um if self.bscans > 1 else None)


def known_diseases(words: Sequence[str]) -> list[str]:
    """Diseases by name, in any letter case."""
    names = [word.casefold() for word in words]
    if unknown := set(names) - set(DISEASES):
        raise OctavoError(f"no disease {min(unknown)!r}; choose among {', '.join(DISEASES)}")
    return names


def draw_diseases(rng: np.random.Generator) -> list[str]:
    """At least one disease, each by its usual chance."""
    while True:
        if drawn := [name for name, (_, chance) in DISEASES.items() if rng.random() < chance]:
            return drawn


def simulate_eye(
    name: str, rng: np.random.Generator, protocol: Protocol, diseases: Sequence[str] = ()
) -> Iterator[LabelledScan]:
    """The B-scans of a new eye, which is its own patient."""
    diseases = known_diseases(diseases)
    seed, focus, way = int(rng.integers(2**62)), _aim(protocol, rng), complex(rng.choice([-1, 1]))
    scanner = rng.choice([*optics.SCANNERS]) if protocol.scanner == "any" else protocol.scanner
    look = optics.draw_look(str(scanner), rng)
    depth = protocol.rows * protocol.axial_um * rng.uniform(0.4, 0.68)

    if protocol.pattern == "disc" and protocol.bscans == 1 and rng.random() < RADIAL:
        focus, way = (rng.normal(DISC[0], 250), rng.normal(DISC[1], 250)), 1j ** rng.uniform(0, 4)

    def section(offset: float) -> Section:
        eye = Section(*_path(protocol, focus, way, offset), focus, np.random.default_rng(seed))
        grow_eye(eye)
        for disease, (afflict, _) in DISEASES.items():
            if disease in diseases:
                afflict(eye)
        return eye

    middle = section(0)
    # The operator brings the middle of the scan into view.
    inner = slice(protocol.columns // 4, -protocol.columns // 4)
    surface = middle.floor - sum(list(middle.thickness.values())[:-3])
    depth = max(depth - float(np.median(middle.floor)), 40 - float(surface[inner].min()))
    for page in range(protocol.bscans):
        offset = (page - protocol.bscans // 2) * protocol.slice_um
        image, mask, lines = _image(
            section(offset) if offset else middle, depth, protocol, look, rng
        )
        yield LabelledScan(
            name, image, mask, name, page if protocol.bscans > 1 else None, lines=lines
        )


def _aim(protocol: Protocol, rng: np.random.Generator) -> Point:
    if protocol.pattern == "circle":
        return DISC
    if protocol.pattern == "disc":
        reach = 0.25 * protocol.columns * protocol.lateral_um
        return DISC[0] + reach * rng.uniform(-1, 1), DISC[1] + rng.normal(0, 350)
    # Half of all single lines pass through the fovea; the others above or below it.
    aside = protocol.bscans == 1 and rng.random() < 0.5
    return rng.normal(0, 300), rng.normal(0, 1100 if aside else 50)


def _path(protocol: Protocol, focus: Point, way: complex, offset: float) -> tuple[Floats, Floats]:
    """Each column's place on the fundus. A circle runs temporal, superior, nasal, inferior.

    `way` is a line's direction, as x + iy.
    """
    along = np.arange(protocol.columns, dtype=np.float32) + 0.5
    if protocol.pattern == "circle":
        angle = 2 * np.pi * along / protocol.columns
        x, y = -CIRCLE_UM / 2 * np.cos(angle), CIRCLE_UM / 2 * np.sin(angle)
    else:
        reach = (along - protocol.columns / 2) * protocol.lateral_um
        x, y = way.real * reach, way.imag * reach + offset
    return x + focus[0], y + focus[1]


def _image(
    eye: Section, depth: float, protocol: Protocol, look: optics.Look, rng: np.random.Generator
) -> tuple[Bytes, Bytes, Floats]:
    axial, columns = protocol.axial_um, np.arange(protocol.columns)
    flat = tissue.build(eye, (axial, protocol.spacing.lateral_um or 0), look.fade, rng)
    floor = ((eye.floor + depth) / axial).astype(np.float32)
    shift = floor - np.float32(flat.floor)
    rows = np.arange(protocol.rows, dtype=np.float32)[:, None]
    level, lines = warp(flat.level, rows - shift, columns, fill=CLEAR), flat.lines + shift
    surface = boundaries.bridge(lines[0]) if np.isfinite(lines[0]).any() else shift
    for height, brightness in eye.membranes:
        sheet = surface - (height + 3) / axial
        optics.draw_sheet(level, sheet, brightness - eye.disc, eye.rng.uniform(5, 12) / axial)
    optics.cloud_vitreous(level, surface, look, rng)
    if surface.min() < 0 and eye.rng.random() < 0.7:  # What passes the top folds back, inverted.
        folded = warp(flat.level, -1 - rows - shift, columns, fill=CLEAR)
        np.maximum(level, folded - eye.rng.uniform(0.05, 0.3), out=level)

    image, covered = export(optics.record(level, floor, axial, look, rng), lines, rng)
    lines[:, covered | (lines[-2] < 1) | (lines[0] > protocol.rows - 1)] = np.nan
    mask, fluid = (
        boundaries.paint(lines, protocol.rows),
        warp_labels(flat.fluid, rows - shift, columns),
    )
    np.copyto(mask, fluid, where=(fluid > 0) & (mask > 0))
    return image, mask, lines
