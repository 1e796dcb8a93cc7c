"""One run of a study: fit or find its generator, train a model, and score it for each patient."""

import hashlib
import shutil
import time
from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

import octavo
from octavo import synthesis
from octavo.core.errors import OctavoError
from octavo.core.patches import PatchSet, class_names
from octavo.core.scan import DataSet, LabelledScan, Scan
from octavo.core.work import in_threads
from octavo.draw import overlays, plots
from octavo.engine.loop import Run
from octavo.inference.model import Model
from octavo.io.files import move
from octavo.io.models import PROGRESS
from octavo.io.pictures import encode
from octavo.measure.agreement import summarise
from octavo.measure.pairing import Pairing
from octavo.networks.classifiers import Classifier
from octavo.recipes import training
from octavo.recipes.classifier import score
from octavo.recipes.plan import Plan
from octavo.recipes.settings import PATCH_RECIPES
from octavo.recipes.validation import Split
from octavo.studies import fid
from octavo.studies.design import Choices, Protocol
from octavo.studies.folds import Selection
from octavo.studies.patches import UMAP_PATCHES, confusion, embed
from octavo.synthesis.learned.generator import ScanGenerator, fit_generator
from octavo.synthesis.learned.settings import LEARNED
from octavo.synthesis.patches.fitting import comparison_sheet, fit_gan
from octavo.synthesis.patches.gan import GanTask
from octavo.synthesis.patches.generator import PatchGenerator
from octavo.synthesis.patches.settings import METHODS, GanSettings

PATCHES_EACH = 2000  # Test patches for each patient.
SHOWN = 4


def key_of(*inputs: object) -> str:
    """A name that changes with anything that a result depends on."""
    return hashlib.sha256(repr(inputs).encode()).hexdigest()[:16]


def plan_of(choices: Choices, scans: Selection, seed: int) -> Plan:
    """Refuses choices that don't go together."""
    recipe = "band" if choices.recipe == "default" else choices.recipe
    pictures = [scan.image for scan in scans.unlabelled]
    method, pretrained = synthesis.known(choices.synthesis, recipe), not choices.from_scratch
    settings = choices.settings.used_by(recipe, method)
    if recipe in PATCH_RECIPES:
        settings.patches.chosen(scans.training.scheme)
    if settings.classifier.source == "real" and not pictures:  # No GAN, so such rows share a run.
        settings = replace(settings, gan=GanSettings())
    return Plan(recipe, method, seed, settings, pictures, pretrained and recipe == "band")


