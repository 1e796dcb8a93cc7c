import csv

import numpy as np
import pytest
import safetensors.numpy
from matplotlib import cbook
from PIL import Image, ImageOps
from scipy import ndimage
from test_simulator import BM, ILM, eye

import octavo
from octavo.core import boundaries
from octavo.core.scan import Spacing
from octavo.core.segmentation import Segmentation
from octavo.inference import any_scan, bruch, fibres, neighbours
from octavo.inference.retina import locate
from octavo.io.models import BUILTIN
from octavo.recipes.band import BandSettings, BandTask
from octavo.recipes.builtin import averaged
from octavo.recipes.steady import Steadying
from octavo.simulate import SCHEME, Protocol, simulate_eye

NOISE = np.random.default_rng(0).random((496, 512))


def thickness(picture):
    return octavo.segment(np.asarray(picture)).thickness("retina").means()["all"] / picture.height


def test_the_weights_are_small_and_name_the_usual_structures():
    assert sum(path.stat().st_size for path in BUILTIN.iterdir()) < 12e6
    assert octavo.Model.builtin().scheme == SCHEME


@pytest.mark.parametrize("scanner", ["averaged", "speckled", "single", "swept"])
def test_it_finds_simulated_boundaries(scanner):
    (scan,) = eye(11, scanner=scanner)
    result = octavo.segment(scan.image)
    assert not result.flags
    assert np.nanmean(np.abs(result.boundaries[0] - scan.lines)[:-1]) < 1.3
    assert result.mask.max() == len(SCHEME.layers)


@pytest.mark.parametrize("seed", range(4))
def test_fluid_lies_within_the_retina(seed):
    result = octavo.segment(eye(seed, ["irf", "srf"], rows=600)[0].image)
    rows, columns = np.nonzero(result.mask[0] > len(SCHEME.layers))
    assert len(rows) > 100
    lines = result.boundaries[0][:, columns]
    assert not ((rows + 1 < lines[ILM]) | (rows > lines[BM])).any()


@pytest.mark.parametrize(
    "picture",
    [
        0 * NOISE,
        NOISE,
        np.asarray(Image.fromarray(NOISE[:40, :40].astype("f")).resize((512, 496))),
        np.asarray(Image.open(cbook.get_sample_data("grace_hopper.jpg", False)).convert("L")),
        np.linspace(0, 1, 496)[:, None] + 0 * NOISE,
    ],
    ids=["blank", "noise", "clouds", "photograph", "ramp"],
)
def test_what_is_no_scan_is_flagged(picture):
    assert octavo.segment(picture).flags


def test_linear_intensities_give_the_displayed_scans_boundaries():
    (scan,) = eye(11, scanner="speckled")
    result = octavo.segment(10 ** (scan.image * (4 / 255)))
    assert not result.flags
    assert np.nanmean(np.abs(result.boundaries[0] - scan.lines)[:-1]) < 1.5


def test_an_rpe_that_is_drawn_in_the_noise_is_flagged():
    (scan,) = eye(11, scanner="speckled")
    found = octavo.segment(scan.image)
    under = np.arange(len(scan.image))[:, None] > scan.lines[5]
    faded = np.where(under, np.resize(scan.image[:20], under.shape), scan.image)
    assert any_scan.faint_rpe(scan.image, found) < 0.1 < 0.9 < any_scan.faint_rpe(faded, found)


def test_an_oedema_that_hides_the_rpe_is_flagged(real):
    flags = [octavo.segment(path).flags for path in real.glob("cysts/train/images/p36_*")]
    assert all(flags)
    assert np.mean([any_scan.NO_RPE in each for each in flags]) > 0.5


