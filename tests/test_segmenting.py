import csv
import io
import json
import shutil
import zlib

import numpy as np
import pytest
import tifffile
from conftest import GREYS, phantom, save_set
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

import octavo
from octavo.io.stored import Stored
from octavo.io.tables import boundary_table, read_boundary_table

IMAGE, MASK, LINES = phantom(40, fluid=True, disc=True)


def save(path, image=IMAGE):
    path.parent.mkdir(parents=True, exist_ok=True)
    Image.fromarray(image).save(path)
    return path


def table(path):
    with path.open(newline="") as file:
        header, *rows = csv.reader(file)
    return header, np.array([[float(cell or "nan") for cell in row] for row in rows])


def test_results_are_right_ordered_and_agree_with_each_other(model, tmp_path):
    octavo.segment_files(save(tmp_path / "scan.v2.png"), tmp_path / "out", model)
    header, cells = table(tmp_path / "out/scan.v2.boundaries.csv")
    mask, lines = np.asarray(Image.open(tmp_path / "out/scan.v2.mask.png")), cells[:, 2:].T
    assert header[:3] == ["bscan", "column", "layer1_top"]
    assert cells[:, :2].tolist() == [[0, x] for x in range(192)]

    disc = (MASK == 5).any(axis=0)
    assert np.isnan(lines[:, disc]).mean() > 0.85
    assert np.isnan(lines[:, ~disc]).mean() < 0.03
    assert np.nanmean(np.abs(lines - LINES)) < 0.35
    assert abs(np.nanmean(lines - LINES)) < 0.15
    assert not (np.diff(lines, axis=0) < 0).any()
    assert (mask == GREYS[MASK]).mean() > 0.98
    assert ((mask == 240) & (MASK == 4)).sum() > 0.8 * (MASK == 4).sum()
    painted = GREYS[sum(np.arange(128)[:, None] + 0.5 >= line for line in lines) % 4]
    assert (mask == painted)[(mask < 240) & np.isfinite(lines).all(axis=0)].all()

    record = json.loads((tmp_path / "out/scan.v2.json").read_text())
    assert (record["axial_um"], record["eye"], record["flags"]) == (None, None, [])
    assert record["model"] == octavo.Model.load(model).hash
    assert json.loads((tmp_path / "out/labels.json").read_text())["layer2"] == 120


def test_boundaries_are_blank_outside_the_picture(model):
    image, _, lines = phantom(41)
    shift = np.arange(192) // 3
    moved = np.pad(image, ((0, 64), (0, 0)), "reflect")[np.arange(128)[:, None] + shift, range(192)]
    found, truth = octavo.segment(moved, model).boundaries[0], lines - shift
    assert np.isnan(found[truth < -3]).mean() > 0.85
    # Where its top is cut off, a model may give up on the rest of the retina.
    assert np.isfinite(found[:, truth[0] > 6]).mean() > 0.95


@pytest.mark.parametrize(("grey", "spread"), [(25, 12), (0, 0), (255, 0)])
def test_boundaries_are_blank_where_the_scan_shows_nothing(model, grey, spread):
    image = phantom(42)[0]
    image[:, :40] = np.random.default_rng(0).normal(grey, spread, (128, 40)).clip(0, 255)
    found = octavo.segment(image, model).boundaries[0]
    assert np.isnan(found[:, :36]).all()
    assert np.isfinite(found[:, 52:]).mean() > 0.97


@pytest.mark.parametrize(
    ("name", "pixels"),
    [
        ("deep.png", IMAGE.astype(np.uint16) * 257),
        ("twelve bits.tif", IMAGE.astype(np.uint16) * 16),
        ("float.TIFF", IMAGE.astype(np.float32) / 255),
        ("colour é.BMP", np.dstack([IMAGE] * 3)),
        ("alpha.png", np.dstack([IMAGE] * 3 + [np.full_like(IMAGE, 255)])),
    ],
)
def test_how_a_scan_is_stored_changes_nothing(model, tmp_path, name, pixels):
    found = octavo.segment(save(tmp_path / name, pixels), model).boundaries
    assert np.nanmean(np.abs(found - octavo.segment(IMAGE, model).boundaries)) < 0.05


@pytest.mark.parametrize("shape", [(16, 16), (17, 333), (300, 21), (128, 192)])
@pytest.mark.parametrize("spread", [0, 40])
def test_a_picture_of_nothing_is_blank_and_flagged(model, shape, spread):
    image = np.random.default_rng(0).normal(120, spread, shape).clip(0, 255).astype(np.uint8)
    result = octavo.segment(image, model)
    assert "no retina found" in result.flags
    assert np.isnan(result.boundaries).all()
    assert not result.mask.any()


def test_a_volume_gives_one_mask_of_many_pages(model, tmp_path):
    pages = [Image.fromarray(phantom(i)[0]) for i in range(3)]
    pages[0].save(tmp_path / "cube.tif", save_all=True, append_images=pages[1:])
    octavo.segment_files(tmp_path / "cube.tif", tmp_path / "out", model)
    assert Image.open(tmp_path / "out/cube.mask.tif").n_frames == 3
    cells = table(tmp_path / "out/cube.boundaries.csv")[1]
    assert np.abs(cells[cells[:, 0] == 2, 2:].T - phantom(2)[2]).mean() < 0.5


