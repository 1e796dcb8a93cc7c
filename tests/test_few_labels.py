import signal
from dataclasses import replace

import numpy as np
import pytest
import safetensors.torch
import torch
from conftest import phantom, save_set
from PIL import Image

import octavo
from octavo.core.errors import Stopped
from octavo.core.labels import IGNORE
from octavo.core.scan import LabelledScan
from octavo.engine.loop import Run
from octavo.inference.bands import BandGeometry, head_sizes
from octavo.networks.bandnet import BandNet
from octavo.recipes import band, teacher
from octavo.recipes.band import BandSettings
from octavo.recipes.crops import zoomed
from octavo.recipes.plan import Plan
from octavo.recipes.validation import Split
from octavo.simulate.strays import stray_picture
from octavo.synthesis.mixed import Mixed

SMALL = band.BandSettings(widths=(8, 8), depths=(1, 1))


def teacher_of(folder, pictures):
    model = octavo.Model.load(folder)
    config = model.files.config
    shape = [config["settings"][key] for key in ("widths", "depths", "stem", "pitch")]
    student = BandNet(sum(head_sizes(model.scheme)), *shape)
    made = teacher.Teacher(student, pictures, model.scheme, BandGeometry(**config["geometry"]))
    student.load_state_dict(safetensors.torch.load(model.files.weights))
    assert not any(made.lesson(np.random.default_rng(seed)) for seed in range(9))
    made.follow(student, 0.5)
    return made


def test_a_lesson_s_labels_fit_its_altered_picture(model):
    image = phantom(70)[0]
    made = teacher_of(model, [image])
    lessons = [*filter(None, (made.lesson(np.random.default_rng(seed)) for seed in range(20)))]
    assert 3 < len(lessons) < 14
    for lesson in lessons:
        assert np.abs(lesson.image - image.astype(float)).mean() > 8
        assert (lesson.mask == IGNORE).mean() < 0.1
        background, top, middle, bottom = (lesson.image[lesson.mask == k].mean() for k in range(4))
        assert 2 * background < middle < top < bottom


def test_noise_and_blank_pictures_are_no_lessons(model):
    rng = np.random.default_rng(0)
    made = teacher_of(
        model, [rng.integers(0, 256, (128, 192), np.uint8), np.zeros((128, 192), "u1")]
    )
    assert not any(made.lesson(np.random.default_rng(seed)) for seed in range(20))


def test_a_run_with_unlabelled_scans_resumes_exactly(dataset, tmp_path, monkeypatch, caplog):
    monkeypatch.setattr(band.BandSettings, "of", lambda *_: replace(SMALL, retreat=0.5))
    monkeypatch.setattr(band, "REUSE", 1)  # Pools of 8 steps.
    monkeypatch.setattr(
        "octavo.core.segmentation.MIN_CONFIDENCE", 0
    )  # So small a network is never sure.
    monkeypatch.setattr(teacher, "SURE", 0)
    (archive := tmp_path / "archive").mkdir()
    strays = [stray_picture(128, 192, np.random.default_rng(0)), phantom(0, rows=400)[0]]
    for number, image in enumerate([*strays, *(phantom(seed)[0] for seed in range(70, 76))]):
        Image.fromarray(image).save(archive / f"{number}.png")
    options = {"steps": 80, "from_scratch": True, "synthesis": "none"}

    def stop(stage, share):
        if share == 77 / 80:
            signal.raise_signal(signal.SIGINT)

    with caplog.at_level("INFO"), pytest.raises(Stopped):
        octavo.train(dataset, tmp_path / "model", unlabelled=archive, progress=stop, **options)
    assert "7 of 8 unlabelled" in caplog.text
    resumed = octavo.train(dataset, tmp_path / "model", unlabelled=archive, **options)
    assert resumed.hash == octavo.train(dataset, unlabelled=archive, **options).hash
    monkeypatch.setattr(teacher, "SURE", 2)  # The same draws, with no label from the teacher.
    assert resumed.hash != octavo.train(dataset, unlabelled=archive, **options).hash


def test_the_weights_retreat_the_less_the_shorter_the_run(dataset):
    data = octavo.read_dataset(dataset)
    split, plan = Split(data, data, (), False), Plan("band", "none", 0, octavo.Settings())
    far, start, *others = (
        band.train(split, plan, Run(steps=4), replace(SMALL, retreat=most, free_steps=free))
        for most, free in ((0, 0), (1, 0), (0.25, 1), (0.9, 1), (0.5, 9))
    )
    far, start = far.network.head.weight, start.network.head.weight
    assert not torch.equal(far, start)
    for other, share in zip(others, (0.25, 0.5, 0), strict=True):
        torch.testing.assert_close(other.network.head.weight, far.lerp(start, share))


@pytest.mark.parametrize("zoom", [1.2, 1.48])
def test_zooming_moves_picture_mask_and_lines_alike(zoom):
    _, mask, lines = phantom(3)
    scan = zoomed(LabelledScan("", 200 * (mask > 0).astype("u1"), mask, lines=lines), zoom)
    assert len(scan.image) == round(128 * zoom)
    for inside in (scan.image > 100, scan.mask > 0):
        assert abs(np.mean(inside.argmax(axis=0) - scan.lines[0])) < 0.15


def test_a_zoomed_model_answers_at_the_scan_s_own_size(model):
    files = octavo.Model.load(model).files
    files.config["geometry"]["zoom"] = 1.15
    image, _, lines = phantom(40)
    assert np.nanmean(np.abs(octavo.segment(image, octavo.Model(files)).boundaries - lines)) < 0.5


@pytest.mark.parametrize(
    ("count", "fluid", "share", "lr"),
    [(16, False, 0.1, 0.002), (15, False, 0.35, 0.0027), (16, True, 0.35, 0.00276)],
)
def test_many_scans_of_layers_get_less_simulation_and_a_lower_rate(
    tmp_path, count, fluid, share, lr, monkeypatch
):
    monkeypatch.setattr("octavo.synthesis.kinship.SCANS", 1)
    scans = [phantom(i, fluid=fluid and i % 2, disc=i % 3 > 0) for i in range(count)]
    data = octavo.read_dataset(save_set(tmp_path, scans))
    settings = BandSettings.of(data, Plan("band", "mixed", 0, octavo.Settings(), pretrained=True))
    assert (Mixed(data).share, settings.lr) == pytest.approx((share, lr), rel=0.01)
