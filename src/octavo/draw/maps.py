"""Thickness as maps, profiles and grids."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np
from matplotlib import colormaps
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.patches import Circle, Wedge
from matplotlib.patheffects import withStroke

from octavo.core.arrays import Bytes, Floats
from octavo.draw.plots import BLUE, literal, unit_sign

COLOURS = colormaps["viridis"]
OUTLINED = [withStroke(linewidth=2, foreground="#000000aa")]
type Quantity = tuple[str, str]
"""A name and its unit."""


class Grid(NamedTuple):
    """The ETDRS grid's centre and radii, and the names of the top, right, bottom and left."""

    centre: tuple[float, float]
    radii: Sequence[float]
    sides: Sequence[str]


def _label(quantity: Quantity) -> str:
    return f"{literal(quantity[0])} ({unit_sign(quantity[1])})"


def _square(right: float = 1) -> tuple[Figure, Axes]:
    figure = Figure((4.2 / right, 4.2))
    axes = figure.add_axes((0.04 * right, 0.04, 0.92 * right, 0.92), aspect="equal")
    axes.set_axis_off()
    return figure, axes


def _range(values: Floats) -> dict[str, float]:
    known = values[np.isfinite(values)]
    low, high = np.quantile(known, [0.002, 0.998]) if known.size else (0, 1)
    return {"vmin": low, "vmax": max(high, low + 1)}


def _name_sides(axes: Axes, sides: Sequence[str], colour: str, inset: float) -> None:
    places = ((0.5, 1 - inset), (1 - inset, 0.5), (0.5, inset), (inset, 0.5))
    for place, (name, at) in enumerate(zip(sides, places, strict=False)):
        name += " B-scan" * (name in ("first", "last"))
        axes.text(
            *at,
            name[0].upper() + name[1:],
            transform=axes.transAxes,
            rotation=(0, -90, 0, 90)[place],
            ha="center",
            va="center",
            color=colour,
            path_effects=OUTLINED if colour == "white" else None,
        )


