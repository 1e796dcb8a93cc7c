"""A healthy eye: fovea, disc, vessels, choroid and curvature."""

import numpy as np

from octavo.core.arrays import Floats
from octavo.core.curves import log_uniform
from octavo.simulate.scheme import BANDS, CLEAR
from octavo.simulate.section import Point, Section, between, step

DISC: Point = (4400.0, 300.0)
INNER = ("GCL", "IPL", "INL", "OPL")
RECEPTORS = ("ELM", "MZ", "EZ", "OS", "IZ")
PIGMENT = ("apex", "RPE")
CHOROID = ("BM", "capillaris", "choroid")
NEURAL = ("sheen", "RNFL", *INNER, "Henle", "ONL", *RECEPTORS)


def grow_eye(eye: Section) -> None:
    """Fill an empty section with healthy tissue."""
    # The eye's wall is at its steepest and thinnest around the disc.
    myopia = eye.rng.random() ** (1.1 if _is_peripapillary(eye) else 3)
    _layers(eye, myopia)
    _levels(eye)
    _curvature(eye, myopia)
    _sclera(eye, myopia)
    _vessels(eye)
    _slant(eye)
    _disc(eye, myopia)


def _is_peripapillary(eye: Section) -> bool:
    return eye.focus[0] > DISC[0] / 2


def _layers(eye: Section, myopia: float) -> None:
    rng, t = eye.rng, eye.thickness
    r = eye.distance((0, 0)) * log_uniform(rng, 1.3)

    def ring(radius: float, width: float) -> Floats:
        return np.asarray(np.exp(-(((r - radius) / width) ** 2)))

    kept = rng.uniform(0, 0.35) * (rng.random() < 0.3)  # Some foveas are shallow.
    pit = 1 - (1 - kept) * ring(0, rng.uniform(380, 620)) ** rng.uniform(0.7, 1.3)
    outer_pit = 1 - (0.93 - kept) * ring(0, rng.uniform(260, 460))
    fibres = rng.uniform(0.35, 0.8) if rng.random() < 0.12 else log_uniform(rng, 1.3)
    d = eye.distance(DISC).clip(900)
    arcuate = (((eye.y - DISC[1]) / d) ** 2) ** rng.uniform(1, 2.5) - 0.4
    # The layer thins fastest towards the fovea, which no fibre from farther out crosses.
    falloff = 0.95 - rng.uniform(0, 0.6) * step(r, 1500, 4000) * (d > 1750)
    spread = (1750 / d) ** falloff * (1 + rng.uniform(0.6, 1.2) * arcuate)
    t["RNFL"] += fibres * 94 * spread * (1 - ring(0, 1300))
    bundles = (0.3 * rng.random() * eye.noise(3500) + 0.12) * step(d, 4500, 2500)
    t["RNFL"] *= np.exp(0.06 * eye.noise(400) + bundles)
    t["sheen"] += rng.uniform(5, 9)
    t["GCL"] += (23 + 33 * ring(1150, 1050)) * pit**1.3 * min(fibres + 0.25, 1)
    t["IPL"] += (24 + 17 * ring(1300, 1700)) * (0.12 + 0.88 * pit)
    t["INL"] += (23 + 16 * ring(1200, 1700)) * (0.15 + 0.85 * outer_pit * pit**0.4)
    t["OPL"] += (20 + 7 * ring(1100, 1700)) * (0.25 + 0.75 * outer_pit)
    t["Henle"] += 7 + 13 * ring(700, 1500)
    t["ONL"] += 27 + 17 * ring(0, 4000) + 30 * ring(0, 520)
    t["ELM"] += 8
    t["MZ"] += 13 + 4 * ring(0, 3000) + 5 * ring(0, 400)
    t["EZ"] += 14
    t["OS"] += 8 + 3 * ring(0, 2500) + 12 * ring(0, 380)
    t["IZ"] += 10
    t["apex"] += 6
    t["RPE"] += 18
    t["BM"] += 6
    t["capillaris"] += 14
    t["choroid"] += between(rng, 90, 400) * (1 - 0.8 * myopia) * (0.75 + 0.3 * ring(0, 3000))
    t["choroid"] *= np.exp(0.14 * eye.noise(3000) + 0.04 * eye.noise(700))
    t["choroid"] *= 0.45 + 0.55 * step(d, 800, 3000)

    for name in NEURAL[1:] + PIGMENT:
        t[name] *= np.exp(rng.normal(0, 0.1) + 0.045 * eye.noise(2000))
    eye.scale(NEURAL[:8], log_uniform(rng, 1.1))
    eye.scale(NEURAL[2:8], 1 - 0.3 * myopia * (0.5 + 0.5 * step(r, 1000, 4000)))
    # Capillaries make the OPL's edges ragged, and a slanted beam lights up Henle's fibres.
    for upper, lower, size in (("INL", "OPL", 0.09), ("OPL", "Henle", 0.12), ("IPL", "INL", 0.04)):
        shift = size * rng.random() * eye.noise(220) * np.minimum(t[upper], t[lower])
        t[upper], t[lower] = t[upper] + shift, t[lower] - shift
    lit = step(eye.noise(3500), 0.3, 1.5) * rng.random() * t["Henle"] * outer_pit
    t["OPL"], t["Henle"] = t["OPL"] + lit, t["Henle"] - lit


