"""From a section to a map of brightness and fluid, flattened on Bruch's membrane."""

from dataclasses import dataclass

import numpy as np
from PIL import Image
from scipy import ndimage

from octavo.core.arrays import Array, Bytes, Floats, compiled
from octavo.core.names import LAYERS
from octavo.simulate.scheme import BANDS, CLEAR, INDEX, PLACE
from octavo.simulate.section import Section, between, step

POCKET = "x, y, radius, middle and half height as shares of its bands, limit, lean, first, last"
ROOM_ABOVE, ROOM_BELOW = 40, 950  # Micrometres over the ILM and under Bruch's membrane.
RIM = 8  # Micrometres around a cyst over which tissue starts to darken.
PED_HEIGHT, PED_WIDTH = 100, 650  # A mound under the RPE that passes neither is a druse.
_TOPS = [[band.layer for band in BANDS.values()].index(name) for name in LAYERS] + [len(BANDS)]


@dataclass(frozen=True, eq=False)
class Tissue:
    """Maps of shape (rows, columns), and the boundaries in their rows."""

    level: Floats
    fluid: Bytes
    lines: Floats
    floor: float
    """The row of Bruch's membrane."""


def stretched(values: Floats, shape: tuple[int, ...]) -> Floats:
    """A coarse map at a finer size."""
    picture = Image.fromarray(values).resize((shape[1], shape[0]), Image.Resampling.BICUBIC)
    return np.asarray(picture)


def texture(
    rng: np.random.Generator, shape: tuple[int, ...], rows: float, columns: float
) -> Floats:
    """Smooth noise of about unit variance, with grains of this size."""
    coarse = (int(shape[0] / max(rows, 1)) + 1, int(shape[1] / max(columns, 1)) + 1)
    return stretched(1.2 * rng.standard_normal(coarse, np.float32), shape)


def build(
    eye: Section, spacing: tuple[float, float], fade: float, rng: np.random.Generator
) -> Tissue:
    """`spacing` is axial and lateral; `fade` is the level lost per millimetre of choroid."""
    axial, lateral = spacing
    heights = np.cumsum([0 * eye.x, *(t.clip(0) for t in eye.thickness.values())], axis=0)
    edges = heights - heights[PLACE["BM"]]
    edges = np.maximum(edges, edges[0] + eye.cup)
    floor = float(ROOM_ABOVE - edges[0].min()) / axial
    edges = np.ascontiguousarray(edges / axial + floor, np.float32)
    shape = (int(floor + ROOM_BELOW / axial), len(eye.x))
    rows = np.arange(shape[0], dtype=np.float32)[:, None] + np.float32(0.5)

    def grains(axial_um: float, lateral_um: float) -> Floats:
        return texture(rng, shape, axial_um / axial, lateral_um / lateral)

    level, band = _lay_bands(eye, edges, shape, axial, fade)
    fine, coarse = grains(between(eye.rng, 7, 14), between(eye.rng, 18, 40)), grains(28, 70)
    mottle = np.array([0, *(each.grain for each in BANDS.values()), 0.02], np.float32).take(band)
    mottle *= between(eye.rng, 0.5, 1.5) + 1.5 * eye.disorder.clip(0, 1).astype(np.float32)
    level += mottle * (fine + 0.5 * coarse)

    choroid = slice(int(floor), int(edges[-1].max()) + 2)
    _hollow_choroid(level[choroid], rows[choroid], edges, eye.rng, spacing, rng)
    behind = slice(int(floor), None)
    orbit = step((rows[behind] - edges[-1]) * axial - eye.wall.astype(np.float32), -30, 30)
    fat = eye.rng.uniform(0, 0.1) * coarse[behind] - eye.rng.uniform(0.08, 0.4)
    level[behind] += orbit * fat * (1 - eye.disc.astype(np.float32))
    retina = slice(0, int(floor) + 1)
    fluid = np.zeros(shape, np.uint8)
    fluid[retina][band[retina] == PLACE["SRF"] + 1] = INDEX["SRF"]
    if (detached := _detached(eye.thickness["subRPE"], lateral)).any():
        # A row of the layer stays above the fluid, so that a mask alone shows where the RPE ends.
        lined = rows[retina] > edges[PLACE["subRPE"]] + 1
        fluid[retina][(band[retina] == PLACE["subRPE"] + 1) & lined & detached] = INDEX["PED"]
    shade = np.zeros((retina.stop, shape[1]), np.float32)
    if eye.foci.any():
        spots = 0.8 * fine[retina] + 0.6 * coarse[retina] > 3.3 - 1.9 * eye.foci.clip(0, 1)
        spots &= (band[retina] > PLACE["IPL"]) & (band[retina] <= PLACE["MZ"]) & (eye.foci > 0.05)
        level[retina][spots] = eye.rng.uniform(0.75, 1.05)
        shade += spots * np.float32(eye.rng.uniform(0.001, 0.005) * axial)
    if eye.pockets:
        rough = 0.4 * fine[retina] + coarse[retina]
        cysts = _add_cysts(eye, level[retina], edges, rough, axial)
        fluid[retina][cysts] = INDEX["IRF"]
        shade -= cysts * np.float32(eye.rng.uniform(0, 0.0006) * axial)
    if eye.pockets or eye.foci.any():
        shade = np.cumsum(shade, axis=0).clip(-0.12, 0.5)
        level[retina] -= shade * (fluid[retina] == 0)
        level[retina.stop :] -= shade[-1]
    if eye.opacity.any():
        deep = step((rows - edges[0]) * axial, eye.rng.uniform(60, 180), eye.rng.uniform(260, 520))
        lost = eye.opacity.clip(0, 0.9).astype(np.float32) * deep
        level -= lost * (level - 0.05).clip(0)
        fluid[(lost > 0.65) & (fluid == INDEX["IRF"])] = 0  # Nobody could see such a cyst.
    _add_vessels(eye, level, rows, edges, axial)

    lines = edges[_TOPS]
    # Two edges fade, and people draw them inside the nerve fibres and beyond the OPL.
    lines[1] -= np.minimum(0.06 * (lines[1] - lines[0]), 5 / axial)
    lines[5] += np.minimum(0.4 * eye.thickness["Henle"].clip(0), 3) * (eye.cup < 1) / axial
    lines[:, eye.disc > 0.5] = np.nan
    return Tissue(level, fluid, lines, floor)


