import json
import signal
from dataclasses import replace

import numpy as np
import pytest
import torch
from conftest import phantom, run, save_set
from scipy import ndimage

import octavo
from octavo.core.errors import Stopped
from octavo.core.patches import PatchSet
from octavo.engine.loop import Run, fit, seeded
from octavo.recipes import patch
from octavo.studies import fid
from octavo.studies.patches import confusion
from octavo.synthesis.patches.gan import GanTask
from octavo.synthesis.patches.health import Health, nearest

TINY = ["gan.capacity=tiny", "gan.batch=16", "gan.snapshots=5", "patches.boundaries=0"]
OPTIONS = [word for change in TINY for word in ("--set", change)]
RNG = np.random.default_rng(0)
CLASSES = np.arange(400) % 2
PATCHES = (60 + 90 * CLASSES + RNG.normal(0, 20, 400) + RNG.normal(0, 5, (32, 32, 400))).T
PATCHES = PATCHES.clip(0, 255).astype(np.uint8)


def task_with(*changes, method="stylegan2", preset="default"):
    settings = octavo.Settings.of(preset, [*TINY, *changes]).gan
    return GanTask(method, PatchSet.of_arrays(PATCHES, CLASSES), ["a", "b"], settings, seed=0)


def speckled(seed):
    """Softer than the bare phantom, whose hard edges a tiny GAN can't draw."""
    image, mask, _ = phantom(seed, columns=384)
    speckle = np.random.default_rng(seed).gamma(16, 1 / 16, image.shape)
    return (ndimage.gaussian_filter(0.4 * image, 1.2) * speckle).astype(np.uint8), mask


@pytest.fixture(scope="module")
def one_scan(tmp_path_factory):
    return save_set(tmp_path_factory.mktemp("one"), [speckled(0)])


@pytest.fixture(scope="module")
def made(one_scan, tmp_path_factory):
    out = tmp_path_factory.mktemp("made")
    done = run(
        "synthesise",
        one_scan,
        "-o",
        out,
        "--synthesis",
        "stylegan2",
        "-n",
        200,
        "--steps",
        290,
        *OPTIONS,
        "--set=gan.path_length=0",
    )
    assert done.returncode == 0, done.stderr
    return out


def test_synthetic_patches_have_their_classes_look(made):
    with np.load(made / "patches.npz") as file:
        patches, classes = file["patches"], file["classes"]
    assert (patches.shape, patches.dtype) == ((200, 32, 32), np.uint8)
    assert np.bincount(classes).tolist() == [50] * 4
    edge = patches[classes == 0, :, 14:19].mean(axis=(0, 2))
    assert edge[:13].mean() < 0.5 * edge[18:23].mean()
    assert patches[classes == 2, 12:20].mean() < 0.6 * edge[18:23].mean()
    assert (made / "contact-sheet.png").exists()
    assert len(list((made / "octavo-progress/gan").iterdir())) == 10


@pytest.mark.parametrize("conditioning", ["one-hot", "multiply", "embedding", "hidden", "none"])
def test_each_conditioning_lets_the_class_in(conditioning):
    sides = ("generator", "discriminator")
    task = task_with(*(f"gan.{side}_conditioning={conditioning}" for side in sides))
    task.step(0, 0)
    z, noise = torch.randn(4, 64), torch.randn(4, task.generator.noise_size)
    x, labels = torch.randn(4, 1, 32, 32), [torch.full((4,), k) for k in (0, 1)]
    assert torch.equal(*(task.generator(z, k, noise) for k in labels)) == (conditioning == "none")
    assert torch.equal(*(task.discriminator(x, k) for k in labels)) == (conditioning == "none")
    assert not torch.equal(*(task.generator(z, labels[0], n) for n in (noise, -noise)))


@pytest.mark.parametrize(
    "change",
    [
        "loss=logistic",
        "loss=least-squares",
        "minibatch=discrimination",
        "penalty=0",
        "penalty_every=1",
        "path_length=0",
        "mapping_lr=0.01",
        "mixing=0",
        "capacity=incremental",
    ],
)
def test_each_option_changes_the_training(change):
    tasks = task_with(), task_with(f"gan.{change}")
    for task in tasks:
        fit(task, Run(steps=4))
    assert not torch.equal(*(task.finish().snapshots for task in tasks))


