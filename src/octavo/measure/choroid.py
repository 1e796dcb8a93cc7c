"""The choroidal vascularity index: the dark share of the choroid."""

from collections.abc import Iterator

import numpy as np
from scipy import ndimage

from octavo.core import boundaries
from octavo.core.arrays import Bytes, Floats
from octavo.core.errors import OctavoError
from octavo.measure.case import Case
from octavo.measure.number import Number, Wanted

WINDOW, WEIGHT = 31, 0.2  # Niblack's threshold, with the defaults of ImageJ that studies use.


def lumen(image: Bytes, top: Floats, bottom: Floats) -> tuple[Floats, Floats]:
    """Per column: the dark pixels between two boundaries, and all pixels between them."""
    known = np.isfinite(top + bottom)
    inside = boundaries.paint(np.where(known, [top, bottom], np.nan), len(image)) > 0
    rows = np.flatnonzero(inside.any(axis=1))
    band = slice(max(rows.min(initial=len(image)) - WINDOW, 0), rows.max(initial=0) + WINDOW)
    greys = image[band].astype(float)
    mean, square = (ndimage.uniform_filter(values, WINDOW) for values in (greys, greys**2))
    dark = greys <= mean + WEIGHT * np.sqrt((square - mean**2).clip(0))
    counts = (dark & inside[band]).sum(axis=0), inside.sum(axis=0)
    return np.where(known, counts[0], np.nan), np.where(known, counts[1], np.nan)


def vascularity(case: Case, wanted: Wanted) -> Iterator[Number]:
    """Only on request, since it needs the pixels."""
    if not wanted.cvi:
        return
    span, pixels = case.span("choroid"), case.pixels()
    if not len(pixels):
        raise OctavoError(f"{case.name}: holds no pixels, which the vascularity index needs")
    ends = (case.lines[name] for name in span)
    counts = np.array([lumen(*bscan) for bscan in zip(pixels, *ends, strict=True)]).swapaxes(0, 1)
    dark, whole = case.zones.means(counts, wanted.min_coverage)[0]
    for zone, share in zip(
        case.zones.names, dark / np.where(whole > 0, whole, np.nan), strict=True
    ):
        if zone != "subfoveal":  # One column is too few for an index.
            yield Number("choroid", zone, "cvi", 100 * share, "%", *span, True)
