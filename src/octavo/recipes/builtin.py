"""The built-in model's recipe: simulated scans first, then unlabelled real ones beside them."""

import logging
from collections.abc import Callable, Sequence
from dataclasses import asdict, replace
from typing import Literal

import numpy as np
import safetensors.torch
import torch

from octavo.core.arrays import Bytes, Floats
from octavo.core.errors import OctavoError
from octavo.core.scan import LabelledScan
from octavo.engine.checkpoint import Position
from octavo.engine.loop import Run, fit
from octavo.inference.any_scan import COLUMNS, DETAIL, at_best_scale
from octavo.inference.bands import BandGeometry, resized
from octavo.recipes.band import WORKING_ROWS, BandSettings, BandTask
from octavo.recipes.crops import Crops
from octavo.recipes.plan import Trained
from octavo.recipes.pseudo import perturbed, pseudo_label
from octavo.recipes.steady import Steadying
from octavo.recipes.validation import score
from octavo.simulate import SCHEME, Protocol, draw_diseases, simulate_eye
from octavo.simulate.section import between
from octavo.simulate.strays import stray_picture

log = logging.getLogger(__name__)

SETTINGS = BandSettings(lr=0.012, weight_decay=0.03, region_weight=0.7)
GEOMETRY = BandGeometry(SETTINGS.pitch, SETTINGS.block, 20, 48, working_rows=WORKING_ROWS)
SHAPES = ((6, 192, 320), (4, 384, 192))  # Crops, rows and columns; taller ones hold an oedema.
ASTRAY = (0.1, 0.3)  # For each shape; see `Crops`.
SIMULATED_SHARE = 0.85  # Of the run.
ILL, STRAYS, INVERTED, REAL = 0.62, 0.02, 0.025, 0.35  # Shares of the scans.
REDUCED, REAL_TO_STEADY = 0.75, 0.6
VALIDATION_SCANS = 32
KIN = 0.5  # The least cosine between two networks that can be averaged.

type Weights = dict[str, torch.Tensor]


def simulated(rng: np.random.Generator) -> LabelledScan:
    """An eye in any state, on any scanner, as inference would resize it."""
    patterns: tuple[Literal["macula", "disc", "circle"], ...] = "macula", "disc", "circle"
    pattern = patterns[rng.choice(3, p=[0.58, 0.37, 0.05])]
    axial = between(rng, 2.3, 5.3)
    lateral = between(rng, *((9, 24) if pattern == "disc" else (6, 16)))
    rows, columns = int(rng.uniform(1250, 1900) / axial), 768 if pattern == "circle" else 448
    protocol = Protocol(pattern, "any", rows, columns, axial, lateral)
    diseases = (
        draw_diseases(rng) if rng.random() < ILL * (1 if pattern == "macula" else 0.2) else ()
    )
    return next(simulate_eye("simulated", rng, protocol, diseases))


def _lesson(rng: np.random.Generator) -> LabelledScan:
    """A simulated scan, or now and then a picture in which nothing is to be found."""
    kind = rng.random()
    if kind > STRAYS + INVERTED:
        return simulated(rng)
    image = stray_picture(384, 448, rng) if kind < STRAYS else simulated(rng).image[::-1].copy()
    return _without_labels(image)


def _reduced(scan: LabelledScan, rng: np.random.Generator) -> LabelledScan:
    """Mostly with the detail that inference leaves. On a steep wall, that blurs layers together.

    The others stay sharp, as a user's own model sees its scans.
    """
    if rng.random() > REDUCED:
        return scan
    rows, columns = scan.image.shape
    small = np.multiply(DETAIL, rng.uniform(0.85, 1.15, 2)) * (rows, columns)
    coarse = resized(scan.image, *small.round().astype(int).tolist())
    return replace(scan, image=resized(coarse, rows, columns))


def _without_labels(image: Bytes) -> LabelledScan:
    blank = np.full((len(SCHEME.boundaries), image.shape[1]), np.nan, np.float32)
    return LabelledScan("stray", image, np.zeros_like(image), lines=blank)