def test_the_paper_preset_has_the_papers_numbers():
    task = task_with("gan.capacity=256", "gan.snapshots=1", preset="paper")
    groups = task.duel.generator.param_groups
    assert sorted(group["lr"] for group in groups) == [5e-5, 5e-4]
    slow = min(groups, key=lambda group: group["lr"])["params"]
    assert set(slow) == set(task.generator.mapping.parameters())
    assert {group["betas"] for group in groups} == {(0, 0.999)}
    assert {layer.convolution.weight.shape[0] for layer in task.generator.layers} == {256}
    paper = octavo.Settings.of("paper").gan
    assert (paper.batch, paper.steps, paper.latent, paper.snapshots) == (64, 500_000, 128, 100)
    assert (paper.penalty, paper.penalty_every, paper.path_length_every) == (10, 2, 16)


def test_snapshots_come_evenly_from_the_last_fifth():
    task, taken = task_with(), []
    fit(task, Run(steps=100, progress=lambda *_: taken.append(int(task.memory.taken[0]))))
    assert [taken.index(k) for k in (1, 2, 3, 4)] == [84, 88, 92, 96]
    assert len(task.finish().snapshots.unique(dim=0)) == 5


@pytest.mark.parametrize("method", ["stylegan2", "dcgan"])
def test_a_gan_fits_arrays_resumes_exactly_and_is_saved(tmp_path, method):
    def stop(stage, share):
        if share == 0.9:
            signal.raise_signal(signal.SIGINT)

    def fitted(steps=30, **options):
        settings = octavo.Settings.of(changes=TINY)
        return octavo.fit_synthesiser(
            method, (PATCHES, CLASSES), steps=steps, settings=settings, **options
        )

    with pytest.raises(Stopped):
        fitted(work=tmp_path, progress=stop)
    fitted(work=tmp_path).save(tmp_path / "saved")
    patches, classes = octavo.load_synthesiser(tmp_path / "saved").sample(60, seed=3)
    assert (patches == fitted().sample(60, seed=3)[0]).all()
    patches, classes = fitted(150).sample(60, seed=3)
    assert patches[classes == 1].mean() - patches[classes == 0].mean() > 45


def test_spawned_workers_give_distinct_repeatable_samples(made):
    generator = octavo.load_synthesiser(made)
    samples = generator.dataset(32, seed=1)
    options = {"batch_size": 8, "num_workers": 2, "multiprocessing_context": "spawn"}
    spawned, alone = (
        torch.cat([x for x, _ in loader])
        for loader in (
            torch.utils.data.DataLoader(samples, **options),
            torch.utils.data.DataLoader(samples, 8),
        )
    )
    assert spawned.shape == (32, 1, 32, 32)
    assert (spawned - alone).abs().max() <= 2 / 255
    assert len(spawned.unique(dim=0)) == len(list(samples)) == 32
    assert not torch.equal(samples[0][0], generator.dataset(1, seed=2)[0][0])


