import json
import os
import signal
import sys
from dataclasses import replace

import numpy as np
import pytest
import torch
from conftest import phantom, save_set
from torch.nn import functional

import octavo
from octavo.core.errors import Stopped
from octavo.core.labels import IGNORE
from octavo.core.scan import LabelledScan
from octavo.engine import loop
from octavo.engine.losses import segmentation_loss
from octavo.engine.optimise import orthogonalise
from octavo.inference.bands import BandGeometry
from octavo.recipes import crops, validation
from octavo.recipes.crops import targets


def test_the_loss_is_cross_entropy_plus_dice():
    torch.manual_seed(0)
    logits, target = torch.randn(2, 4, 5, 6), torch.randint(0, 4, (2, 5, 6), dtype=torch.uint8)
    target[0, :2] = IGNORE
    chance, known = logits.softmax(1), target != IGNORE
    dice = [
        (2 * chance[:, k][target == k].sum() + 1)
        / (chance[:, k][known].sum() + (target == k).sum() + 1)
        for k in (1, 2)
    ]
    expected = (
        functional.cross_entropy(logits, target.long(), ignore_index=IGNORE) + 1 - sum(dice) / 2
    )
    torch.testing.assert_close(segmentation_loss(logits, target, slice(1, 3)), expected)


def test_orthogonalising_approaches_the_polar_factor():
    matrix = torch.randn(16, 90, generator=torch.Generator().manual_seed(0))
    u, _, v = torch.linalg.svd(matrix, full_matrices=False)
    assert torch.linalg.matrix_norm(orthogonalise(matrix).float() - u @ v, 2) < 0.4


@pytest.mark.parametrize("rank", [1, 5, 160])
def test_orthogonalising_equals_the_polynomial_on_each_singular_value(rank):
    torch.manual_seed(rank)
    matrix = torch.randn(160, rank) * torch.logspace(0, -3, rank) @ torch.randn(rank, 1440)
    u, values, v = torch.linalg.svd(matrix.double() / matrix.norm(), full_matrices=False)
    for _ in range(5):
        values = 3.4445 * values - 4.775 * values**3 + 2.0315 * values**5
    assert torch.linalg.matrix_norm(orthogonalise(matrix) - u * values @ v, 2) < 0.05


@pytest.mark.parametrize(("first", "beyond"), [(20, IGNORE), (0, 3)])
def test_empty_columns_are_unknown_unless_the_retina_left_the_picture(dataset, first, beyond):
    mask = np.zeros((40, 4), np.uint8)
    mask[first : first + 6, 1:] = np.repeat([1, 2, 3], 2)[:, None]
    rows = np.indices(mask.shape)[0].astype(np.float32)
    stack, cover = targets(mask, None, rows, octavo.read_dataset(dataset).scheme)
    assert (cover[0] == beyond).all()
    assert stack[1].tolist() == [0] * first + [1, 1, 2, 2, 3, 3] + [4] * (34 - first)


@pytest.mark.parametrize("seed", range(5))
def test_validation_takes_whole_patients(tmp_path, seed):
    save_set(tmp_path, [phantom(i, 96, 64) for i in range(20)])
    split = validation.split(octavo.read_dataset(tmp_path, patient_pattern=r"p\d+"), seed)
    aside = {scan.patient for scan in split.validation}
    assert aside
    assert not aside & {scan.patient for scan in split.at(1).scans}
    assert len(split.validation) + len(split.training.scans) == 20
    assert (
        "Patients are unknown" in validation.split(octavo.read_dataset(tmp_path), seed).describe()
    )


def test_a_synthetic_scan_stays_on_the_side_of_its_base(dataset):
    data = octavo.read_dataset(dataset)
    scans = [replace(s, bases=(data.scans[i % 4].digest(),)) for i, s in enumerate(data.scans)]
    for seed in range(5):
        split = validation.split(replace(data, scans=tuple(scans)), seed)
        assert len(split.validation) == 2
        assert not {s.bases for s in split.validation} & {s.bases for s in split.training.scans}


def test_scans_that_rejoin_are_not_scored_afterwards(tmp_path):
    model = octavo.train(save_set(tmp_path, [phantom(0), phantom(1)]), steps=20)
    assert [p["step"] for p in model.training["history"] if "dice" in p] == [2, 4, 6]
    assert len(model.training["scans"]) == 2