def sources(out):
    records = [p for p in out.rglob("*.json") if p.name != "labels.json"]
    return sorted(json.loads(path.read_text())["source"] for path in records)


def test_inputs_with_one_stem_never_overwrite_each_other(model, tmp_path):
    names = ["a/x.png", "a/x.tif", "b/x.png", "b/deep/x.png", "b/labels.png", "c/x.png", "d/x.png"]
    paths = [save(tmp_path / name, phantom(i)[0]) for i, name in enumerate(names)]
    for _ in range(2):
        for inputs in (["a", "b", "a/x.png"], ["c"], ["d"]):
            batch = octavo.segment_files([tmp_path / i for i in inputs], tmp_path / "out", model)
            assert not batch.failures
        assert sources(tmp_path / "out") == sorted(map(str, paths))
    assert (tmp_path / "out/deep/x.mask.png").exists()


def test_results_beside_their_scans_replace_nothing_and_are_no_input(model, tmp_path):
    save(tmp_path / "x.png")
    own = save(tmp_path / "x.mask.png", MASK).read_bytes()
    for _ in range(2):
        assert len(octavo.segment_files(tmp_path, tmp_path, model).done) == 1
    assert (tmp_path / "x.mask.png").read_bytes() == own


def test_an_edited_result_is_kept(model, tmp_path):
    octavo.segment_files(save(tmp_path / "x.png"), tmp_path / "out", model)
    edited = save(tmp_path / "out/x.mask.png", GREYS[MASK]).read_bytes()
    assert "edited" in octavo.segment_files(tmp_path / "x.png", tmp_path / "out", model).failures[0]
    assert (tmp_path / "out/x.mask.png").read_bytes() == edited


@pytest.mark.parametrize(
    ("name", "change", "cause"),
    [
        ("model.json", lambda b: b.replace(b'n": 1', b'n": 99', 1), "version 99"),
        ("model.json", lambda b: b[:50], "damaged"),
        ("model.json", lambda b: b.replace(b"pitch", b"patch"), "damaged"),
        ("network.onnx", lambda b: b[:-9], "damaged"),
    ],
)
def test_a_strange_model_is_refused(model, tmp_path, name, change, cause):
    copy = shutil.copytree(model, tmp_path / "model")
    (copy / name).write_bytes(change((copy / name).read_bytes()))
    with pytest.raises(octavo.OctavoError, match=cause):
        octavo.Model.load(copy)


@given(st.sampled_from(["png", "jpg", "tif", "bmp"]), st.integers(0, 2**31))
def test_damaged_pictures_give_a_scan_or_one_clear_line(tmp_path_factory, suffix, seed):
    rng, path = np.random.default_rng(seed), save(tmp_path_factory.mktemp("bad") / f"x.{suffix}")
    content = np.frombuffer(path.read_bytes(), np.uint8).copy()
    content[rng.integers(0, 200, 3)] = rng.integers(0, 256, 3)
    path.write_bytes(content[: rng.integers(2 * len(content))].tobytes())
    try:
        outcome = octavo.read(path).pixels.ndim == 3
    except octavo.OctavoError as error:
        outcome = str(error).startswith(str(path)) and "\n" not in str(error)
    assert outcome


def test_tables_keep_names_as_text_and_read_back(tmp_path):
    lines, names = np.array([[[1.25, np.nan], [3, 4.5]]]), ["=1+1", 'nan, "b"']
    (tmp_path / "t.csv").write_bytes(boundary_table(lines, names))
    assert table(tmp_path / "t.csv")[0][2:] == ["'=1+1", 'nan, "b"']
    np.testing.assert_equal(read_boundary_table(tmp_path / "t.csv", names, 1, 2), lines)


def test_evaluating_known_errors(tmp_path):
    mask = phantom(0)[1]
    save_set(tmp_path / "data", [(IMAGE, mask), (IMAGE, mask)])
    shifted = GREYS[np.roll(mask, 2, axis=0)]
    shifted[:, :48] = 0
    save(tmp_path / "out/p0_0.mask.png", shifted)
    scores = octavo.evaluate(tmp_path / "out", tmp_path / "data")
    assert scores["summary"]["mae"] == pytest.approx(0.25 * 20 + 0.75 * 2)
    assert scores["summary"]["coverage"] == 0.75
    areas = [(shifted == GREYS[k], mask == k) for k in (1, 2, 3)]
    dice = np.mean([2 * (a & b).sum() / (a.sum() + b.sum()) for a, b in areas])
    assert scores["summary"]["dice"] == pytest.approx(dice)
    assert ["p0_1: has no result" in line for line in scores["failures"]] == [True]