@pytest.mark.parametrize(
    ("fakes", "cause"),
    [
        ((PATCHES[CLASSES] + RNG.integers(0, 4, PATCHES.shape)).astype(np.uint8), "collapsed"),
        (np.where(CLASSES[:, None, None], PATCHES, PATCHES[0] * 0 + 60), "collapsed"),
        (255 - PATCHES // 8, "diverged"),
        (RNG.permutation(PATCHES), "confuses its classes"),
    ],
)
def test_a_broken_gan_is_named(fakes, cause):
    assert Health.of((PATCHES, CLASSES), (PATCHES[:200], CLASSES[:200])).fault() is None
    assert cause in Health.of((PATCHES, CLASSES), (fakes, CLASSES)).fault()


def test_an_unsound_gan_is_refused_and_a_trial_run_is_marked(one_scan, tmp_path, caplog):
    frozen = octavo.Settings.of(
        changes=[*TINY, "gan.lr=1e-9", "gan.mapping_lr=1e-9", "gan.batch=2"]
    )
    octavo.fit_synthesiser("dcgan", one_scan, steps=2, settings=frozen)
    assert "unfit for use" in caplog.text
    with pytest.raises(octavo.OctavoError, match="the GAN"):
        octavo.synthesise(one_scan, tmp_path, 9, synthesis="dcgan", steps=300, settings=frozen)
    assert not {*tmp_path.rglob("*.npz"), *tmp_path.rglob("*.safetensors")}


def test_a_diverged_gan_reaches_no_classifier(one_scan, tmp_path):
    settings, stages = octavo.Settings.of(changes=[*TINY, "gan.lr=50"]), set()
    with pytest.raises(octavo.OctavoError, match=r"diverged|collapsed"):
        octavo.train(
            one_scan,
            tmp_path,
            recipe="patch-cifar",
            synthesis="stylegan2",
            steps=30,
            settings=settings,
            progress=lambda stage, _: stages.add(stage),
        )
    assert "Training" not in stages
    assert not {*tmp_path.rglob("model.json"), *tmp_path.rglob("*.safetensors")}


def test_the_classifier_starts_from_the_discriminators_trunk(one_scan, dataset, monkeypatch):
    gans, starts, real_fit = [], [], patch.fit_gan
    monkeypatch.setattr(patch, "fit_gan", lambda task, *a: gans.append(task) or real_fit(task, *a))

    def watch(task, run):
        starts.append({k: v.clone() for k, v in task.network.trunk.state_dict().items()})
        return fit(task, replace(run, steps=2))

    monkeypatch.setattr(patch, "fit", watch)
    settings = octavo.Settings.of(changes=[*TINY, "classifier.widths=4,8,8,12"])
    octavo.train(
        one_scan,
        recipe="patch-residual-dropout",
        synthesis="stylegan2",
        unlabelled=dataset,
        steps=20,
        settings=settings,
    )
    assert [len(task.patches.images) for task in gans] == [9, 1]
    assert gans[0].discriminator.conditioning == "none"
    torch.testing.assert_close(
        starts[0], dict(gans[0].discriminator.trunk.state_dict()), rtol=0, atol=0
    )


def test_a_copy_is_found_even_when_mirrored():
    queries = np.stack([PATCHES[7], PATCHES[9, :, ::-1], PATCHES[11] + 3])
    distance, found = nearest(queries, PatchSet.of_arrays(PATCHES, CLASSES))
    assert distance == pytest.approx([0, 0, 3], abs=0.1)
    assert (found[:2] == queries[:2]).all()


def test_confusion_is_in_percent_of_each_true_class():
    assert confusion(np.array([0, 0, 0, 0, 1]), np.array([0, 1, 1, 1, 1]), 2).tolist() == [
        [25, 75],
        [0, 100],
    ]


def test_the_analysis(made, one_scan, tmp_path):
    test = save_set(tmp_path / "test", [speckled(80)])
    options = ["--steps", 80, "--set", "classifier.batch=32"]
    done = run("analyse", made, one_scan, test, "-o", tmp_path / "out", *options)
    assert done.returncode == 0, done.stderr
    figures = json.loads((tmp_path / "out/analysis.json").read_text())
    assert figures["classifiers"]["synthetic"]["accuracy"] > 0.33
    assert figures["classifiers"]["real"]["median_mae"]["layer1_top"] < 1.5
    assert figures["nearest_training_patch"]["synthetic"]["least"] > 2
    pictures = {path.stem for path in (tmp_path / "out").glob("*.png")}
    assert pictures == {"patches", "nearest", "losses", "confusion"}
    with pytest.raises(octavo.OctavoError, match="of a training patient"):
        octavo.analyse(made, one_scan, one_scan, tmp_path / "leak", steps=1)


def test_the_distance_falls_over_training(made, one_scan):
    generator = octavo.load_synthesiser(made)
    real = octavo.real_patches(one_scan, octavo.Settings.of(changes=TINY)).draw(200, RNG, False)[0]
    distances = fid.over_training(generator, real, lambda p: p.mean(axis=2), lambda *_: None)
    assert len(distances) == 10
    assert min(distances[1:]) < 0.9 * distances[0]
    assert fid.report(generator, distances, 200)[1]["fid.png"].startswith(b"\x89PNG")


@pytest.mark.parametrize("term", ["penalty", "path_length"])
def test_each_penalty_reaches_the_weights(term):
    def after(weight):
        task = task_with(f"gan.{term}={weight}")
        with seeded(0):
            task.step(0, 0)
        network = task.discriminator if term == "penalty" else task.generator
        return torch.cat([w.grad.flatten() for w in network.parameters() if w.grad is not None])

    assert torch.equal(after(1), after(1))
    assert not torch.allclose(after(1), after(100), rtol=0.01)