@pytest.mark.parametrize("rise", [120, 160])
@pytest.mark.parametrize(("start", "end", "blank"), [(0, 30, 30), (327, 400, 73), (180, 220, 0)])
def test_haze_at_a_side_is_not_taken_for_retina(start, end, blank, rise):
    lines = np.repeat(150 + 8 * np.arange(12, dtype=np.float32)[:, None], 400, axis=1)
    lines[:5, start:end] -= rise
    mask, sureness = boundaries.paint(lines, 300), np.where(lines[0] < 150, 0.5, 0.9)
    lines[lines < 0] = np.nan
    found = any_scan.without_leaps(Segmentation.of_bscan(mask, lines, SCHEME, sureness))
    assert found.flags == (any_scan.LEAPS,) * bool(blank)
    assert found.confidence == pytest.approx(0.9 if blank else 0.86)
    gone = np.isnan(found.boundaries[0]).all(axis=0)
    assert blank == gone[start:end].sum() <= gone.sum() <= 1.5 * blank
    assert np.array_equal(gone, ~found.mask[0].any(axis=0))


def test_the_smoother_solves_its_least_squares():
    line, weights = np.random.default_rng(0).random((2, 30))
    bends = np.diff(np.eye(30), 2, axis=0)
    exact = np.linalg.solve(np.diag(weights) + 3**4 * bends.T @ bends, weights * line)
    np.testing.assert_allclose(bruch.smoothed(line, weights, 3), exact)


@pytest.mark.parametrize("astray", [-2, 0, 2])
def test_the_nerve_fibres_end_where_the_picture_darkens(astray):
    truth = (
        40.5 + 12 * np.arange(12, dtype=np.float32)[:, None] + np.linspace(0, 30, 300, dtype="f4")
    )
    truth[0] -= 8  # A thin layer would be left alone.
    greys = np.array([20, 200, 110, *[130] * 6, 220, 90, 90])
    grain = np.random.default_rng(0).normal(0, 10, (240, 300))
    image = (greys[boundaries.paint(truth, 240)] + grain).clip(0, 255).astype(np.uint8)
    lines = truth + astray * (np.arange(12) == 1)[:, None]
    found = Segmentation(boundaries.paint(lines, 240)[None], lines[None], SCHEME)
    found.mask[0, 50:60, :20] = cyst = 12
    fibres.snap(image, found)
    assert np.abs(found.boundaries[0] - truth).max() < 0.6
    assert np.array_equal(found.mask[0, :, 20:], boundaries.paint(found.boundaries[0], 240)[:, 20:])
    assert (found.mask[0, 50:60, :20] == cyst).all()


@pytest.mark.parametrize(("rows", "cyst"), [(1, 0), (2, 0), (4, 0), (4, 11), (12, 11), (20, 14)])
def test_neither_blur_nor_a_cyst_thickens_the_nerve_fibres(rows, cyst):
    lines = np.repeat(np.linspace(70, 150, 12, dtype=np.float32)[:, None], 200, axis=1)
    lines[0], lines[1] = 40, 40 + rows
    mask = boundaries.paint(lines, 300)
    image = np.array([20, 190, *[140] * 7, 220, 90, 90], np.uint8)[mask]
    image[40 + rows + cyst :][: 2 * cyst] = 20
    found = Segmentation(mask[None], lines[None].copy(), SCHEME)
    fibres.snap(ndimage.gaussian_filter(image, 1), found)
    assert np.abs(found.boundaries[0] - lines).max() < 0.4


@pytest.mark.parametrize("widen", [1, 20])
def test_bm_neither_sags_nor_rises_into_a_detachment(widen):
    x = np.linspace(-1, 1, 400, dtype=np.float32)
    truth = 60 + 8 * np.arange(12, dtype=np.float32)[:, None] - 30 * x**2
    truth[BM], truth[-1] = truth[BM - 1], truth[-1] + 30
    truth[:BM] -= 25 * np.exp(-(((x + 0.4) / 0.1) ** 2))
    lines = truth.round(2)
    lines[BM, 260:310] += 9
    lines[BM, 112:128] -= 15
    lines[BM, 95:108] = lines[BM - 1, 95:108]  # Right up to the RPE, as if it weren't lifted.
    lines, truth = lines.repeat(widen, axis=1), truth.repeat(widen, axis=1)
    found = Segmentation(boundaries.paint(lines, 200)[None], lines[None], SCHEME)
    bruch.tighten(found)
    assert np.abs(found.boundaries[0] - truth).max() < 1.5
    assert np.array_equal(found.mask[0], boundaries.paint(found.boundaries[0], 200))


