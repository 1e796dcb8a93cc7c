"""The built-in model's way with a picture of unknown scale, which may be no B-scan at all."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np
from PIL import Image

from octavo.core.arrays import Bytes
from octavo.core.boundaries import usual_thickness
from octavo.core.labels import LabelScheme
from octavo.core.segmentation import NO_RETINA, Segmentation
from octavo.inference import bruch, fibres
from octavo.inference.bands import BandGeometry, Network, resized, segment_bscan

REVISION = 5  # As `bands.REVISION`, for changes here, in `bruch` and in `fibres`.
COLUMNS, FINE_COLUMNS = 640, 768
# The network sees no finer detail than these shares of its rows and columns would hold. Speckle
# differs most between two exports of a scan, and the network does as well without it.
DETAIL = 0.4, 0.58
# The retina's thickness in working rows: the range that needs no second look, and the best.
THICKNESS, USUAL_THICKNESS = (70, 140), 84
# Shares of the columns: to need no other scale, to go unflagged, and to count at all.
GOOD_COVERAGE, MIN_COVERAGE, LEAST_COVERAGE = 0.5, 0.4, 0.15
SURE = 0.7  # With this confidence, a scale is about right, even if little of the retina is in view.
THINNEST = 55  # Rows: a retina that comes out thinner in a reduced picture didn't need reducing.
UPSIDE_DOWN = "upside down; flip it so that the vitreous is at the top"
NO_RPE = "the RPE can't be seen in most of the width"
LEAPS = "the ILM leaps into the vitreous near a side, which is left blank"
LEAP = 1.25  # Of the retina's thickness, within a fortieth of the width. Eyes reach about 1.
LINEAR_SKEW = 4.2  # Displayed scans reach about 3.9.
ROOTS = np.sqrt(255 * np.arange(256)).astype(np.uint8)
_RPE_ENDS = ("ILM", "RPE_inner", "RPE_outer")
FAINT = 0.2  # Of a column's brightest tissue, above the background.


def segment_any(
    image: Bytes, network: Network, scheme: LabelScheme, geometry: BandGeometry
) -> Segmentation:
    """Every picture is seen with its brighter side to the right, so mirroring changes nothing."""
    image = _as_displayed(image)
    profile = image.sum(axis=0, dtype=np.int64)
    if profile @ (2 * np.arange(len(profile)) + 1 - len(profile)) >= 0:
        return at_best_scale(image, network, scheme, geometry)
    found = at_best_scale(np.ascontiguousarray(image[:, ::-1]), network, scheme, geometry)
    turned = ("mask", "boundaries", "column_confidence")
    return replace(found, **{name: getattr(found, name)[..., ::-1].copy() for name in turned})


def _as_displayed(image: Bytes) -> Bytes:
    """Linear intensities are nearly all dark, with a long tail. Their root is like a display's."""
    greys = np.arange(250)  # Without white padding.
    counts = np.bincount(image[::8].ravel(), minlength=256)[greys] + 1e-9
    apart = greys - np.average(greys, weights=counts)
    second, third = (np.average(apart**power, weights=counts) for power in (2, 3))
    return ROOTS[image] if third > LINEAR_SKEW * second**1.5 else image


