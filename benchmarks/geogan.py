"""What a fitted GeoGAN's samples are like, and how well its shape network judges.

python benchmarks/geogan.py GENERATOR SET [MODEL]

GENERATOR was fitted on SET/train, and MODEL trained on it. SET/test holds other patients.
"""

import json
import sys
import time

import numpy as np
import torch
from scipy import ndimage, optimize

import octavo
from octavo.core.warp import warp_labels
from octavo.core.work import in_threads
from octavo.synthesis.learned import shapes
from octavo.synthesis.learned.bases import deformed

SAMPLES = 60


def dice(first, second):
    """Of two masks, which may be soft."""
    return float(2 * (first * second).sum() / max(first.sum() + second.sum(), 1))


def aligned_dice(base, sample, rows, columns):
    """Under the best affine map, sought from the one nearest to the true displacement."""
    every = sample.sum() // 3000 + 1
    y, x = (axis[::every] for axis in np.nonzero(sample))
    middle, spread = np.array([y.mean(), x.mean()]), np.array([y.std(), x.std()]) + 1
    points = np.column_stack([(np.column_stack([y, x]) - middle) / spread, np.ones(len(y))])
    start = np.linalg.lstsq(points, np.column_stack([rows[y, x], columns[x]]), rcond=None)[0]
    soft, area, total = base.astype(np.float32), base.sum(), sample.sum()

    def loss(numbers):
        matrix = numbers.reshape(3, 2)
        overlap = ndimage.map_coordinates(soft, (points @ matrix).T, order=1).sum()
        return (
            -2 * every * overlap / (total + area * spread.prod() / abs(np.linalg.det(matrix[:2])))
        )

    simplex = start.ravel() + 4 * np.eye(7, 6, -1)
    options = {"initial_simplex": simplex, "maxfev": 800, "xatol": 0.05}
    matrix = optimize.minimize(loss, simplex[0], method="Nelder-Mead", options=options).x.reshape(
        3, 2
    )
    grid = (np.moveaxis(np.indices(base.shape), 0, -1) - middle) / spread @ matrix[:2] + matrix[2]
    return dice(ndimage.map_coordinates(base, np.moveaxis(grid, -1, 0), order=0), sample)


@torch.no_grad()
def samples(generator, model):
    """Folds, order, novelty and fit, on samples of the bases that hold fluid."""
    engine, layers = generator.engine, len(generator.scheme.layers)
    wet = [base for base in generator.bases if base.scan.is_diseased(generator.scheme)]
    table = []
    for index in range(SAMPLES):
        base, source = wet[index * len(wet) // SAMPLES], torch.Generator().manual_seed(index)
        rows, columns = engine.reading(base, engine.draft(base, source))
        scans = base.scan, deformed(base, rows, columns)
        before, after = (scan.mask > layers for scan in scans)
        anatomy = warp_labels(base.anatomy, rows, columns)
        anatomy[anatomy > layers + engine.supplied] = 0
        row = {
            "folded": np.mean(np.diff(rows, axis=0) * np.gradient(columns) <= 0),
            "out_of_order": np.mean((anatomy > 0) & (anatomy < np.maximum.accumulate(anatomy))),
            "aligned_dice": aligned_dice(before, after, rows, columns) if after.any() else 0,
            "area_ratio": after.sum() / before.sum(),
            "count_ratio": ndimage.label(after)[1] / ndimage.label(before)[1],
        }
        for name, scan in zip(("on_bases", "on_samples"), scans, strict=True) if model else ():
            row[name] = dice(octavo.segment(scan.image, model).mask[0] > layers, scan.mask > layers)
        table.append(row)
    columns = {name: [row[name] for row in table] for name in table[0]}
    spreads = ("aligned_dice", "area_ratio", "count_ratio")
    return {
        name: np.quantile(values, [0.1, 0.5, 0.9]).tolist() if name in spreads else np.mean(values)
        for name, values in columns.items()
    }


@torch.no_grad()
def shape_network(generator, data):
    """On every ordered pair of labels: how often a real pair outscores its corrupted copy."""
    engine, rng = generator.engine, np.random.default_rng(0)
    beliefs, trusted = [], []
    for base in generator.on(data).bases:
        maps = engine.frame_of(base)[0, 1:]
        held = torch.nonzero(maps.sum(dim=(1, 2)) > shapes.PRESENT)[:, 0]
        labels = torch.tensor([[i, j] for i in held for j in held if i != j])
        if len(labels):
            rows = rng.uniform(10, 20, len(labels)) * rng.choice([-1, 1], len(labels))
            shares = np.eye(2)[rng.integers(2, size=len(labels))] * rows[:, None]
            shares = torch.tensor(shares / len(base.anatomy) / engine.framing.height).float()
            kinds = maps[labels], maps[labels].flip(1), shapes.displaced(maps[labels], shares)
            beliefs.append([shapes.belief(engine.shapes, k, labels[:, 0]) for k in kinds])
            trusted += [base.trusted] * len(labels)
    real, swapped, moved = np.hstack(beliefs)
    return {
        "pairs": len(real),
        "of_unflagged_scans": np.mean(trusted),
        "beats_swapped": np.mean(real > swapped),
        "beats_displaced": np.mean(real > moved),
        "alone": {
            "real_accepted": np.mean(real > 0.5),
            "swapped_refused": np.mean(swapped < 0.5),
            "displaced_refused": np.mean(moved < 0.5),
        },
    }


def speed(generator):
    """Samples a second, on every core."""
    made = generator.dataset(200)
    made.scan(0)
    start = time.perf_counter()
    return len(list(in_threads(made.scan, range(len(made))))) / (time.perf_counter() - start)


if __name__ == "__main__":
    fitted = octavo.load_synthesiser(sys.argv[1], f"{sys.argv[2]}/train")
    trained = octavo.Model.load(sys.argv[3]) if sys.argv[3:] else None
    figures = {"steps": fitted.record["steps"], "scans_per_second": speed(fitted)}
    figures |= shape_network(fitted, octavo.read_dataset(f"{sys.argv[2]}/test")) | samples(
        fitted, trained
    )
    print(json.dumps(figures, indent=1))