def _lay_bands(
    eye: Section, edges: Floats, shape: tuple[int, int], axial: float, fade: float
) -> tuple[Floats, Bytes]:
    """The level of each pixel, and its band counted from the vitreous."""
    rng = eye.rng
    inner = np.mean([eye.level[name] for name in ("GCL", "IPL", "INL", "OPL")], axis=0)
    eye.blend(("GCL", "IPL", "INL", "OPL"), inner, 0.7 * eye.disorder.clip(0, 1))
    deepest = eye.level["choroid"] - fade * eye.thickness["choroid"] / 1000
    sclera = deepest + rng.uniform(-0.1, 0.14) + eye.sclera
    sclera += eye.disc * (eye.level["RNFL"] - sclera - rng.uniform(0, 0.15))
    levels = np.array([0 * eye.x + CLEAR, *eye.level.values(), sclera], np.float32)
    levels[PLACE["BM"] + 1 :] += eye.window
    losses = np.zeros(len(levels), np.float32)  # Per millimetre.
    losses[[PLACE["RNFL"] + 1, PLACE["subRPE"] + 1, -2, -1]] = (
        *rng.uniform(0, (0.8, 1.4)),
        fade,
        max(fade, 0.3) + rng.uniform(0.45, 1.4),
    )
    level, band = np.zeros(shape, np.float32), np.empty(shape, np.uint8)
    _fill(edges, levels, losses * np.float32(axial / 1000), level, band)
    return level, band


@compiled
def _fill(edges: Floats, levels: Floats, losses: Floats, level: Floats, band: Bytes) -> None:
    rows, columns = level.shape
    for x in range(columns):
        for k in range(len(levels)):
            top = edges[k - 1, x] if k else 0.0
            bottom = min(edges[k, x], rows) if k < len(edges) else rows
            for y in range(int(top), min(int(bottom) + 1, rows)):
                # Each band counts for the share of the pixel that it covers.
                share = min(y + 1, bottom) - max(y, top)
                level[y, x] += share * max(levels[k, x] - losses[k] * (y - top), CLEAR)
                if top <= y + 0.5:
                    band[y, x] = k


def _hollow_choroid(
    level: Floats,
    rows: Floats,
    edges: Floats,
    traits: np.random.Generator,
    spacing: tuple[float, float],
    rng: np.random.Generator,
) -> None:
    """Dark vessels, small near the RPE and large near the sclera."""
    top, bottom = edges[PLACE["choroid"]], edges[-1]
    depth = (rows - top) / (bottom - top + 1e-3)
    size = between(traits, 30, 75)
    small, large = (
        texture(rng, level.shape, um / spacing[0], 1.9 * um / spacing[1]) for um in (20, size)
    )
    share = (1.6 * depth).clip(0, 1)
    lumen = small + share * (large - 0.75 * small + traits.uniform(0.2, 1.1)) - 0.4
    lumen -= 2.5 * step((bottom - rows) * spacing[0], traits.uniform(10, 35), -8)
    inside = (depth > 0) & (depth < 1)
    darkness = traits.uniform(0.09, 0.25) * (1 - traits.uniform(0, 0.6) * depth) * inside
    level -= darkness * (between(traits, 0.35, 1.6) * lumen + 0.5).clip(0, 1)


