"""Diseases. Each changes a healthy section in place."""

from collections.abc import Callable

import numpy as np

from octavo.core.arrays import Array, Floats
from octavo.simulate.anatomy import CHOROID, INNER, NEURAL, PIGMENT, RECEPTORS
from octavo.simulate.scheme import CLEAR, PLACE
from octavo.simulate.section import Field, Point, Section, between, random_field, step

MAX_POCKETS = 3000


def _dome(eye: Section, centre: Point, radius: float, power: float) -> Floats:
    reach = eye.distance(centre) / radius * (1 + 0.1 * eye.noise(2 * radius))
    return np.asarray((1 - reach**2).clip(0) ** power)


def _drape(eye: Section, lift: Floats, share: float) -> None:
    """Squeeze the outer retina over a bump, so that the inner layers follow it only in part."""
    soft = eye.thickness["Henle"] + eye.thickness["ONL"] + eye.thickness["OS"] + 1e-3
    eye.scale(("Henle", "ONL", "OS"), 1 - 0.85 * np.tanh(share * lift / soft))


def _fade_receptors(eye: Section, share: Floats) -> None:
    eye.blend(RECEPTORS, eye.rng.uniform(0.3, 0.55), share.clip(0, 1))


def _swell(eye: Section, centre: Point, radius: float, peak: float, inner: float) -> Field:
    """Thicken the nuclear layers, and give the swelling's outline, from 0 to about 1."""
    rough, power = random_field(eye.rng, 1.5 * radius), eye.rng.uniform(1.5, 2.8)

    def outline(x: Array, y: Array) -> Floats:
        reach = np.hypot(x - centre[0], y - centre[1]) / radius
        return np.asarray(np.exp(0.17 * rough(x, y) - 1.5 * reach**power))

    here, t = outline(eye.x, eye.y), eye.thickness
    share = inner * (0.3 + 0.7 * step(t["INL"], 0, 20))
    t["INL"] += peak * here * share
    t["ONL"] += peak * here * (1 - share)
    eye.scale(("GCL", "IPL", "OPL"), 1 + eye.rng.uniform(0, 0.3) * here * min(peak / 150, 1))
    severity = (here * peak / 200).clip(0, 1)
    eye.disorder += eye.rng.random() * severity
    eye.level["ONL"] += eye.rng.uniform(-0.1, 0.17) * severity
    _fade_receptors(eye, eye.rng.uniform(0, 1.4) * severity)
    eye.window -= eye.rng.uniform(0, 0.2) * severity
    if eye.rng.random() < peak / 900:  # Little light gets through a massive oedema.
        eye.opacity += eye.rng.uniform(0.4, 0.9) * step(here * peak, -30, 0.4 * peak + 60)
    # Walls and exudates cast narrow shadows through the outer retina.
    streaks = eye.rng.uniform(0, 0.06) * severity * eye.noise(between(eye.rng, 60, 220))
    for name in ("Henle", "ONL", *RECEPTORS, *PIGMENT):
        eye.level[name] += streaks
    return outline


def _scatter(
    eye: Section, centre: Point, radius: float, outline: Field, cell: float, bands: tuple[str, str]
) -> None:
    """Cysts on a jittered grid, larger and denser where the swelling is greater."""
    rng = eye.rng
    side = np.arange(-1.3 * radius, 1.3 * radius, max(cell, 2.6 * radius / MAX_POCKETS**0.5))
    x, y = (
        axis.ravel() + rng.normal(0, 0.25 * cell, axis.size) for axis in np.meshgrid(side, side)
    )
    # One in the middle, so that the scan that is aimed at them shows fluid.
    x, y = np.append(x, 0) + centre[0], np.append(y, 0) + centre[1]
    swelling = outline(x.astype(np.float32), y.astype(np.float32)).clip(0, 1)
    size = cell * rng.uniform(0.45, 0.95) * swelling**0.35 * np.exp(rng.normal(0, 0.25, len(x)))
    kept = rng.random(len(x)) < between(rng, 0.9, 7) * (swelling - 0.1)
    kept[-1] = True
    scatter = rng.uniform(0.02, 0.25)
    middle = rng.uniform(0.35, 0.55) + rng.normal(0, scatter, len(x))
    tall = (rng.uniform(0.4, 0.6) - scatter) * rng.uniform(0.7, 1.2, len(x))
    limit = size * between(rng, 0.6, 3)
    lean = rng.uniform(-0.2, 0.9) * (x - centre[0]) / radius + rng.normal(0, 0.2, len(x))
    rest = [np.full(len(x), PLACE[name]) for name in bands]
    eye.pockets.append(np.column_stack([x, y, size, middle, tall, limit, lean, *rest])[kept])


