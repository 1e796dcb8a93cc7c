"""Matplotlib figures."""

import io
from collections.abc import Mapping, Sequence

import numpy as np
from matplotlib import colormaps
from matplotlib.figure import Figure

from octavo.core.arrays import Array
from octavo.core.palette import layer_colour

ORANGE, BLUE = "#E69F00", "#0072B2"


def png(figure: Figure) -> bytes:
    """A figure as a file's contents."""
    buffer = io.BytesIO()
    figure.savefig(buffer, format="png", dpi=110)
    return buffer.getvalue()


def literal(text: str) -> str:
    """Keep Matplotlib from reading a name as mathematics."""
    return text.replace("$", r"\$")


def unit_sign(unit: str) -> str:
    """A table's unit, as print has it."""
    return {"um": "\u00b5m", "mm2": "mm\u00b2", "mm3": "mm\u00b3"}.get(unit, unit)


def _text(names: Sequence[str]) -> list[str]:
    return [literal(name) for name in names]


def curves(
    lines: Mapping[str, tuple[Sequence[float], Sequence[float]]], across: str, up: str
) -> Figure:
    """Named curves on one pair of axes."""
    figure = Figure((6, 4), layout="constrained")
    axes = figure.subplots()
    for place, (name, (x, y)) in enumerate(lines.items()):
        axes.plot(x, y, "o-", label=literal(name), color=np.divide(layer_colour(place), 255))
    axes.set(xlabel=across, ylabel=up)
    axes.legend()
    return figure


def dots(rows: Mapping[str, Sequence[float]], across: str) -> Figure:
    """For each named row, a dot for each patient and a bar at their mean."""
    figure = Figure((8, 1.2 + 0.32 * len(rows)), layout="constrained")
    axes = figure.subplots()
    for place, values in enumerate(rows.values()):
        axes.scatter(values, [place] * len(values), s=14, color=BLUE, alpha=0.5)
        axes.scatter([np.mean(values)] if values else [np.nan], [place], 260, ORANGE, marker="|")
    low, high = axes.get_xlim()
    axes.set_xlim(low, max(high, low + 0.05))  # Or noise would look like a ranking.
    axes.set_yticks(range(len(rows)), _text(list(rows)), size=8)
    axes.set(xlabel=f"{across}: each patient, and their mean", ylim=(len(rows) - 0.5, -0.5))
    axes.spines[["top", "right"]].set_visible(False)
    return figure


def distributions(samples: Mapping[str, tuple[Array, Array]]) -> Figure:
    """A histogram for each name's values, with those that are marked doubtful stacked on top."""
    across = min(len(samples), 3)
    down = -(-len(samples) // across)
    figure = Figure((3.3 * across, 2.3 * down), layout="constrained")
    for place, (name, (values, doubtful)) in enumerate(samples.items(), 1):
        axes, known = figure.add_subplot(down, across, place), np.isfinite(values)
        parts = [values[known & ~doubtful], values[known & doubtful]]
        axes.hist(parts, 20, stacked=True, color=[BLUE, ORANGE], label=["ok", "doubtful"])
        axes.set(xlabel=literal(name), ylabel="Scans")
        axes.locator_params(axis="y", integer=True)
        axes.spines[["top", "right"]].set_visible(False)
    figure.axes[0].legend(frameon=False, fontsize=8)
    return figure


def bland_altman(
    first: Array, second: Array, limits: Mapping[str, float], title: str, unit: str
) -> Figure:
    """Differences against means, with the bias and the limits of agreement."""
    figure = Figure((6, 4), layout="constrained")
    axes, unit = figure.subplots(), unit_sign(unit)
    axes.scatter((first + second) / 2, second - first, s=14, color=BLUE)
    for name, style in (("bias", "-"), ("lower_limit", "--"), ("upper_limit", "--")):
        label = f"{name.replace('_', ' ')} {limits[name]:.3g}"
        axes.axhline(limits[name], color=ORANGE, linestyle=style, label=label)
    axes.set(title=literal(title), xlabel=f"Mean ({unit})", ylabel=f"Second minus first ({unit})")
    axes.legend(fontsize=8)
    return figure


def confusion_difference(difference: Array, names: Sequence[str], title: str) -> Figure:
    """The change in a confusion matrix, in percentage points."""
    side = 3.5 + 0.45 * len(names)
    figure = Figure((side + 1, side), layout="constrained")
    axes, limit = figure.subplots(), max(float(np.abs(difference).max()), 1)
    image = axes.imshow(difference, cmap="RdBu", vmin=-limit, vmax=limit)
    for row, column in np.argwhere(np.abs(difference) >= 0.05):
        value = difference[row, column]
        colour = "white" if abs(value) > 0.6 * limit else "black"
        axes.text(column, row, f"{value:+.1f}", ha="center", va="center", size=8, color=colour)
    axes.set_xticks(range(len(names)), _text(names), rotation=45, ha="right")
    axes.set_yticks(range(len(names)), _text(names))
    axes.set(xlabel="Given class", ylabel="True class", title=literal(title))
    figure.colorbar(image, label="Percentage points", shrink=0.7)
    return figure


def embedding(points: Array, classes: Array, synthetic: Array, names: Sequence[str]) -> Figure:
    """Points by class; real over synthetic; and synthetic over real."""
    figure = Figure((16, 5.5), layout="constrained")
    by_class, *overlaid = figure.subplots(1, 3)
    palette = colormaps["tab10"] if len(names) <= 10 else colormaps["turbo"].resampled(len(names))
    for k in np.unique(classes):
        by_class.scatter(*points[classes == k].T, s=4, color=palette(k), label=_text(names)[k])
    by_class.set_title("Classes")
    figure.legend(
        *by_class.get_legend_handles_labels(), loc="outside left center", markerscale=3, fontsize=8
    )
    kinds = [("synthetic", synthetic, BLUE), ("real", ~synthetic, ORANGE)]
    for axes, order in zip(overlaid, (kinds, kinds[::-1]), strict=True):
        for name, own, colour in order:
            axes.scatter(*points[own].T, s=4, color=colour, label=name)
        axes.set_title(f"{order[1][0].capitalize()} over {order[0][0]}")
        axes.legend(markerscale=3)
    for axes in figure.axes:
        axes.set(xticks=[], yticks=[])
    return figure