def _task(
    draw: Callable[[np.random.Generator], LabelledScan], settings: BandSettings, seed: int
) -> BandTask:
    crops = [
        Crops(draw, SCHEME, GEOMETRY, shape, 64 // shape[0], 2 * seed + place, ASTRAY[place])
        for place, shape in enumerate(SHAPES)
    ]
    unseen = [simulated(np.random.default_rng([2, i])) for i in range(VALIDATION_SCANS)]

    def batch(step: int, share: float) -> tuple[Floats, Bytes]:
        turn, place = divmod(step, 3)
        return crops[1].batch(turn) if place == 2 else crops[0].batch(2 * turn + place)

    return BandTask(
        SCHEME, GEOMETRY, settings, batch, lambda segment, _: score(segment, unseen, SCHEME), seed
    )


def averaged(stored: Sequence[bytes]) -> Weights:
    """Networks that grew from one lie in one basin, and their mean has less of each one's noise."""
    states = [safetensors.torch.load(content) for content in stored]
    names = states[0] if states else ()
    kernels = [torch.cat([x[n].float().ravel() for n in names if x[n].ndim == 4]) for x in states]
    if any(torch.cosine_similarity(kernels[0], other, dim=0) < KIN for other in kernels):
        raise OctavoError("these models didn't grow from one, and have no mean; give one of them")
    return {name: torch.stack([x[name].float() for x in states]).mean(0) for name in names}


def train(unlabelled: Sequence[Bytes], run: Run, weights: Weights) -> Trained:
    """No label of a real scan is used, nor a diagnosis. `weights` are an earlier round's."""
    first = run.part("Simulation", 0, SIMULATED_SHARE if unlabelled else 1)
    settings = replace(SETTINGS, lr=0.004, adam_lr=0.0015) if weights else SETTINGS
    task = _task(lambda rng: _reduced(_lesson(rng), rng), settings, 2 * run.seed)
    if weights:
        task.network.load_state_dict(weights)
    end = fit(task, first)
    if unlabelled:
        teacher = task
        real = pseudo_label(
            unlabelled,
            lambda image: at_best_scale(image, teacher.run, SCHEME, GEOMETRY),
            run.progress,
        )
        log.info("%d of %d unlabelled scans got pseudo-labels.", len(real), len(unlabelled))

        def draw(rng: np.random.Generator) -> LabelledScan:
            if real and rng.random() < REAL:
                return _reduced(perturbed(real[rng.integers(len(real))], rng), rng)
            return _reduced(_lesson(rng), rng)

        task = _task(draw, replace(SETTINGS, lr=0.002, adam_lr=0.001), 2 * run.seed + 1)
        task.network.load_state_dict(teacher.network.state_dict())
        last = fit(task, run.part("Self-training", SIMULATED_SHARE, 1))
        later = [{**point, "step": end.step + point["step"]} for point in last.history]
        end = replace(last, step=end.step + last.step, history=end.history + later)
    return _trained(task, end)


def steady(unlabelled: Sequence[Bytes], run: Run, weights: Weights) -> Trained:
    """A last round, after which resolution matters less."""

    def draw(rng: np.random.Generator) -> LabelledScan:
        if not unlabelled or rng.random() > REAL_TO_STEADY:
            return _lesson(rng)
        image = resized(unlabelled[int(rng.integers(len(unlabelled)))], WORKING_ROWS, COLUMNS)
        return perturbed(_without_labels(image), rng)

    task = _task(draw, replace(SETTINGS, lr=0.001, adam_lr=0.0002, weight_decay=0), run.seed)
    task.network.load_state_dict(weights)
    return _trained(task, fit(Steadying(task), replace(run, stage="Steadying")))


def _trained(task: BandTask, end: Position) -> Trained:
    example = (1, 1, *GEOMETRY.block)
    return Trained(task.network, example, SCHEME, GEOMETRY, asdict(SETTINGS), end, end.history[-1])