def test_one_scan_is_enough(tmp_path):
    model = octavo.train(save_set(tmp_path, [phantom(0)]), steps=200)
    image, _, lines = phantom(50)
    assert np.abs(octavo.segment(image, model).boundaries[0] - lines).mean() < 0.5
    assert model.training["validation"]["scores"] is None


def test_a_stopped_run_resumes_to_the_same_weights(dataset, tmp_path):
    def stop(stage, share):
        if number := {0.2: signal.SIGINT, 0.4: signal.SIGTERM}.get(share):
            signal.raise_signal(number)

    for step in (6, 12):
        with pytest.raises(Stopped, match=f"step {step}"):
            octavo.train(dataset, tmp_path, steps=30, progress=stop)
    with pytest.raises(octavo.OctavoError, match="unfinished"):
        octavo.Model.load(tmp_path)
    with pytest.raises(octavo.OctavoError, match="other data or settings"):
        octavo.train(dataset, tmp_path, steps=30, seed=1)
    shares = []
    resumed = octavo.train(dataset, tmp_path, steps=30, progress=lambda _, s: shares.append(s))
    assert len(shares) == 18
    assert resumed.files.weights == octavo.train(dataset, steps=30).files.weights
    assert len({octavo.train(dataset, steps=1, seed=seed).files.weights for seed in (0, 1)}) == 2
    assert sorted(os.listdir(tmp_path)) == ["model.json", "network.onnx", "weights.safetensors"]


class Idle:
    """A task whose steps take one second each on a clock of its own."""

    def __init__(self, loss=1.0):
        self.parts, self.now, self.loss = {}, 0.0, loss

    def monotonic(self):
        return self.now

    def step(self, index, share):
        self.now += 1
        return {"loss": self.loss}

    def review(self, share):
        self.now += 3
        return {}


def test_the_budget_covers_setting_up_and_reviews(monkeypatch):
    task = Idle()
    monkeypatch.setattr(loop, "time", task)
    loop.fit(task, loop.Run(seconds=200, started=-50))
    assert task.now == pytest.approx(150, abs=1)


def test_divergence_is_named():
    with pytest.raises(octavo.OctavoError, match="diverged"):
        loop.fit(Idle(float("nan")), loop.Run(steps=5))


def test_a_model_holds_no_names_and_is_not_overwritten(dataset, model):
    for path in model.iterdir():
        content = path.read_bytes()
        assert not any(text.encode() in content for text in ("p0_0", str(dataset), sys.prefix))
    assert json.loads((model / "model.json").read_text())["format_version"] == 1
    for folder in (model, dataset):
        with pytest.raises(octavo.OctavoError, match="choose"):
            octavo.train(dataset, folder, steps=1)


def test_scans_that_show_no_retina_are_refused_before_training(tmp_path):
    image, mask, _ = phantom(0)
    with pytest.raises(octavo.OctavoError, match="bright on dark"):
        octavo.train(
            save_set(tmp_path, [(np.random.default_rng(0).permuted(image), mask)]), steps=1
        )


def test_a_laptop_s_sleep_is_no_training_time(monkeypatch):
    class Sleepy(Idle):
        def step(self, index, share):
            self.now += 3600 * (index == 20)
            return super().step(index, share)

    monkeypatch.setattr(loop, "time", task := Sleepy())
    loop.fit(task, loop.Run(seconds=200, started=0))
    assert task.now == pytest.approx(3800, abs=2)


def test_a_crops_targets_lie_on_its_picture(dataset, monkeypatch):
    monkeypatch.setattr(crops, "ACCIDENTS", 0)
    scheme, mask = octavo.read_dataset(dataset).scheme, phantom(1, fluid=True)[1]
    scan = LabelledScan("a", np.array([25, 170, 150, 220, 0], np.uint8)[mask], mask)
    geometry = BandGeometry(2, (32, 32), 12, 12)
    pictures, classes = crops.Crops(lambda _: scan, scheme, geometry, (16, 64, 128), 1, 0).batch(0)
    fluid = pictures[:, 0, :, 1::2].swapaxes(1, 2)[classes[:, 1] == 1]
    assert len(fluid) > 500
    assert (fluid < 0.4).mean() > 0.9
