"""The zones of a scan, as each A-scan's weight in each of them."""

from dataclasses import dataclass
from itertools import pairwise

import numpy as np

from octavo.core.arrays import Floats
from octavo.core.errors import OctavoError
from octavo.core.scan import Scan
from octavo.measure.fovea import Centre, find_fovea
from octavo.measure.mesh import Mesh, mesh_of

RADII = (0.5, 1.5, 3.0)  # Of the ETDRS circles, in millimetres.
SECTORS = {"T": -45, "TS": 45, "NS": 90, "N": 135, "NI": 225, "TI": 270}  # Where each starts.
MIN_COVERAGE = 0.8
type Fovea = tuple[float, float]
"""A B-scan and a column, from 0."""


@dataclass(frozen=True, eq=False)
class Zones:
    """The first is always `all`."""

    names: tuple[str, ...]
    weights: Floats
    """Of shape (zones, B-scans, columns)."""
    sizes: Floats
    """What a zone's weights would sum to if the scan covered it: with a mesh, its area."""
    mesh: Mesh | None = None
    centre: Centre | None = None
    enough: float = 0.5
    """The coverage that `all` needs at most, since the disc leaves many scans partly blank."""

    @property
    def central_bscan(self) -> int:
        """The B-scan that has most of the centre."""
        return (
            int(self.weights[1].sum(axis=1).argmax()) if self.mesh else self.weights.shape[1] // 2
        )

    def sums(self, values: Floats) -> tuple[Floats, Floats]:
        """For values of shape (..., B-scans, columns), per zone: the sum, and the weight of it."""
        flat = values.reshape(*values.shape[:-2], -1)
        known, weights = np.isfinite(flat), self.weights.reshape(len(self.names), -1).T
        return np.where(known, flat, 0) @ weights, known @ weights

    def means(self, values: Floats, least: float = MIN_COVERAGE) -> tuple[Floats, Floats]:
        """Per zone: the mean over what isn't blank, and its coverage. Too little gives NaN."""
        total, weight = self.sums(values)
        coverage = (weight / self.sizes).round(2).clip(0, 1)
        needed = np.full(len(self.names), least)
        needed[0] = min(least, self.enough)
        return total / np.where((coverage >= needed) & (weight > 0), weight, np.nan), coverage


def zones_of(scan: Scan, retina: Floats | None, fovea: Fovea | None = None) -> Zones:
    """The zones that what is known of a scan allows. `retina` is a thickness that shows the pit."""
    count, _, columns = scan.shape
    if fovea and not (0 <= fovea[0] <= count - 1 and 0 <= fovea[1] <= columns - 1):
        raise OctavoError(
            f"{scan.title}: has {count} B-scan(s) of {columns} columns, so the fovea can't be at "
            f"{fovea[0]:g},{fovea[1]:g}; count both from 0"
        )
    retina = np.full((count, columns), np.nan) if retina is None else retina
    if scan.pattern == "circle":
        return _sectors(scan)
    if mesh := mesh_of(scan):
        if fovea:
            return _grid(scan, mesh, Centre(*mesh.place(*fovea), "given"))
        return _grid(scan, mesh, find_fovea(mesh.x, mesh.y, mesh.spread(retina), mesh.middle))
    if count == 1 and scan.spacing.lateral_um:
        return _line(scan.spacing.lateral_um / 1000, retina, fovea)
    return Zones(("all",), np.ones((1, count, columns)), np.array([count * columns], float))


def _overlap(columns: int, start: float, end: float) -> Floats:
    """How much of each column lies between two places."""
    return np.diff(np.arange(columns + 1.0).clip(start, end))


def _line(lateral: float, retina: Floats, fovea: Fovea | None) -> Zones:
    columns = retina.shape[1]
    x = (np.arange(columns) + 0.5) * lateral
    if fovea:
        centre = Centre((fovea[1] + 0.5) * lateral, 0, "given")
    else:
        centre = find_fovea(x, 0 * x, retina[0], (columns * lateral / 2, 0))
    at, halves = centre.x / lateral, np.array([RADII[0] / lateral, 0.5])
    weights = np.array([np.ones(columns), *(_overlap(columns, at - h, at + h) for h in halves)])
    sizes = np.array([columns, *2 * halves])
    return Zones(("all", "central", "subfoveal"), weights[:, None], sizes, None, centre)


def runs_tsnit(scan: Scan) -> bool:
    """Whether a circle's eye is known, and its positions, if it has any, start it temporally."""
    if scan.eye is None or scan.positions is None or not np.isfinite(scan.positions[0]).all():
        return scan.eye is not None
    x, y = scan.positions[0, :2] - scan.positions[0, 2:]
    return bool((x if scan.eye == "OS" else -x) > abs(y))


def _sectors(scan: Scan) -> Zones:
    columns, starts = scan.shape[2], [*SECTORS.values(), 315]
    spans = list(pairwise(starts))
    weights = np.array(
        [
            sum(_overlap(columns, *(np.add(span, turn) * columns / 360)) for turn in (0, 360))
            for span in ((0, 360), *spans)
        ]
    )
    names = SECTORS if runs_tsnit(scan) else (f"degrees_{a % 360}_{b}" for a, b in spans)
    repeated = weights[:, None].repeat(scan.shape[0], axis=1)
    return Zones(("all", *names), repeated, repeated.sum(axis=(1, 2)), enough=1)


def side_names(scan: Scan, mesh: Mesh) -> tuple[str, ...]:
    """The top, right, bottom and left of a mesh; nothing where it may be turned."""
    top, bottom = ("superior", "inferior") if mesh.sides == "all" else ("first", "last")
    sides = {"OD": ("nasal", "temporal"), "OS": ("temporal", "nasal"), None: ("right", "left")}
    right, left = sides[scan.eye]
    return () if mesh.sides == "none" else (top, right, bottom, left)


def _grid(scan: Scan, mesh: Mesh, centre: Centre) -> Zones:
    x, y = mesh.x - centre.x, mesh.y - centre.y
    ring, areas = (
        np.digitize(x * x + y * y, np.square(RADII)),
        np.pi * np.diff(np.square([0, *RADII])),
    )
    side = np.where(np.abs(y) > np.abs(x), np.where(y < 0, 0, 2), np.where(x > 0, 1, 3))
    parts = {"all": (ring >= 0, mesh.area.sum()), "centre": (ring == 0, areas[0])}
    sides = side_names(scan, mesh)
    for place, name in ((1, "inner"), (2, "outer")):
        # Superior, nasal, inferior, temporal, whichever the eye.
        for quarter in ((0, 3, 2, 1) if scan.eye == "OS" else range(4)) if sides else ():
            parts[f"{name}_{sides[quarter]}"] = (
                (ring == place) & (side == quarter),
                areas[place] / 4,
            )
        if not sides:
            parts[name] = ring == place, areas[place]
    weights = np.array([mesh.gather(mesh.area * inside) for inside, _ in parts.values()])
    return Zones((*parts,), weights, np.array([size for _, size in parts.values()]), mesh, centre)