@pytest.mark.parametrize("wall", [-60, 30, 60])
def test_bm_may_bend_with_the_wall_under_a_detachment(wall):
    hump = np.exp(-((np.linspace(-1, 1, 512, dtype=np.float32) / 0.2) ** 2))
    lines = 120 + 8 * np.arange(12, dtype=np.float32)[:, None] + wall * hump
    lines[BM] = lines[BM - 1]
    lines[:BM] -= 30 * hump
    found = Segmentation(boundaries.paint(lines, 300)[None], lines[None].copy(), SCHEME)
    bruch.tighten(found)
    assert np.array_equal(found.boundaries[0], lines)


def test_a_fundus_image_is_flagged(real):
    for name in ("line_od.vol", "circle_od.vol"):
        assert octavo.segment(octavo.read(real / "formats/heidelberg-vol" / name).fundus).flags


def test_scale_and_mirroring_change_little_and_inversion_is_named():
    changes = []
    for seed in range(5):
        picture = Image.fromarray(eye(seed, scanner="speckled")[0].image)
        views = [ImageOps.scale(picture, 2), ImageOps.scale(picture, 0.5), ImageOps.mirror(picture)]
        changes += [abs(thickness(view) / thickness(picture) - 1) for view in views]
        result = octavo.segment(np.asarray(ImageOps.flip(picture)))
        assert "upside down" in result.flags[0]
        assert np.isnan(result.boundaries).all()
    assert np.quantile(changes, 0.8) < 0.01
    assert max(changes) < 0.04


def test_doubtful_scans_are_listed_first(tmp_path):
    Image.fromarray(eye(0)[0].image).save(tmp_path / "a.png")
    Image.new("L", (300, 300)).save(tmp_path / "z.png")
    octavo.segment_files(tmp_path, tmp_path / "out")
    rows = list(csv.DictReader((tmp_path / "out/summary.csv").read_text().splitlines()))
    assert [(row["scan"], bool(row["flags"])) for row in rows] == [("z", True), ("a", False)]
    summary = tmp_path / "out/summary.csv"
    resaved = (ours := summary.read_text()).replace(",", ";")
    summary.write_text(resaved, "utf-8-sig", newline="\r\n")
    assert not octavo.segment_files(tmp_path, tmp_path / "out").failures
    assert summary.read_text() == ours
    summary.write_text(ours.replace("flags", "flags,notes"))
    assert octavo.segment_files(tmp_path, tmp_path / "out").failures


def test_neighbours_remove_one_slip_whatever_the_motion():
    truth = np.array([scan.lines for scan in eye(1, bscans=5, slice_um=40, scanner="speckled")])
    truth = truth[..., 64:-64] + np.array([0, 9, -7, 4, 0], np.float32)[:, None, None]
    lines = truth.copy()
    lines[2, 0, 100:120] -= 15
    mask = np.array([boundaries.paint(own, 448) for own in lines])
    before, lines = lines, neighbours.steadied(lines, 448)
    mask[2] = neighbours.repainted(mask[2], before[2], lines[2], SCHEME)
    assert np.abs(lines - truth)[:, :-1].max() < 2
    assert (mask[2] == boundaries.paint(lines[2], 448)).all()
    scans = [octavo.Scan(mask, spacing=Spacing(slice_um=um)) for um in (47, 120, None)]
    assert [neighbours.are_close(scan) for scan in scans] == [True, False, False]