def oedema(eye: Section) -> None:
    """Intraretinal fluid, from a few small cysts to one that fills the fovea."""
    rng = eye.rng
    centre, peak = eye.site(float(rng.choice([150, 1100]))), 25 + 750 * rng.random() ** 1.9
    radius = between(rng, 350 + 2.2 * peak, 2800 + 3 * peak)
    inner = rng.uniform(0.15, 0.85)
    outline = _swell(eye, centre, radius, peak, inner)
    outer = rng.random() < (0.75 if peak > 60 else 0.3)
    if not outer or rng.random() < 0.85:
        cell = between(rng, 40, 140) + peak * inner * rng.random() ** 2
        # Small cysts in a thick layer lie in several rows, as in a sponge.
        for _ in range(1 + (peak * inner > cell) + (peak * inner > 2 * cell)):
            _scatter(eye, centre, radius * rng.uniform(0.8, 1.2), outline, cell, ("INL", "INL"))
    if outer:
        cell = between(rng, 80, 260) + 1.5 * peak * (1 - inner) * rng.random()
        bands = (str(rng.choice(["INL", "OPL", "Henle"], p=[0.2, 0.2, 0.6])), "ONL")
        _scatter(eye, centre, radius * rng.uniform(0.4, 1.1), outline, cell, bands)
    if rng.random() < 0.15:
        _scatter(eye, centre, 0.6 * radius, outline, between(rng, 70, 200), ("GCL", "GCL"))
    if peak > 70 and rng.random() < 0.55:
        size = min(90 + peak * between(rng, 0.4, 2.4), 0.8 * radius)
        roof = _dome(eye, centre, 1.6 * size, 1)
        thinning = rng.uniform(0.4, 0.95) * roof
        lost = thinning * sum(eye.thickness[name] for name in ("RNFL", *INNER))
        eye.scale(("RNFL", *INNER), 1 - thinning)
        eye.thickness["ONL"] += lost + rng.uniform(0, 0.15) * size * roof
        for _ in range(rng.integers(1, 5)):
            at = centre[0] + rng.normal(0, 0.6 * size), centre[1]
            shape = size * rng.uniform(0.4, 1), rng.uniform(0.42, 0.52), rng.uniform(0.4, 0.56)
            rest = 2.2 * size, rng.normal(0, 0.2), PLACE["INL"], PLACE["ONL"]
            eye.pockets.append(np.array([[*at, *shape, *rest]]))


def detachment(eye: Section) -> None:
    """Subretinal fluid, under shaggy outer segments."""
    rng, radius = eye.rng, between(eye.rng, 200, 2200)
    dome = _dome(eye, eye.site(600), radius, rng.uniform(1, 2.2))
    lift = min(between(rng, 30, 450), 0.35 * radius) * dome
    eye.thickness["SRF"] += lift
    lifted = step(lift, 0, 30)
    eye.thickness["OS"] += lifted * rng.uniform(0, 28) * np.exp(0.3 * eye.noise(130))
    eye.blend(("EZ", "OS", "IZ"), rng.uniform(0.45, 0.8), rng.uniform(0.4, 1) * lifted)
    eye.blend(["apex"], eye.level["RPE"], lifted)
    eye.level["SRF"][:] = CLEAR if rng.random() < 0.6 else rng.uniform(0, 0.25)
    _drape(eye, lift, rng.uniform(0, 0.3))


def _lift_pigment(eye: Section, lift: Floats, level: Floats | float) -> None:
    raised = step(lift, 0, 25)
    eye.blend(["subRPE"], level, lift / (lift + eye.thickness["subRPE"] + 1e-3))
    eye.thickness["subRPE"] += lift
    eye.blend(["BM"], eye.rng.uniform(0.5, 0.85), raised)
    eye.blend(("OS", "IZ"), eye.rng.uniform(0.4, 0.7), raised)
    eye.scale(PIGMENT, 1 + raised * (0.2 * eye.noise(170)).clip(-0.6))
    _fade_receptors(eye, eye.rng.random() * raised)


def pigment_detachment(eye: Section) -> None:
    """A serous dome, or a lumpy fibrovascular one."""
    rng, radius = eye.rng, between(eye.rng, 330, 1900)
    serous = rng.random() < 0.35
    lift = _dome(eye, eye.site(700), radius, rng.uniform(0.6, 1.1 if serous else 1.8))
    lift *= min(between(rng, 55, 520), 0.6 * radius)
    if not serous:
        lift *= np.exp(rng.uniform(0.1, 0.35) * eye.noise(700) + 0.07 * eye.noise(200))
    level = rng.uniform(-0.1, 0.25) if serous else rng.uniform(0.35, 0.7) + 0.05 * eye.noise(400)
    _lift_pigment(eye, lift, level)
    _drape(eye, lift, rng.uniform(0.1, 0.6))
    eye.window -= rng.uniform(0, 0.35) * step(lift, 0, 250)
    eye.window += 0.05 * step(lift, 0, 40) * eye.noise(150)


