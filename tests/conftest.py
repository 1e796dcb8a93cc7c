import functools
import os
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from filelock import FileLock
from hypothesis import settings
from PIL import Image

import octavo
from octavo.synthesis.learned.settings import LEARNED

os.environ["OMP_NUM_THREADS"] = "1"  # Tests run side by side, one on each core.
os.environ["ORT_DISABLE_TELEMETRY"] = "1"  # Some tests import ONNX Runtime themselves.
settings.register_profile("quick", max_examples=40, deadline=None, derandomize=True, database=None)
settings.load_profile("quick")

REAL = Path(__file__).parents[2] / "shared" / "data"
TINY = {
    "generator": [
        "generator.frame=32,64",
        "generator.crop=32,64",
        "generator.widths=4,4,8,8,8,8",
        "generator.shape_widths=4,4,4,4,4",
        "generator.baseline_widths=8,8,8,8",
        "generator.critic_widths=4,8",
        "generator.batch=4",
    ],
    "unet": ["unet.widths=8,8,8", "unet.batch=2", "unet.crop=64"],
    "gan": ["gan.capacity=tiny", "gan.batch=4", "gan.snapshots=1", "gan.latent=8"],
    "classifier": ["classifier.widths=4,8,8,16", "classifier.batch=8"],
    "patches": ["patches.boundaries=0,3", "patches.stride=32"],
}
GREYS = np.array([0, 60, 120, 180, 240, 255], np.uint8)


def tiny_options(synthesis):
    """For `train`: a tiny generator, and the tiny network that learns from it."""
    of_patches = synthesis in ("stylegan2", "dcgan")
    groups = ("gan", "classifier", "patches") if of_patches else ("generator", "unet")
    return {
        "recipe": "patch-residual" if of_patches else "unet",
        "synthesis": synthesis,
        "settings": octavo.Settings.of("default", [change for k in groups for change in TINY[k]]),
    }


def phantom(seed, rows=128, columns=192, fluid=False, disc=False):
    """A scan, its mask (three layers, 4 fluid, 5 disc) and its exact boundaries."""
    rng = np.random.default_rng(seed)
    x, y = np.linspace(-1, 1, columns), np.arange(rows)[:, None] + 0.5
    top = rows * 0.3 + rng.uniform(-8, 8) * x + 3 * np.sin(3 * x + rng.uniform(0, 6))
    thickness = [[0], [10], [24], [9]] * (1 + 0.15 * np.sin(2 * x + rng.uniform(0, 6, (4, 1))))
    lines = top + np.cumsum(thickness, axis=0)
    mask = sum((y >= line).astype(np.uint8) for line in lines) % 4
    if fluid:
        middle = (lines[1] + lines[2]) / 2
        mask[((y - middle) / 7) ** 2 + ((x - rng.uniform(-0.6, -0.4)) / 0.15) ** 2 < 1] = 4
    if disc:
        mask[(mask > 0) & (np.abs(x - rng.uniform(0.3, 0.5)) < 0.15)] = 5
    image = np.array([25, 170, 95, 220, 30, 135])[mask] + rng.normal(0, 12, mask.shape)
    return image.clip(0, 255).astype(np.uint8), mask, lines


def save_set(folder, masks, encode=lambda m: Image.fromarray(GREYS[m]), suffix=".png", **options):
    """Write a data set from (image, mask, ...) tuples, with scans named p0_0, p0_1, p1_2..."""
    (folder / "images").mkdir(parents=True)
    (folder / "masks").mkdir()
    for i, (image, mask, *_) in enumerate(masks):
        Image.fromarray(image).save(folder / "images" / f"p{i // 2}_{i}.png")
        encode(mask).save(folder / "masks" / f"p{i // 2}_{i}{suffix}", **options)
    return folder


def command(*words):
    return [sys.executable, "-m", "octavo", *map(str, words)]


def run(*words):
    return subprocess.run(command(*words), capture_output=True, text=True, check=False)


@pytest.fixture(scope="session")
def dataset(tmp_path_factory):
    scans = [phantom(i, fluid=i % 2, disc=i % 3 > 0) for i in range(8)]
    return save_set(tmp_path_factory.mktemp("data"), scans)


@pytest.fixture(scope="session")
def model(dataset, tmp_path_factory, worker_id):
    """Trained by the first worker that needs it."""
    own = tmp_path_factory.getbasetemp()
    shared = (own if worker_id == "master" else own.parent) / "trained"
    with FileLock(shared.with_suffix(".lock")):
        if not (shared / "model.json").exists():
            octavo.train(dataset, shared, steps=300)
    return shutil.copytree(shared, own / "model")


@pytest.fixture(scope="session")
def generators(dataset):
    """Any method of whole scans by name, fitted once on `dataset`."""
    data = octavo.read_dataset(dataset)

    @functools.cache
    def fitted(name):
        if name not in LEARNED:
            return octavo.fit_synthesiser(name, data)
        # cGAN has to learn to paint before picture and mask can fit.
        steps, more = (180, ["generator.lr=0.008"]) if name == "cgan" else (10, [])
        settings = octavo.Settings.of("default", TINY["generator"] + more)
        return octavo.fit_synthesiser(name, data, steps=steps, settings=settings)

    return fitted


@pytest.fixture
def results(model, tmp_path):
    """Four B-scans and a volume of five, segmented."""
    (scans := tmp_path / "scans").mkdir()
    for place in range(4):
        Image.fromarray(phantom(30 + place)[0]).save(scans / f"s{place}.png")
    pages = [Image.fromarray(phantom(40 + place)[0]) for place in range(5)]
    pages[0].save(scans / "volume.tif", save_all=True, append_images=pages[1:])
    facts = octavo.Facts(lateral_um=30, slice_um=1400)
    octavo.segment_files(scans, tmp_path / "results", model, facts=facts)
    return tmp_path / "results"


@pytest.fixture
def real():
    if not REAL.is_dir():
        pytest.skip("the real scans are not beside this checkout")
    return REAL
