"""Redrawing a boundary through points that a grader has clicked."""

import numpy as np
from scipy import interpolate, ndimage

from octavo.core import boundaries
from octavo.core.arrays import Array, Bytes, Floats
from octavo.core.warp import warp
from octavo.inference.search import cheapest_path

REACH = 14  # Rows that the boundary may lie from the smooth curve through the points.
STEP_PENALTY, PULL = 0.35, 0.35  # In units of the edge's strength at the points.
SPACING = 6  # Rows between boundaries that nothing has placed yet.


def through(image: Bytes, points: Floats) -> tuple[Array, Floats]:
    """The columns from the first point (column, row) to the last, and the boundary's rows there.

    It follows the kind of edge that the points lie on: from dark to bright, or the reverse.
    """
    at, first = np.unique(points[:, 0].astype(np.intp), return_index=True)
    columns, depths = np.arange(at[0], at[-1] + 1), points[first, 1]
    if len(at) < 2:
        return at, depths
    guide = interpolate.PchipInterpolator(at, depths)(columns)
    offsets = np.arange(-REACH, REACH + 1)
    band = warp(image, (guide - 0.5 + offsets[:, None]).astype(np.float32), columns)
    rise = ndimage.gaussian_filter(band, (1.3, 2.5), order=(1, 0), mode="nearest").T
    clicked = at - at[0]
    edge = float(rise[clicked, REACH - 1 : REACH + 2].mean())
    strength = rise * np.sign(edge) / max(abs(edge), float(np.abs(rise).mean()), 1e-3)
    cost = PULL * np.abs(offsets) / REACH - np.tanh(strength)
    cost[clicked] = 1e3 * (offsets != 0)
    detour = ndimage.gaussian_filter1d(cheapest_path(cost, 2, STEP_PENALTY) - float(REACH), 2)
    # Smoothing has moved it off the points.
    return columns, guide + detour - np.interp(columns, at, detour[clicked])


def redrawn(image: Bytes, lines: Floats, boundary: int, points: Floats) -> Floats:
    """All boundaries, with one redrawn and the others pushed ahead of it, or added where blank."""
    columns, rows = through(image, points)
    lines, empty = lines.copy(), np.isnan(lines[:, columns]).all(axis=0)
    if empty.any():
        whole = np.isfinite(lines).all(axis=0)
        apart = np.broadcast_to(SPACING * (np.arange(len(lines)) - boundary)[:, None], lines.shape)
        if whole.any():
            known = np.where(whole, lines - lines[boundary], np.nan)
            apart = np.array([boundaries.bridge(line) for line in known])
        lines[:, columns[empty]] = rows[empty] + apart[:, columns[empty]]
    lines[boundary, columns] = rows
    lines[:boundary, columns] = np.minimum(lines[:boundary, columns], rows)
    lines[boundary:, columns] = np.maximum(lines[boundary:, columns], rows)
    return lines.clip(0, len(image))
