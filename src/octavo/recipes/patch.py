"""The patch recipes: an optional GAN or two, then a classifier."""

import logging
import time
from dataclasses import asdict, replace

import numpy as np
from torch import nn

from octavo.core.arrays import Bytes
from octavo.core.errors import OctavoError
from octavo.core.patches import SIZE, PatchSet, class_names
from octavo.core.scan import DataSet
from octavo.core.work import in_threads
from octavo.engine.loop import Run, fit
from octavo.inference.patches import PatchGeometry
from octavo.inference.retina import locate
from octavo.recipes.classifier import (
    Batch,
    ClassifierTask,
    Generated,
    Source,
    build_classifier,
    from_patches,
)
from octavo.recipes.generators import fitted
from octavo.recipes.plan import Plan, Trained
from octavo.recipes.validation import Split
from octavo.synthesis.base import Synthesiser
from octavo.synthesis.learned.settings import LEARNED
from octavo.synthesis.patches.fitting import fit_gan
from octavo.synthesis.patches.gan import GanTask
from octavo.synthesis.patches.generator import PatchGenerator
from octavo.synthesis.patches.settings import METHODS

log = logging.getLogger(__name__)

SYNTHETIC_SCANS = 96
VALIDATION_PATCHES = 4000


def train(split: Split, plan: Plan, run: Run) -> Trained:
    """Each GAN gets as much time as the classifier."""
    settings, scheme = plan.settings, split.training.scheme
    model_scheme = scheme.of_boundaries(settings.patches.chosen(scheme))
    names = class_names(model_scheme.boundaries)
    if scheme.regions:
        log.info("Patch models find boundaries only, and draw no regions.")

    def patches_of(data: DataSet) -> PatchSet:
        return PatchSet.of(data.scans, scheme, settings.patches, np.random.default_rng(plan.seed))

    real = {data: patches_of(data) for data in {split.at(0), split.at(1)}}
    source = "real" if plan.synthesis == "none" else settings.classifier.source
    with_gan = plan.synthesis in METHODS and source != "real"
    learns = plan.synthesis in (*METHODS, *LEARNED) and source != "real" and not plan.generator
    stages = run.stages(
        ["Pretraining"] * plan.semi_supervised + ["Fitting the GAN"] * learns + ["Training"]
    )
    if settings.gan.steps:
        stages[:-1] = [replace(stage, steps=settings.gan.steps) for stage in stages[:-1]]
    network = build_classifier(plan.recipe, len(names), settings.classifier, plan.seed)
    if plan.semi_supervised:
        plan = replace(plan, unlabelled=split.without_validation(plan.unlabelled))
        network.trunk.load_state_dict(pretrain(real[split.training], plan, stages[0]).state_dict())

    sources: dict[DataSet, list[Source]] = {data: [] for data in real}
    if with_gan:
        generator = plan.generator
        if not isinstance(generator, PatchGenerator):
            task = GanTask(plan.synthesis, real[split.training], names, settings.gan, plan.seed)
            generator = fit_gan(task, stages[-2], run.sheets())
        generated = Generated(generator, len(real[split.training]), plan.seed)
    elif source != "real":
        synthesiser = fitted(split, plan, stages[-1 - learns])
    for data, patches in real.items():
        if source != "synthetic":
            sources[data].append(from_patches(patches, settings.classifier.mirror))
        if with_gan:
            sources[data].append(generated)
        elif source != "real":
            made = patches_of(_synthesised(synthesiser.on(data), data, plan))
            sources[data].append(from_patches(made, settings.classifier.mirror))

    aside = _validation_patches(split, plan)
    trainer = ClassifierTask(
        network,
        lambda share: sources[split.at(share)],
        lambda share: aside if split.validates(share) else None,
        settings.classifier,
        plan.seed,
    )
    if settings.gan.steps:
        stages[-1] = replace(stages[-1], started=time.monotonic())
    end = fit(trainer, stages[-1])
    scored = [point for point in end.history if "accuracy" in point][:: -1 if split.rejoins else 1]
    geometry = PatchGeometry(settings.classifier.max_step or real[split.at(1)].max_step)
    return Trained(
        trainer.best,
        (1, SIZE, SIZE),
        model_scheme,
        geometry,
        asdict(settings),
        end,
        max(scored[:1] if split.rejoins else scored, key=lambda p: p["accuracy"], default=None),
    )


def _synthesised(synthesiser: Synthesiser, data: DataSet, plan: Plan) -> DataSet:
    bases = np.random.default_rng(plan.seed).permutation(max(SYNTHETIC_SCANS, len(data.scans)))
    scans = in_threads(
        lambda i: synthesiser.sample(i % len(data.scans), np.random.default_rng([plan.seed, i])),
        bases[:SYNTHETIC_SCANS],
    )
    return replace(data, scans=tuple(scans))


def _validation_patches(split: Split, plan: Plan) -> Batch | None:
    rng = np.random.default_rng(plan.seed)
    try:
        patches = PatchSet.of(split.validation, split.training.scheme, plan.settings.patches, rng)
    except OctavoError:  # None were set aside, or they lack the chosen boundaries.
        return None
    return patches.draw(VALIDATION_PATCHES, rng, mirror=False)


def unlabelled_patches(labelled: PatchSet, pictures: list[Bytes], seed: int) -> PatchSet:
    """Patches of one class from in and around the retina of every picture that shows one."""
    rng = np.random.default_rng(seed)
    images, centres = [*labelled.images, *pictures], []
    for index, (image, retina) in enumerate(zip(images, in_threads(locate, images), strict=True)):
        if retina.visible:
            columns = rng.integers(image.shape[1], size=8 * image.shape[1])
            offsets = rng.uniform(retina.top - SIZE, retina.bottom + SIZE, len(columns))
            rows = (retina.centre[columns] + offsets).clip(0, len(image) - 1)
            centres.append(
                np.column_stack([0 * rows + index, rows, columns, 0 * rows]).astype(np.int32)
            )
    if not centres:
        raise OctavoError("no scan shows a retina to pretrain on; check the pictures")
    return PatchSet(images, np.concatenate(centres))


def pretrain(labelled: PatchSet, plan: Plan, run: Run) -> nn.Module:
    """The trunk of an unconditional StyleGAN2's discriminator."""
    patches = unlabelled_patches(labelled, list(plan.unlabelled), plan.seed)
    gan = replace(
        plan.settings.gan,
        generator_conditioning="none",
        discriminator_conditioning="none",
        snapshots=1,
    )
    task = GanTask("stylegan2", patches, ["any"], gan, plan.seed, plan.settings.classifier.widths)
    fit_gan(task, run, run.sheets("pretraining"))
    return task.discriminator.trunk