@dataclass(frozen=True)
class Cell:
    """`run` holds the budget, and the generator's seed; the plan's seed is the model's."""

    protocol: Protocol
    plan: Plan
    scans: Selection
    run: Run

    @property
    def learns(self) -> bool:
        """Whether a generator is fitted."""
        used = self.plan.settings.classifier.source != "real"
        return used and self.plan.synthesis in (*LEARNED, *METHODS)

    @property
    def trains(self) -> bool:
        """Whether anything that is asked for needs a model."""
        return bool({*self.protocol.metrics, *self.protocol.figures} - {"fid", "samples", ""})

    @property
    def seconds(self) -> tuple[float, float]:
        """For the generator and for the model. Every method has the same time in all."""
        share = self.protocol.generator_share if self.trains else 1
        fitting = self.run.seconds * share * self.learns
        return fitting, (self.run.seconds - fitting) * self.trains

    @cached_property
    def generator_key(self) -> str:
        """Equal for runs that can share a generator."""
        plan, run = self.plan, self.run
        own = plan.settings.patches, plan.settings.gan, plan.settings.generator
        targets = [s.digest() for s in self.scans.unlabelled if plan.synthesis == "registration"]
        data = self.scans.fitting.digest(), Model.builtin().hash, octavo.__version__
        return key_of(plan.synthesis, own, data, targets, run.seed, run.steps, self.seconds[0])

    @cached_property
    def key(self) -> str:
        """Equal for runs that would give the same result."""
        data = [part.digest() for part in (self.scans.training, self.scans.scored)]
        asked = [
            getattr(self.protocol, k) for k in ("metrics", "figures", "test_scans", "fid_patches")
        ]
        others = [scan.digest() for scan in self.scans.unlabelled]
        return key_of(
            self.generator_key,
            self.plan,
            data,
            others,
            asked,
            self.seconds,
            self.scans.scored.spacing,
        )

    @property
    def class_names(self) -> Sequence[str]:
        """Of its patches."""
        scheme = self.scans.training.scheme
        return class_names(
            [scheme.boundaries[i] for i in self.plan.settings.patches.chosen(scheme)]
        )

    def patches(self, data: DataSet) -> PatchSet:
        """A data set's patches, as this run cuts them."""
        rng = np.random.default_rng(self.run.seed)
        return PatchSet.of(data.scans, data.scheme, self.plan.settings.patches, rng)

    def generator(self, store: Path, run: Run) -> ScanGenerator | PatchGenerator:
        """Loaded from the store, so that a shared one is the same as a fresh one."""
        plan, folder = self.plan, store / self.generator_key
        kind = PatchGenerator if plan.synthesis in METHODS else ScanGenerator
        if not folder.exists():
            made: ScanGenerator | PatchGenerator
            data, run = self.scans.fitting, replace(run, stage="Fitting the generator")
            if plan.synthesis in METHODS:
                task = GanTask(
                    plan.synthesis,
                    self.patches(data),
                    self.class_names,
                    plan.settings.gan,
                    run.seed,
                )
                made = fit_gan(task, run, None)
            else:
                made = fit_generator(
                    plan.synthesis, data, plan.settings.generator, run, plan.unlabelled
                )
            _keep(made, folder)
        return kind.load(folder)

    def perform(
        self, store: Path, work: Path, features: Callable[[], fid.Features]
    ) -> tuple[dict[str, Any], dict[str, bytes]]:
        """The run's figures, and its pictures. Nothing that is scored is seen before the end."""
        plan, asked = self.plan, {*self.protocol.metrics, *self.protocol.figures}
        run = replace(self.run, started=time.monotonic(), folder=work, fingerprint=self.key)
        figures: dict[str, Any] = {"patients": defaultdict(dict)}
        pictures: dict[str, bytes] = {}
        if self.learns:
            generator = self.generator(store, replace(run, seconds=self.seconds[0]))
            plan = replace(plan, generator=generator)
        if self.trains:
            run = replace(run, seconds=self.seconds[1], started=time.monotonic())
            split = Split(self.scans.training, self.scans.training, (), False)
            trained = training.train_on(split, plan, replace(run, seed=plan.seed))
            figures["steps"] = trained.end.step
            if isinstance(trained.network, Classifier):
                self._classify(trained.network, plan, figures, pictures)
            if asked & {"dice", "hausdorff", "hausdorff95", "mae", "segmentation"}:
                self._segment(Model(training.package(trained, split, plan)), figures, pictures)
        if isinstance(plan.generator, PatchGenerator):
            real, rng = self.patches(self.scans.fitting), np.random.default_rng(0)
            if "fid" in asked:
                patches = real.draw(self.protocol.fid_patches, rng, mirror=False)[0]
                figures["fid"] = fid.over_training(
                    plan.generator, patches, features(), run.progress
                )
            if "samples" in asked:
                pictures["samples"] = comparison_sheet(plan.generator, real)
                for sheet in sorted((work / PROGRESS).glob("pretraining/*.png"))[-1:]:
                    pictures["unconditional"] = sheet.read_bytes()
        elif "samples" in asked and plan.synthesis not in METHODS:
            pictures["samples"] = self._samples(plan)
        return figures, pictures

    def _by_patient(self, scans: list[LabelledScan]) -> dict[str, list[LabelledScan]]:
        groups = defaultdict(list)
        for scan in scans:
            groups[scan.patient or ""].append(scan)
        return groups

    def _classify(
        self, network: Classifier, plan: Plan, figures: dict[str, Any], pictures: dict[str, bytes]
    ) -> None:
        scored, rng, answers = self.scans.scored, np.random.default_rng(0), []
        for patient, scans in self._by_patient(list(scored.scans)).items():
            try:
                patches = self.patches(replace(scored, scans=tuple(scans)))
            except OctavoError:  # This patient's scans lack the chosen boundaries.
                continue
            exam = patches.take(rng.permutation(len(patches))[:PATCHES_EACH])
            scores, given = score(network, *exam)
            figures["patients"][patient] |= scores
            answers.append(np.stack([exam[1], given]))
        names = self.class_names
        if "confusion" in self.protocol.figures and answers:
            truth, given = np.hstack(answers)
            figures |= {"classes": names, "confusion": confusion(truth, given, len(names)).tolist()}
        if "umap" in self.protocol.figures and isinstance(plan.generator, PatchGenerator):
            count = min(UMAP_PATCHES, self.protocol.fid_patches)
            real = self.patches(self.scans.fitting).draw(count, rng, mirror=False)
            points = embed(network, real, plan.generator.sample(count), plan.seed)
            pictures["umap"] = plots.png(plots.embedding(*points, names))

    def _segment(self, model: Model, figures: dict[str, Any], pictures: dict[str, bytes]) -> None:
        data = self.scans.scored
        places = np.linspace(0, len(data.scans) - 1, self.protocol.test_scans or len(data.scans))
        scans = [data.scans[i] for i in np.unique(places.round().astype(int))]
        pairing = Pairing.of(model.scheme, data.scheme)
        distances = self.protocol.asks_for("missed")

        def compare(scan: LabelledScan) -> Any:
            found = model.segment(Scan(scan.image[None]))
            return pairing.score(found.mask[0], found.boundaries[0], scan, distances, data.spacing)

        for patient, own in self._by_patient(scans).items():
            summary = summarise(list(in_threads(compare, own)))
            parts = [("", summary), *summary["labels"].items(), *summary["boundaries"].items()]
            figures["patients"][patient] |= {
                f"{metric} {name}".strip(): value
                for name, values in parts
                for metric, value in values.items()
                if self.protocol.asks_for(metric) and value is not None
            }
        if "segmentation" in self.protocol.figures:
            tiles = []
            for scan in _telling(scans, data):
                found = model.segment(Scan(scan.image[None]))
                tiles += [("labels", overlays.labelled(scan, data.scheme))]
                tiles += [("model", overlays.result_picture(Scan(scan.image[None]), found))]
            pictures["segmentation"] = encode([overlays.sheet(tiles, across=4)])

    def _samples(self, plan: Plan) -> bytes:
        data = self.scans.training
        generator = plan.generator
        if not isinstance(generator, ScanGenerator):
            generator = fit_generator(plan.synthesis, data, plan.settings.generator, self.run)
        base = _telling(list(data.scans), data)[0]
        source, place = generator.on(data), data.scans.index(base)
        made = [source.sample(place, np.random.default_rng(i)) for i in range(SHOWN - 1)]
        scans = [replace(base, name="base"), *(replace(scan, name="sample") for scan in made)]
        return encode([overlays.contact_sheet(scans, data.scheme)])


def _telling(scans: list[LabelledScan], data: DataSet) -> list[LabelledScan]:
    """A few scans to show: diseased ones, where there are any."""
    shown = [scan for scan in scans if scan.is_diseased(data.scheme)] or scans
    return shown[:: -(-len(shown) // SHOWN)]


def _keep(generator: ScanGenerator | PatchGenerator, folder: Path) -> None:
    """Where two tasks of an array have fitted the same generator, the first one's stands."""
    own = folder.with_name(f".{folder.name}-{key_of(time.time_ns(), id(generator))}")
    generator.save(own)
    try:
        move(own, folder)
    except OSError, OctavoError:
        if not folder.exists():
            raise
        shutil.rmtree(own)
