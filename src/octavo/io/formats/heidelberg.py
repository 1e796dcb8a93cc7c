"""What Heidelberg's three formats share."""

from dataclasses import replace

import numpy as np

from octavo.core.arrays import Array, Bytes, Floats, compiled
from octavo.core.scan import Pattern, Scan, Spacing
from octavo.core.stacks import Stack

DEVICE = "Heidelberg Spectralis"
# A layer's name stands for its lower edge.
SLOTS = (
    *("ILM", "BM", "RNFL", "GCL", "IPL", "INL", "OPL", "ONL", "ELM", "IOS", "OPT", "CHO"),
    *("VIT", "ANT", "PR1", "PR2", "RPE"),
)


@compiled
def display(linear: Floats, out: Bytes) -> None:
    """Greys as the device shows them: the fourth root. Marked pixels, which lie above 1, are 0."""
    for i in range(len(out)):
        value = linear[i] if 0 < linear[i] <= 1 else np.float32(0)
        out[i] = np.uint8(np.sqrt(np.sqrt(value)) * np.float32(255) + np.float32(0.5))


def valid_lines(lines: dict[str, Array], rows: int) -> dict[str, Floats]:
    """Without the marks for invalid columns, and without lines that have no other."""
    with np.errstate(invalid="ignore"):
        kept = {k: np.where((v > 0) & (v <= rows), v, np.nan) for k, v in lines.items()}
    return {k: line.astype(np.float32) for k, line in kept.items() if np.isfinite(line).any()}


def pattern_of(positions: Floats) -> Pattern | None:
    """Whether straight B-scans are parallel or turn about one point."""
    known = positions[np.isfinite(positions).all(axis=1)]
    ways = known[:, 2:] - known[:, :2]
    lengths = np.hypot(*ways.T)
    if not len(known) or lengths.min() == 0:
        return None
    if len(positions) == 1:
        return "line"
    if (ways @ ways[0] > 0.999 * lengths * lengths[0]).all():
        return "raster"
    middles = (known[:, 2:] + known[:, :2]) / 2
    return "radial" if np.ptp(middles, axis=0).max() < 0.05 * lengths[0] else None


def separated(
    scan: Scan[Stack], circles: Array, lateral_mm: Floats | None = None
) -> list[Scan[Stack]]:
    """Where only some B-scans are `circles`, a scan for the others and one for each circle."""
    if scan.positions is None or circles.all() or not circles.any():
        return [scan]
    scans = []
    for own in (np.flatnonzero(~circles), *np.argwhere(circles)):
        lateral = Spacing.of_mm(None, None if lateral_mm is None else lateral_mm[own[0]]).lateral_um
        part = replace(
            scan,
            pixels=np.array([scan.pixels[index] for index in own]),
            spacing=Spacing(scan.spacing.axial_um, lateral),
            pattern="circle" if circles[own[0]] else pattern_of(scan.positions[own]),
            positions=scan.positions[own],
            missing=tuple(place for place, index in enumerate(own) if index in scan.missing),
            lines=valid_lines({k: line[own] for k, line in scan.lines.items()}, scan.shape[1]),
        )
        if len(part.missing) < len(own):
            scans.append(part)
    return scans