def at_best_scale(
    image: Bytes, network: Network, scheme: LabelScheme, geometry: BandGeometry
) -> Segmentation:
    """Every picture gets one working size and sharpness, so that its resolution changes little.

    Most scanners show about 2 mm of depth. Only where the retina then has an unusual thickness,
    or the result is poor, are other scales tried, and the picture turned over.
    """

    def attempt(picture: Bytes, factor: float = 1, columns: int = COLUMNS) -> Segmentation:
        size = round(factor * geometry.working_rows), columns
        coarse = np.minimum(picture.shape, np.multiply(size, DETAIL)).round().astype(int)
        seen = resized(resized(picture, *coarse.tolist()), *size)
        return segment_bscan(picture, network, scheme, geometry, seen)

    def thickness_in(found: Segmentation, factor: float) -> float:
        rows = usual_thickness(found.boundary("ILM"), found.boundary("RPE_outer"), unknown=1)
        return rows * factor * geometry.working_rows / len(image)

    def other_scales() -> Iterator[Segmentation]:
        for factor in (0.35, 0.6, 1.5, 2.4):
            again = attempt(image, factor)
            # Much reduced, a steep eye's whole wall passes for a retina, from side to side.
            if factor > 1 or (_is_sure(again) and thickness_in(again, factor) > THINNEST):
                yield again

    found = attempt(image)
    thickness, merit = thickness_in(found, 1), _merit(found)
    if merit < 0.6 and _merit(attempt(image[::-1])) > max(1.5 * merit, 0.4):
        return replace(Segmentation.of_nothing(image.shape, scheme), flags=(UPSIDE_DOWN,))
    if _coverage(found) < (LEAST_COVERAGE if _is_sure(found) else GOOD_COVERAGE):
        found = max([found, *other_scales()], key=_merit)
    elif not THICKNESS[0] < thickness < THICKNESS[1]:
        factor = float(np.clip(USUAL_THICKNESS / thickness, 0.3, 3))
        again = attempt(image, factor, FINE_COLUMNS if factor > 1 else COLUMNS)
        # A thin retina is a matter of scale, but a thick one is more often swollen.
        found = again if _merit(again) > merit * (0.85 if factor > 1 else 1) else found
    if _coverage(found) < LEAST_COVERAGE:
        nothing = Segmentation.of_nothing(image.shape, scheme)
        return replace(nothing, flags=(f"{NO_RETINA}: it doesn't look like an OCT B-scan",))
    bruch.tighten(found)
    found = without_leaps(found)
    fibres.snap(image, found)
    if (coverage := _coverage(found)) < MIN_COVERAGE:
        return replace(found, flags=(*found.flags, f"a retina in only {coverage:.0%} of the width"))
    if faint_rpe(image, found) > 0.5:
        return replace(found, flags=(*found.flags, NO_RPE))
    return found


def without_leaps(found: Segmentation) -> Segmentation:
    """Blank and flagged, where haze in an outer sixth was taken for retina."""
    ilm, rpe = found.boundary("ILM")[0], found.boundary("RPE_outer")[0]
    top = np.where(np.isnan(ilm) & (found.mask[0, 0] > 0), 0, ilm)  # It may leave the picture.
    step, limit = len(top) // 40 + 1, LEAP * usual_thickness(ilm, rpe, unknown=len(found.mask[0]))
    gone = np.zeros(len(top), bool)
    for way in (1, -1):
        outer = np.arange(len(top))[::way][: len(top) // 6]
        fall, under = (line[outer + way * step] - line[outer] for line in (top, rpe))
        if len(leaps := np.flatnonzero(np.minimum(fall, fall - under) > limit)):
            gone[::way][: leaps[-1] + step] = True
    if not gone.any():
        return found
    assert found.column_confidence is not None
    lines, sureness = (
        np.where(gone, np.nan, x[0]) for x in (found.boundaries, found.column_confidence)
    )
    rest = Segmentation.of_bscan(found.mask[0] * ~gone, lines, found.scheme, sureness)
    return replace(rest, flags=(*rest.flags, LEAPS))


def faint_rpe(image: Bytes, found: Segmentation) -> float:
    """The share of the retina with an RPE in the noise. The network still draws one there."""
    down, across = max(len(image) // 100, 1), max(image.shape[1] // 40, 1)
    cells = np.asarray(Image.fromarray(image).reduce((across, down)), np.float32)
    cells = cells - np.quantile(cells, 0.3)
    top, inner, outer = (found.boundary(x)[0, across // 2 :: across] / down for x in _RPE_ENDS)
    columns = np.flatnonzero(np.isfinite(top + inner + outer))
    depths = np.linspace(top[columns], (inner + outer)[columns] / 2, 24).astype(np.intp)
    greys = cells[depths, columns]
    return float((greys[-1] < FAINT * greys.max(axis=0)).sum() / max(len(columns), 1))


def _coverage(found: Segmentation) -> float:
    return float(np.isfinite(found.boundaries[0]).any(axis=0).mean())


def _is_sure(found: Segmentation) -> bool:
    return (found.confidence or 0) > SURE


def _merit(found: Segmentation) -> float:
    return _coverage(found) * (found.confidence or 0) ** 2