def test_the_rebuild_runs_through_self_training(tmp_path, monkeypatch):
    monkeypatch.setattr("octavo.recipes.crops.POOL", 6)
    monkeypatch.setattr("octavo.recipes.builtin.VALIDATION_SCANS", 1)
    for patient in (6, 7):
        Image.fromarray(eye(patient, rows=300, columns=256)[0].image).save(
            tmp_path / f"x-{patient}-1.png"
        )
    model = octavo.pretrain(
        tmp_path / "model", unlabelled=tmp_path, patient_pattern=r"-(\d+)-", steps=2
    )
    assert model.training["unlabelled_scans"] == 1
    assert octavo.Model.load(tmp_path / "model").scheme == SCHEME
    later = octavo.pretrain(tmp_path / "later", after=tmp_path / "model", steps=1, seed=1)
    assert later.training["earlier_steps"] == model.training["steps"]
    first, second = (safetensors.numpy.load(each.files.weights) for each in (model, later))
    assert np.allclose(first["head.weight"], second["head.weight"], atol=0.01)


def test_steadying_brings_a_coarse_scans_result_nearer_the_sharp_ones(tmp_path, monkeypatch):
    monkeypatch.setattr("octavo.recipes.builtin.VALIDATION_SCANS", 1)
    with pytest.raises(octavo.OctavoError, match="--after"):
        octavo.pretrain(tmp_path / "none", steady=True, steps=1)
    model = octavo.pretrain(tmp_path / "model", after=BUILTIN, steady=True, steps=2)
    assert 0 < model.training["history"][0]["loss"] < 0.2
    assert model.training["earlier_steps"] > model.training["steps"] == 2

    stripes = np.tile(np.float32([0, 1]), (4, 1, 64, 32)).swapaxes(2, 3).copy()
    settings = BandSettings(widths=(8, 8), depths=(1, 1))
    task = BandTask(SCHEME, None, settings, lambda *_: (20 * stripes, None), None, 0)
    steadying = Steadying(task)
    losses = [steadying.step(step, 0)["loss"] for step in range(60)]
    assert 0 < np.mean(losses[-5:]) < 0.5 * np.mean(losses[:5])


def test_only_related_models_are_averaged():
    kernel, other = np.random.default_rng(0).normal(size=(2, 8, 8, 3, 3))
    first, near, far = (
        safetensors.numpy.save({"kernel": x}) for x in (kernel, kernel + 0.2 * other, other)
    )
    assert np.allclose(averaged([first, near])["kernel"], kernel + 0.1 * other, atol=1e-6)
    with pytest.raises(octavo.OctavoError, match="didn't grow from one"):
        averaged([first, far])


def test_a_steep_retina_in_under_half_the_width_keeps_its_scale(real):
    data = octavo.read_dataset(real / "peripapillary/train")
    scan = data.scans[47]
    truth, found = boundaries.from_mask(scan.mask, data.scheme), octavo.segment(scan.image)
    assert np.isfinite(found.boundary("ILM")).mean() < 0.5
    assert np.nanmean(np.abs(found.boundary("RPE_outer")[0] - truth[8])) < 4


def test_a_mirrored_scan_gives_the_mirrored_result():
    image = next(simulate_eye("a", np.random.default_rng(3), Protocol(columns=300), ["irf"])).image
    found, mirrored = octavo.segment(image), octavo.segment(image[:, ::-1])
    assert np.array_equal(found.mask[..., ::-1], mirrored.mask)
    assert np.array_equal(found.boundaries[..., ::-1], mirrored.boundaries, equal_nan=True)


def test_the_centre_line_follows_a_dim_and_steep_side():
    x, y = np.arange(512), np.arange(600)[:, None]
    course = 500 - 2.5 * (x - 340).clip(0)
    image = 25 + np.where(x < 340, 180, 45) * (np.abs(y - course) < 12)
    assert np.abs(locate(image.astype(np.uint8)).centre - course)[:480].max() < 35
