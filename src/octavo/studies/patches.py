"""The patch paper's analysis: what real, synthetic and combined patches teach a classifier."""

import importlib
import time
import warnings
from dataclasses import replace
from typing import Any

import numpy as np
import torch

from octavo.core.arrays import Array
from octavo.core.patches import SIZE, PatchSet
from octavo.core.scan import DataSet, LabelledScan, Scan
from octavo.draw import plots
from octavo.draw.patches import patch_sheet
from octavo.engine.checkpoint import Position
from octavo.engine.loop import Run, fit
from octavo.inference.model import Model
from octavo.inference.patches import PatchGeometry
from octavo.io.files import json_bytes
from octavo.io.pictures import encode
from octavo.measure.agreement import summarise
from octavo.measure.pairing import Pairing
from octavo.networks.classifiers import Classifier
from octavo.networks.trunk import standardise
from octavo.recipes.classifier import (
    Batch,
    ClassifierTask,
    Generated,
    Source,
    build_classifier,
    from_patches,
    in_batches,
    score,
)
from octavo.recipes.plan import Plan, Trained
from octavo.recipes.settings import Settings
from octavo.recipes.training import package
from octavo.recipes.validation import Split
from octavo.synthesis.patches.fitting import comparison_sheet
from octavo.synthesis.patches.generator import PatchGenerator
from octavo.synthesis.patches.health import nearest

TEST_PATCHES, COPY_PATCHES, UMAP_PATCHES = 20_000, 200, 2000


def compare(
    generator: PatchGenerator,
    data: DataSet,
    test: DataSet,
    recipe: str,
    settings: Settings,
    run: Run,
    scans: int,
    umap: bool,
) -> tuple[dict[str, Any], dict[str, bytes]]:
    """The figures, and the files that show them. Test scans choose nothing: last weights count."""
    rng, names = np.random.default_rng(run.seed), generator.class_names
    real, unseen = (PatchSet.of(d.scans, d.scheme, settings.patches, rng) for d in (data, test))
    exam = unseen.take(rng.permutation(len(unseen))[:TEST_PATCHES])
    scheme = data.scheme.of_boundaries(settings.patches.chosen(data.scheme))
    geometry = PatchGeometry(settings.classifier.max_step or real.max_step)
    plan, split = Plan(recipe, generator.method, run.seed, settings), Split(data, data, (), False)
    shown = [test.scans[i] for i in sorted(rng.permutation(len(test.scans))[:scans])]

    cut, made = (
        from_patches(real, settings.classifier.mirror),
        Generated(generator, len(real), run.seed),
    )
    classifiers, confusions, curves = {}, {}, {}
    diets: dict[str, list[Source]] = {"real": [cut], "synthetic": [made], "combined": [cut, made]}
    for name, sources in diets.items():
        network = build_classifier(recipe, len(names), settings.classifier, run.seed)
        task = _task(network, sources, settings, run.seed)
        own = replace(run, seconds=run.seconds / 3, started=time.monotonic())
        end = fit(task, replace(own, stage=f"Training on {name} patches"))
        scores, given = score(network, *exam)
        confusions[name] = confusion(exam[1], given, len(names))
        curves[name] = ([p["step"] for p in end.history], [p["loss"] for p in end.history])
        trained = Trained(network, (1, SIZE, SIZE), scheme, geometry, {}, Position(), None)
        errors = median_errors(Model(package(trained, split, plan)), shown, test)
        classifiers[name] = {"steps": end.step, **scores, "median_mae": errors}

    samples = generator.sample(COPY_PATCHES, run.seed)
    distance, neighbours = nearest(np.concatenate([samples[0], exam[0][:COPY_PATCHES]]), real)
    figures = {
        "recipe": recipe,
        "test_patches": len(exam[1]),
        "test_scans": len(shown),
        "classifiers": classifiers,
        "nearest_training_patch": {
            name: {"least": float(part.min()), "median": float(np.median(part))}
            for name, part in zip(
                ("synthetic", "test"), np.split(distance, [COPY_PATCHES]), strict=True
            )
        },
    }
    pairs = {
        "synthetic": samples,
        "nearest training patch": (neighbours[:COPY_PATCHES], samples[1]),
    }
    files = {
        "analysis.json": json_bytes(figures),
        "patches.png": comparison_sheet(generator, real),
        "nearest.png": encode([patch_sheet(pairs, names, 8)]),
        "losses.png": plots.png(plots.curves(curves, "Step", "Training loss")),
        "confusion.png": plots.png(
            plots.confusion_difference(
                confusions["combined"] - confusions["real"], names, "Combined minus real"
            )
        ),
    }
    if umap:
        both = real.draw(UMAP_PATCHES, rng, mirror=False), generator.sample(UMAP_PATCHES)
        files["umap.png"] = plots.png(plots.embedding(*embed(network, *both, run.seed), names))
    return figures, files


def _task(
    network: Classifier, sources: list[Source], settings: Settings, seed: int
) -> ClassifierTask:
    return ClassifierTask(network, lambda _: sources, lambda _: None, settings.classifier, seed)


def confusion(truth: Array, given: Array, classes: int) -> Array:
    """For each true class (rows), the percentage of its patches given each class."""
    counts = np.bincount(truth * classes + given, minlength=classes**2).reshape(classes, classes)
    return np.asarray(100 * counts / counts.sum(axis=1, keepdims=True).clip(1))


def median_errors(model: Model, scans: list[LabelledScan], test: DataSet) -> dict[str, float]:
    """For each boundary, the median over scans of its mean absolute error."""
    pairing = Pairing.of(model.scheme, test.scheme)
    errors: dict[str, list[float]] = {}
    for scan in scans:
        found = model.segment(Scan(scan.image[None]))
        scores = pairing.score(found.mask[0], found.boundaries[0], scan, distances=False)
        for name, summary in summarise([scores])["boundaries"].items():
            if summary["mae"] is not None:
                errors.setdefault(name, []).append(summary["mae"])
    return {name: float(np.median(values)) for name, values in errors.items()}


def embed(network: Classifier, real: Batch, made: Batch, seed: int) -> tuple[Array, Array, Array]:
    """UMAP of the last hidden layer: points, their classes, and which are synthetic."""
    patches, classes = (np.concatenate(part) for part in zip(real, made, strict=True))
    features = in_batches(lambda greys: network.eval().trunk(standardise(greys)), patches)
    threads = torch.get_num_threads()
    with warnings.catch_warnings(action="ignore", category=FutureWarning):  # About its defaults.
        umap = importlib.import_module("umap").UMAP(random_state=seed, n_jobs=1)
        points = umap.fit_transform(features)
    torch.set_num_threads(threads)  # UMAP sets OpenMP's to every core, whatever the user said.
    return points, classes, np.arange(len(classes)) >= len(real[1])