def _levels(eye: Section) -> None:
    rng, level = eye.rng, eye.level
    for name in BANDS:
        level[name] += rng.normal(0, 0.022)
    for name in ("RNFL", "EZ", "IZ", "OPL"):
        level[name] += 0.03 * eye.noise(1500)
    level["RNFL"] += rng.uniform(-0.1, 0.08)
    eye.blend(["RNFL"], level["GCL"], 0.35 * step(eye.thickness["RNFL"], 15, 0))
    level["sheen"] = level["RNFL"] + rng.uniform(-0.08, 0.08) + 0.04 * eye.noise(500)
    # Fibres and their surface mirror the beam: they dim where they slant, and glint where not.
    slant = rng.uniform(-0.5, 0.7) + 0.3 * eye.noise(2500)
    eye.blend(["RNFL", "sheen"], level["IPL"], slant.clip(0, 0.85))
    level["sheen"] += rng.uniform(0, 0.2) * step(eye.noise(1500), 0.3, 1.2)
    eye.blend(["sheen"], 0.45, rng.random() * step(eye.distance((0, 0)), 700, 200))
    eye.blend(["GCL"], level["IPL"], rng.uniform(-0.3, 1.1))
    # What is left of the inner layers in the pit can hardly be seen.
    eye.blend(INNER, level["ONL"], rng.random() * step(eye.distance((0, 0)), 380, 120))
    eye.blend(["Henle"], level["OPL"], rng.uniform(-0.3, 0.35))
    eye.blend(["ELM"], level["MZ"], rng.uniform(-0.1, 0.8))
    eye.blend(["EZ"], level["OS"], rng.uniform(-0.5, 0.75))
    eye.blend(["OS"], level["IZ"], rng.uniform(-0.4, 0.5))
    eye.blend(["IZ"], level["OS"], rng.uniform(-0.3, 0.8))
    eye.blend(["apex"], level["RPE"], rng.uniform(-0.8, 1))
    eye.blend(["BM"], level["capillaris"], rng.uniform(0, 1))
    inner, choroid = rng.uniform(-0.12, 0.07), rng.uniform(-0.13, 0.08)
    for name in NEURAL[:10]:
        level[name] += inner * level[name] / 0.6
    for name in CHOROID:
        level[name] += choroid


def _curvature(eye: Section, myopia: float) -> None:
    rng, x, y = eye.rng, eye.x - eye.focus[0], eye.y - eye.focus[1]
    tilt = rng.normal(0, 0.03 + 0.15 * myopia, 2)
    eye.floor += tilt[0] * x + tilt[1] * y
    eye.floor -= (rng.uniform(-0.4, 1.4) + 5.5 * myopia * rng.random()) * 1e-5 * (x**2 + y**2)
    if _is_peripapillary(eye):  # The beam enters aslant, which bends the wall's picture.
        eye.floor -= rng.uniform(0, 4.5) * 1e-5 * (x**2 + y**2)
    eye.floor += (7 + 45 * myopia) * rng.random() * eye.noise(3500) + 0.8 * eye.noise(400)
    eye.floor += 400 * myopia * rng.random() * np.exp(-eye.distance(DISC) / 1500)


def _sclera(eye: Section, myopia: float) -> None:
    """Through a thin choroid the sclera shines, and a long eye's is seen to its far side."""
    rng = eye.rng
    eye.sclera += myopia * rng.uniform(0, 0.45) * step(eye.thickness["choroid"], 220, 40)
    eye.wall += between(rng, 450, 1100) * (1 - 0.75 * myopia) * np.exp(0.2 * eye.noise(4000))