def _detached(lift: Floats, lateral: float) -> Array:
    mounds, _ = ndimage.label(lift > 15)
    wide, tall = np.bincount(mounds) * lateral, np.bincount(mounds, lift > PED_HEIGHT)
    return np.asarray(((wide > PED_WIDTH) | (tall > 0))[mounds] & (mounds > 0))


def _add_cysts(eye: Section, level: Floats, edges: Floats, rough: Floats, axial: float) -> Array:
    rng, pockets = eye.rng, np.concatenate(eye.pockets).astype(np.float32)
    reach = 1.3 * pockets[:, 2]
    pockets = pockets[(pockets[:, 1] + reach > eye.y.min()) & (pockets[:, 1] - reach < eye.y.max())]
    depths = np.full((2, *level.shape), -1e3, np.float32)
    shape = np.array([axial, rng.uniform(2, 11), rng.uniform(0, 0.7)], np.float32)
    _carve(pockets, eye.x, eye.y, edges, np.ascontiguousarray(rough), shape, depths)
    # Where two cysts meet, a wall parts them, or has given way.
    wall = between(rng, 10, 50) + rng.uniform(4, 18) * rough
    inside = np.minimum(depths[0], np.where(depths[1] > 0, depths[0] - depths[1] - wall, 1e3))
    walls = (depths[0] > -12) & (inside <= 0)
    level[walls] += rng.uniform(0, 0.7) * (0.55 - level[walls]).clip(0)
    turbid = eye.level["ONL"] - rng.uniform(0, 0.28) + 0.03 * eye.noise(500)
    content = turbid if rng.random() < 0.75 else 0 * turbid - 0.1
    content = np.minimum(content + rng.uniform(0, 0.03) * rough, level - rng.uniform(0.05, 0.12))
    if rng.random() < 0.25:  # Debris, and what is left of the walls.
        content += rng.uniform(0.1, 0.4) * (np.roll(rough, 40, 1) > rng.uniform(1.6, 2.6))
    level += (content - level) * step(inside, -RIM, rng.uniform(0, 20))
    return np.asarray(inside > -0.5 * RIM)


@compiled
def _carve(
    pockets: Floats,
    xs: Floats,
    ys: Floats,
    edges: Floats,
    rough: Floats,
    shape: Floats,
    out: Floats,
) -> None:
    """For each pixel, how deep it lies within the two cysts that hold it best. See POCKET."""
    axial, roughness, squareness = shape
    for cx, cy, radius, middle, tall, limit, lean, first, last in pockets:
        for x in range(len(xs)):
            if abs(xs[x] - cx) > 1.3 * radius + abs(lean) * limit + 20:
                continue
            top, bottom = edges[int(first), x], edges[int(last) + 1, x]
            centre, half = top + middle * (bottom - top), min(tall * (bottom - top), limit / axial)
            if half * axial < 6:
                continue
            # A low cyst is narrow too.
            wide = min(radius, 3.5 * half * axial)
            aside = ((ys[x] - cy) / radius) ** 2
            start, stop = max(centre - 1.3 * half, top - 0.5), min(centre + 1.3 * half, bottom)
            for y in range(max(int(start + 0.5), 0), min(int(stop), out.shape[1])):
                down = y + 0.5 - centre
                a = ((xs[x] - cx + lean * down * axial) / wide) ** 2 + aside
                b = (down / half) ** 2
                reach = np.sqrt(a + b - squareness * min(a, 1) * min(b, 1))
                depth = (1 - reach) * wide + roughness * rough[y, x] * min(wide / 70, 2)
                out[1, y, x] = max(out[1, y, x], min(depth, out[0, y, x]))
                out[0, y, x] = max(out[0, y, x], depth)


def _add_vessels(eye: Section, level: Floats, rows: Floats, edges: Floats, axial: float) -> None:
    for half_um, shadow in eye.vessels:
        bright, sunk = eye.rng.uniform(0.6, 0.85), eye.rng.uniform(0, 12)
        at = np.flatnonzero(half_um > 0)
        half = 0.6 * half_um[at] / axial
        centre = np.maximum(edges[PLACE["GCL"], at] + sunk / axial, edges[0, at] + half)
        centre = np.minimum(centre, edges[0, at] + 90 / axial)
        below = rows - centre
        part = np.where(np.abs(below) < half, 0.3 * level[:, at] + 0.7 * bright, level[:, at])
        level[:, at] = part - shadow[at] * ((below - 0.5 * half) * axial / 50).clip(0, 1)