def test_a_test_set_with_fewer_labels_is_read_as_the_model_reads_it(model, tmp_path):
    data = save_set(tmp_path / "data", [phantom(60, disc=True)])
    octavo.segment_files(data, tmp_path / "out", model)
    labels = octavo.evaluate(tmp_path / "out", data)["summary"]["labels"]
    assert labels["region1"]["dice"] is None
    assert labels["region2"]["dice"] > 0.85


def test_a_result_is_scored_against_its_own_scan_when_names_clash(model, tmp_path):
    sets = [save_set(tmp_path / name, [phantom(seed)]) for name, seed in (("a", 61), ("b", 62))]
    for data in sets:
        (data / "dataset.toml").write_text("[spacing]\naxial_um = 3.5")
        octavo.segment_files(data, tmp_path / "out", model)
    assert [octavo.evaluate(tmp_path / "out", d)["summary"]["mae"] < 0.5 for d in sets] == [
        True
    ] * 2
    assert json.loads((tmp_path / "out/p0_0.json").read_text())["axial_um"] == 3.5


def test_a_corrected_spacing_is_never_ignored(model, tmp_path):
    path, out = save(tmp_path / "x.png"), tmp_path / "out"
    octavo.segment_files(path, out, model, facts=octavo.Facts(axial_um=8))
    before, right = octavo.measurements(out).value[0], octavo.Facts(axial_um=4)
    with pytest.raises(octavo.OctavoError):
        octavo.measurements(cases := octavo.Cases(out, right))
    assert "segment it again" in cases.failures[0]
    octavo.segment_files(path, out, model, facts=right)
    assert octavo.measurements(octavo.Cases(out, right)).value[0] == pytest.approx(before / 2, 1e-5)


def test_evaluate_names_the_scans_that_the_model_learned_from(model, tmp_path, caplog):
    data = save_set(tmp_path / "data", [phantom(i, fluid=i % 2, disc=i % 3 > 0) for i in range(11)])
    octavo.segment_files(data, tmp_path / "out", model, overlay=False)
    named = octavo.evaluate(tmp_path / "out", data)["trained_on"]
    assert len(named) >= 7
    assert {*named} <= {f"p{i // 2}_{i}" for i in range(8)}
    assert f"learned from {len(named)}" in caplog.text


def test_results_show_themselves_in_a_notebook(model, results):
    result = octavo.segment(phantom(40)[0], model)
    thickness = result.thickness(*result.scheme.boundaries[:2])
    for content, kind in ((result._repr_jpeg_(), "JPEG"), (thickness._repr_png_(), "PNG")):
        assert Image.open(io.BytesIO(content)).format == kind
    both = octavo.Comparison(results, results)
    assert "<th>icc</th>" in both._repr_html_()


@pytest.mark.parametrize("held", [0, 2**25])
def test_a_dense_volumes_files_hold_its_result(model, tmp_path, monkeypatch, held):
    monkeypatch.setattr("octavo.core.stacks.HELD", held)
    pages = [Image.fromarray(phantom(40, fluid=True)[0] + np.uint8(i)) for i in range(2)]
    pages.insert(1, Image.fromarray(phantom(41, fluid=True)[0]))
    pages[0].save(tmp_path / "a.tif", save_all=True, append_images=pages[1:])
    octavo.segment_files(tmp_path / "a.tif", tmp_path / "out", model, facts=octavo.Facts(4, 12, 30))
    found = octavo.segment(octavo.read(tmp_path / "a.tif", octavo.Facts(4, 12, 30)), model)
    assert not np.array_equal(found.mask, octavo.segment(tmp_path / "a.tif", model).mask)
    assert np.array_equal(tifffile.imread(tmp_path / "out/a.mask.tif"), GREYS[found.mask])
    lazy = Stored.read(tmp_path / "out/a").lazily(()).mask
    assert np.array_equal([lazy[2], lazy[0], *lazy], found.mask[[2, 0, 0, 1, 2]])
    assert Stored.read(tmp_path / "out/a").record["pixels_checksum"] == (
        f"{zlib.crc32(found.scan.pixels.tobytes()):08x}"
    )
    octavo.write_report(tmp_path / "out/a", tmp_path / "a.html")
    assert "B-scan 1" in (tmp_path / "a.html").read_text("utf-8")


@pytest.mark.parametrize("held", [0, 2**25])
def test_damage_deep_in_a_volume_is_named_and_leaves_no_result(model, tmp_path, monkeypatch, held):
    monkeypatch.setattr("octavo.core.stacks.HELD", held)
    path = tmp_path / "a.tif"
    tifffile.imwrite(path, np.array([phantom(i)[0] for i in range(5)]), compression="zlib")
    with tifffile.TiffFile(path) as file, path.open("r+b") as raw:
        raw.seek(file.pages[3].dataoffsets[0])
        raw.write(bytes(50))
    with pytest.raises(octavo.OctavoError, match=r"a\.tif: can't be decoded"):
        octavo.inspect(path)
    (failure,) = octavo.segment_files(path, tmp_path / "out", model).failures
    assert "a.tif: can't be decoded" in failure
    assert not [*(tmp_path / "out").glob("a.*")]