def _vessels(eye: Section) -> None:
    rng, d = eye.rng, eye.distance(DISC).clip(200)
    angle = np.arctan2(eye.y - DISC[1], eye.x - DISC[0]) + 0.16 * eye.noise(2200)
    # The great vessels leave the disc upwards and downwards, and arch around the macula.
    spread = np.repeat([0.25, 0.8], [9, 7])[:, None]
    courses = rng.choice([-1, 1], (16, 1)) * rng.normal(1.7, spread).clip(0.2, 2.7)
    radius = rng.uniform(20, 75, (16, 1)) * (1750 / d.clip(1200)) ** 0.35
    great = np.sqrt((radius**2 - (d * (angle - courses)) ** 2).clip(0).max(axis=0))
    small = np.sqrt((rng.uniform(12, 30) ** 2 - (230 * eye.noise(1300)) ** 2).clip(0))
    small *= step(eye.distance((0, 0)), 400, 1000) * step(eye.noise(1500), -0.6, 0.4)
    eye.thickness["RNFL"] += rng.uniform(0, 0.5) * great
    # A thick layer of fibres is streaky, and dims what lies under it.
    thick = step(eye.thickness["RNFL"], 50, 200)
    eye.level["RNFL"] += 0.04 * rng.random() * thick * eye.noise(90)
    shade = thick * (rng.uniform(0, 0.16) + 0.04 * rng.random() * eye.noise(130))
    for name in (*NEURAL[2:], *PIGMENT):
        eye.level[name] -= shade
    eye.window -= shade
    eye.vessels += [
        (great, rng.uniform(0.15, 0.6) * step(great, 0, 40)),
        (small, rng.uniform(0.05, 0.4) * step(small, 0, 25)),
    ]


def _slant(eye: Section) -> None:
    """Where the wall is steep, fibres and photoreceptors mirror the beam away, and fade."""
    rng, level = eye.rng, eye.level
    run = np.hypot(np.gradient(eye.x), np.gradient(eye.y))
    steep = step(np.abs(np.gradient(eye.floor)) / run, 0.04, between(rng, 0.15, 0.5))
    inner = (level["GCL"] + level["IPL"]) / 2 - rng.uniform(-0.02, 0.06)
    eye.blend(("sheen", "RNFL"), inner, rng.uniform(0.5, 1.2) * steep.clip(0, 0.85))
    eye.blend(("GCL", "IPL"), inner, rng.uniform(0.3, 1) * steep)
    eye.blend(("ELM", "EZ", "OS", "IZ"), level["MZ"], rng.uniform(0, 0.7) * steep)


def _disc(eye: Section, myopia: float) -> None:
    rng, t = eye.rng, eye.thickness
    radius = rng.uniform(600, 1000)
    beyond = eye.distance(DISC) - radius * (1 + 0.05 * eye.noise(1500))
    eye.disc = step(beyond, 15, -15)

    # A crescent of bare sclera, mostly in myopic eyes.
    crescent = (120 + 900 * myopia) * rng.random() * (0.6 + 0.5 * eye.noise(3000)).clip(0)
    bare = step(beyond - crescent, 120, 0)
    eye.scale(("Henle", "ONL", *RECEPTORS), 1 - step(beyond - crescent, rng.uniform(120, 400), -40))
    eye.scale(PIGMENT, (1 - rng.uniform(0.5, 1) * bare) * (1 - eye.disc))
    eye.scale(CHOROID, step(beyond - 0.5 * crescent, -30, rng.uniform(60, 500)))
    eye.window += rng.uniform(0.05, 0.25) * bare
    taper = step(beyond, rng.uniform(100, 450), rng.uniform(-200, 20))
    t["RNFL"] += rng.uniform(0.3, 1.3) * 140 * taper
    eye.scale(INNER, 1 - taper)
    swollen = rng.uniform(0, 250) * (rng.random() < 0.25)
    t["RNFL"] += swollen * step(beyond, 700, -300) + 14 * step(beyond, 400, 0) * eye.noise(350)
    eye.blend(("sheen", "RNFL"), rng.uniform(0.5, 0.75), step(beyond, 300, -200))

    width = radius * rng.uniform(0.35, 1.05)
    hollow = step(eye.distance((DISC[0] + rng.normal(0, 120), DISC[1])), width, rng.random() * 200)
    eye.cup = rng.uniform(60, 700) * hollow * np.exp(0.1 * eye.noise(400))
    eye.window += eye.disc * (0.04 * eye.noise(200) + 0.07 * eye.noise(800) - 0.03)

    if rng.random() < 0.3:  # The back of the vitreous, lying on the retina or lifted off it.
        lift = between(rng, 30, 500) * (eye.noise(7000) + rng.uniform(-0.3, 1)).clip(0)
        if rng.random() < 0.5:  # Still held at the fovea.
            lift = np.minimum(lift + 60, between(rng, 0.05, 0.5) * eye.distance((0, 0)))
        level = rng.uniform(0.1, 0.65) + 0.08 * eye.noise(900)
        eye.membranes.append((lift, np.where(lift > 0, level, CLEAR)))