def drusen(eye: Section) -> None:
    """Small mounds under the RPE."""
    rng = eye.rng
    centre, size = eye.site(400), between(rng, 250, 800)
    crowd = _dome(eye, centre, between(rng, 700, 3000), 0.5)
    lift = np.tanh((eye.noise(size) - rng.uniform(-0.2, 0.9)).clip(0)) * crowd
    lift = np.maximum(lift, _dome(eye, centre, 0.3 * size, 1.2)) * size * rng.uniform(0.06, 0.16)
    _lift_pigment(eye, lift, rng.uniform(0.45, 0.75))
    _drape(eye, lift, rng.uniform(0.7, 1.3))
    eye.window += 0.04 * crowd * eye.noise(150)


def scar(eye: Section) -> None:
    """Bright material between the retina and the RPE, as a neovascular membrane leaves."""
    rng = eye.rng
    mound = _dome(eye, eye.site(500), between(rng, 300, 2200), rng.uniform(0.8, 2))
    lift = between(rng, 25, 300) * mound * np.exp(0.13 * eye.noise(700))
    eye.thickness["scar"] += lift
    eye.level["scar"] += rng.uniform(-0.2, 0.25) + 0.06 * eye.noise(500)
    _fade_receptors(eye, step(mound, 0, 0.3))
    eye.blend(PIGMENT, 0.7, rng.random() * mound)
    _drape(eye, lift, rng.uniform(0.2, 0.8))
    eye.disorder += rng.random() * mound


def atrophy(eye: Section) -> None:
    """Lost photoreceptors and RPE, which let light into the choroid."""
    rng = eye.rng
    patch = _dome(eye, eye.site(900), between(rng, 250, 2200), 1) + 0.12 * eye.noise(500)
    lost = step(patch, 0.2, rng.uniform(0.3, 0.6))
    eye.scale(("Henle", "ONL", *RECEPTORS), 1 - rng.uniform(0.6, 0.97) * lost)
    _fade_receptors(eye, 1.5 * lost)
    bare = lost * rng.uniform(0.5, 0.9) * (rng.random() < 0.75)
    eye.scale(PIGMENT, 1 - bare)
    eye.scale(CHOROID[2:], rng.uniform(0.5, 1))
    eye.window += bare * (rng.uniform(0.15, 0.4) + 0.06 * eye.noise(140))
    eye.disorder += 0.6 * rng.random() * lost


def membrane(eye: Section) -> None:
    """An epiretinal membrane, over a wrinkled and thickened retina."""
    rng, t = eye.rng, eye.thickness
    centre, radius = eye.site(600), between(rng, 1200, 4000)
    cover = step(_dome(eye, centre, radius, 1), 0, 0.4)
    _swell(eye, centre, 0.5 * radius, between(rng, 15, 170), rng.uniform(0.1, 0.4))
    for name in INNER[:2]:  # Traction flattens the pit.
        t[name] += rng.random() * cover * (32 - t[name]).clip(0)
    folds = between(rng, 4, 30) * np.abs(eye.noise(between(rng, 250, 900))) * cover
    t["RNFL"] += 0.5 * folds
    t["GCL"] += 0.5 * folds
    gap = (between(rng, 5, 70) * (eye.noise(2000) + 0.3) * cover - folds).clip(0)
    eye.membranes.append((gap, CLEAR + (rng.uniform(0.7, 1) - CLEAR) * cover))


def hole(eye: Section) -> None:
    """A full-thickness macular hole, with swollen and lifted edges."""
    rng, centre = eye.rng, eye.site(60)
    radius = between(rng, 90, 450)
    outline = _swell(eye, centre, radius + 700, between(rng, 120, 300), rng.uniform(0.25, 0.5))
    for cell, bands in ((110, ("INL", "INL")), (220, ("Henle", "ONL"))):
        _scatter(eye, centre, radius + 600, outline, cell, bands)
    beyond = eye.distance(centre) - radius
    eye.thickness["SRF"] += rng.uniform(0, 110) * step(beyond, rng.uniform(120, 350), 0)
    eye.scale((*NEURAL, "SRF"), np.sqrt(step(beyond, 0, rng.uniform(80, 260))))
    eye.window += 0.15 * step(beyond, 40, 0)


def foci(eye: Section) -> None:
    """Bright foci and hard exudates, in a retina that may be thickened without any cyst."""
    rng = eye.rng
    centre, radius = eye.site(900), between(rng, 500, 2500)
    outline = _swell(eye, centre, radius, between(rng, 5, 150), rng.uniform(0.05, 0.35))
    eye.foci += rng.uniform(0.3, 1) * outline(eye.x, eye.y).clip(0, 1)


# Each with its chance in an eye that is ill.
DISEASES: dict[str, tuple[Callable[[Section], None], float]] = {
    "drusen": (drusen, 0.17),
    "ped": (pigment_detachment, 0.28),
    "atrophy": (atrophy, 0.1),
    "scar": (scar, 0.13),
    "srf": (detachment, 0.28),
    "erm": (membrane, 0.12),
    "foci": (foci, 0.22),
    "irf": (oedema, 0.5),
    "hole": (hole, 0.02),
}