def thickness_map(
    points: tuple[Floats, Floats, Floats],
    quantity: Quantity,
    grid: Grid,
    fundus: tuple[Bytes, float] | None,
) -> Figure:
    """`points` are x, y and values on a mesh; `fundus` is an image and its pixel's millimetres."""
    figure, axes = _square(0.82)
    figure.set_facecolor("white")
    x, y, values = (part[:: len(part) // 200 + 1, :: part.shape[1] // 200 + 1] for part in points)
    left, right, top, bottom = map(float, (x.min(), x.max(), y.min(), y.max()))
    if fundus:
        height, width = np.multiply(fundus[0].shape, fundus[1])
        axes.imshow(fundus[0], cmap="gray", extent=(0, width, height, 0))
        left, right, top, bottom = min(left, 0), max(right, width), min(top, 0), max(bottom, height)
    shown = axes.pcolormesh(
        x,
        y,
        values,
        cmap=COLOURS,
        shading="gouraud",
        rasterized=True,
        **_range(values),  # type: ignore[arg-type]
    )
    (across, down), reach = grid.centre, grid.radii[-1] + 0.45
    line = {"color": "white", "linewidth": 0.9, "path_effects": OUTLINED}
    for radius in grid.radii:
        axes.add_patch(Circle(grid.centre, radius, fill=False, **line))
    for turn in np.radians([45, 135, 225, 315]) if grid.sides else ():
        spoke = np.array(grid.radii)[[0, -1]]
        axes.plot(across + spoke * np.cos(turn), down + spoke * np.sin(turn), **line)  # type: ignore[arg-type]
    left, right = min(left, across - reach), max(right, across + reach)
    top, bottom = min(top, down - reach), max(bottom, down + reach)
    if not fundus:  # Room for the sides' names.
        left, right = min(left, float(x.min()) - 0.45), max(right, float(x.max()) + 0.45)
        top, bottom = min(top, float(y.min()) - 0.45), max(bottom, float(y.max()) + 0.45)
    axes.set(xlim=(left, right), ylim=(bottom, top))
    ink = "white" if fundus else "black"
    axes.plot([left + 0.2, left + 1.2], [bottom - 0.1] * 2, color=ink, linewidth=3)
    axes.text(left + 1.3, bottom - 0.1, "1 mm", color=ink, va="center", size=9)
    _name_sides(axes, grid.sides, ink, 0.025)
    figure.colorbar(shown, figure.add_axes((0.83, 0.1, 0.03, 0.8)), label=_label(quantity))
    return figure


def unplaced_map(values: Floats, quantity: Quantity) -> Figure:
    """For a volume of unknown spacing, which has no scale."""
    figure = Figure((5.1, 4.2), layout="constrained")
    axes = figure.subplots()
    shown = axes.imshow(values, COLOURS, aspect="auto", interpolation="nearest")
    axes.set(xlabel="Column", ylabel="B-scan")
    figure.colorbar(shown, label=_label(quantity))
    return figure


def profile(
    places: Floats,
    values: Floats,
    across: str,
    quantity: Quantity,
    sectors: Mapping[str, float] | None = None,
) -> Figure:
    """Along a line, or around a circle with `sectors` by the degree at which each starts."""
    figure = Figure((7, 3.2))
    axes = figure.add_axes((0.1, 0.15, 0.88, 0.76))
    axes.fill_between(places, values, color=BLUE, alpha=0.15, linewidth=0)
    axes.plot(places, values, color=BLUE)
    axes.set(xlabel=across, ylabel=_label(quantity), xlim=places[[0, -1]], ylim=(0, None))
    axes.spines[["top", "right"]].set_visible(False)
    if sectors:
        edges = np.array([0, *sorted(start % 360 for start in sectors.values()), 360])
        axes.set_xticks(edges)
        axes.grid(axis="x", color="#cccccc")
        for name, at in zip([*sectors, *sectors], (edges[1:] + edges[:-1]) / 2, strict=False):
            shown = name if len(name) < 3 else ""
            axes.text(at, 1.02, shown, ha="center", transform=axes.get_xaxis_transform())
    return figure


def _cell(
    axes: Axes,
    radii: tuple[float, float],
    turn: tuple[float, float],
    value: float,
    name: str,
    scale: dict[str, float],
) -> None:
    share = (value - scale["vmin"]) / (scale["vmax"] - scale["vmin"])
    face = colormaps["Blues"](0.08 + 0.4 * share) if np.isfinite(value) else "#eeeeee"
    whole = turn[1] - turn[0] == 360
    width = radii[1] - radii[0] if radii[0] else None
    axes.add_patch(Wedge((0, 0), radii[1], *turn, width=width, facecolor=face, edgecolor="#334155"))
    reach, angle = sum(radii) / 2 * bool(radii[0]), np.radians(90 if whole else sum(turn) / 2)
    text = f"{name}\n" * bool(name) + (f"{value:.0f}" if np.isfinite(value) else "-")
    axes.text(reach * np.cos(angle), reach * np.sin(angle), text, ha="center", va="center", size=12)


def etdrs(means: Mapping[str, float], sides: Sequence[str], quantity: Quantity) -> Figure:
    """As devices print it, with the inner circles enlarged to hold their numbers."""
    figure, axes = _square()
    scale = _range(np.array([*means.values()]))
    _cell(axes, (0, 0.7), (0, 360), means["centre"], "", scale)
    for ring, radii in (("inner", (0.7, 1.85)), ("outer", (1.85, 3.0))):
        for side, start in zip(sides, (45, -45, 225, 135), strict=False):
            _cell(axes, radii, (start, start + 90), means[f"{ring}_{side}"], "", scale)
        if not sides:
            _cell(axes, radii, (0, 360), means[ring], "", scale)
    axes.set(xlim=(-3.4, 3.4), ylim=(-3.4, 3.4))
    _name_sides(axes, sides, "black", 0.025)
    figure.text(0.01, 0.005, f"{_label(quantity)}\n1, 3, 6 mm", size=8, va="bottom")
    return figure


def sectors(
    means: Mapping[str, float], starts: Sequence[float], eye: str | None, quantity: Quantity
) -> Figure:
    """As on the fundus: temporal is left for a right eye. The first mean is the whole circle's."""
    figure, axes = _square()
    scale, (whole, *own) = _range(np.array([*means.values()])), means.items()
    _cell(axes, (0, 1.1), (0, 360), whole[1], "All", scale)
    for (name, mean), start, end in zip(own, starts, [*starts[1:], starts[0] + 360], strict=True):
        turn = (start, end) if eye == "OS" else (180 - end, 180 - start)
        _cell(axes, (1.1, 3), turn, mean, name.removeprefix("degrees_").replace("_", "-"), scale)
    axes.set(xlim=(-3.2, 3.2), ylim=(-3.2, 3.2))
    figure.text(0.01, 0.005, _label(quantity), size=8, va="bottom")
    return figure
