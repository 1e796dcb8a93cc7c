"""Phantoms whose means over each zone are known in closed form."""

import csv
import os

import made_up
import numpy as np
import openpyxl
import pytest
from conftest import phantom, run
from made_up import AXIAL
from PIL import Image
from scipy import integrate, ndimage
from test_simulator import eye

import octavo
from octavo import Cases, Facts, OctavoError, Wanted
from octavo.core import boundaries
from octavo.core.scan import Scan, Spacing
from octavo.core.segmentation import Segmentation
from octavo.io import results
from octavo.measure.case import Case
from octavo.measure.choroid import lumen
from octavo.measure.regions import Tally
from octavo.measure.reliability import agreement
from octavo.measure.visits import in_order
from octavo.simulate import SCHEME
from octavo.simulate.scheme import INDEX

RINGS = {"centre": (0, 0.5), "inner": (0.5, 1.5), "outer": (1.5, 3)}
RIGHT, UP, PIT = 9, 4, 80  # Micrometres per millimetre, and the pit's depth.


def surface(x, y, pit=PIT):
    """Thickness at millimetres from the fovea, with y growing inferiorly."""
    return 300 + RIGHT * x - UP * y - pit * np.exp(-(x * x + y * y) / 0.5)


def exact(zone, eye="OD"):
    ring, _, side = zone.partition("_")
    a, b = RINGS[ring]
    pit = PIT * 0.5 * (np.exp(-a * a / 0.5) - np.exp(-b * b / 0.5)) / (b * b - a * a)
    centroid = 2 / 3 * (b**3 - a**3) / (b * b - a * a) * np.sin(np.pi / 4) / (np.pi / 4)
    nasal = RIGHT if eye == "OD" else -RIGHT
    slope = {"nasal": nasal, "temporal": -nasal, "superior": UP, "inferior": -UP, "": 0}[side]
    return 300 - pit + slope * centroid


def write(path, ends, fovea=(5, 5), columns=256, pit=PIT, **options):
    along = (np.arange(columns) + 0.5) / columns
    x, y = (ends[:, [i]] + along * (ends[:, [i + 2]] - ends[:, [i]]) - fovea[i] for i in (0, 1))
    lines = [0 * x + 10, 10 + surface(x, y, pit) / AXIAL]
    lateral = 1000 * np.hypot(*(ends[0, 2:] - ends[0, :2])) / columns
    return made_up.vol(
        path, np.zeros((len(ends), 128, columns)), lines, ends=ends, lateral=lateral, **options
    )


def raster(y, width=8):
    return np.column_stack([0 * y + 5 - width / 2, y, 0 * y + 5 + width / 2, y])


def radial(count, start=0.3):
    ways = np.column_stack([f(start - np.pi * np.arange(count) / count) for f in (np.cos, np.sin)])
    return np.hstack([5 - 4 * ways, 5 + 4 * ways])


def values(inputs, quantity="thickness", structure="retina", **options):
    frame = octavo.measurements(Cases(inputs, **options))
    own = frame[(frame.structure == structure) & (frame.quantity == quantity)]
    return dict(zip(own.zone, own.value, strict=True))


EVEN = np.linspace(1, 9, 81)
PATTERNS = {
    "raster": raster(EVEN),
    "reversed": raster(EVEN[::-1]),
    "uneven": raster(5 + np.sinh(np.linspace(-1.4, 1.4, 81)) * 2),
    "leftwards": raster(EVEN)[:, [2, 1, 0, 3]],
    "vertical": raster(EVEN)[:, [1, 0, 3, 2]],
    "radial": radial(48),
}


@pytest.mark.parametrize("fovea", [(5, 5), (5.62, 4.57)])
@pytest.mark.parametrize("side", ["OD", "OS"])
@pytest.mark.parametrize("pattern", PATTERNS)
def test_the_grid_of_a_phantom(tmp_path, pattern, side, fovea):
    path = write(tmp_path / "a.vol", PATTERNS[pattern], fovea, eye=side)
    found, volumes = values(path), values(path, "volume")
    assert len(found) == 10
    for zone in list(found)[1:]:
        a, b = RINGS[zone.partition("_")[0]]
        area = np.pi * (b * b - a * a) / (4 if a else 1)
        assert found[zone] == pytest.approx(exact(zone, side), rel=0.004)
        assert volumes[zone] == pytest.approx(exact(zone, side) * area / 1000, rel=0.004)


def test_without_a_pit_the_grid_is_on_the_scan_or_where_it_is_told(tmp_path):
    path = write(tmp_path / "a.vol", raster(EVEN), (5.9, 5), pit=-200)
    assert set(octavo.measurements(path).centred_on) == {"scan centre"}
    path = write(tmp_path / "b.vol", raster(EVEN), (5.5, 4), pit=0)
    assert values(path)["centre"] == pytest.approx(surface(-0.5, 1, 0), rel=1e-4)
    assert values(path, fovea=(30, 143.5))["centre"] == pytest.approx(300, rel=1e-4)


def test_a_small_raster_leaves_zones_blank(tmp_path):
    path = write(tmp_path / "a.vol", raster(np.linspace(2.85, 7.15, 44)))
    inside = integrate.quad(lambda t: (min(2.2 / np.cos(t), 3) ** 2 - 1.5**2) / 2, 0, np.pi / 4)[0]
    assert values(path, "coverage")["outer_superior"] == pytest.approx(
        2 * inside / 5.301, abs=0.015
    )
    assert [zone for zone, value in values(path).items() if np.isnan(value)] == [
        "outer_superior",
        "outer_inferior",
    ]


def save(stem, lines, mask=None, flags=(), model="m1", **facts):
    count, _, columns = lines.shape
    mask = np.array([boundaries.paint(own, 128) for own in lines]) if mask is None else mask
    scan = Facts(**facts).supply(Scan(0 * mask), "option")
    results.claim(stem.parent, SCHEME)
    found = Segmentation(mask, lines, SCHEME, 0.9, flags, np.ones((count, columns)), ("ELM", "BM"))
    results.write_result(stem, results.origin_of(scan), found, model, None)
    return stem


def layered(thickness):
    """Ten equal layers down to BM, of which the last is empty, and a choroid."""
    shares = np.array([*np.linspace(0, 1, 10), 1, 1.2])[:, None]
    return (8 + shares * np.atleast_2d(thickness)[:, None] / AXIAL).astype(np.float32)


X, Y = np.meshgrid((np.arange(200) - 99.5) * 0.035, (np.arange(70) - 34.5) * 0.1)
SPACED = {"axial_um": AXIAL, "lateral_um": 35, "slice_um": 100}


def test_what_is_unknown_is_not_named(tmp_path):
    stem = save(tmp_path / "a", layered(surface(X, Y)))
    frame = octavo.measurements(stem)
    assert (set(frame.zone), set(frame.unit.dropna())) == ({"all"}, {"px"})
    found = values(stem, facts=Facts(**SPACED))
    assert list(found)[2:6] == ["inner_first", "inner_right", "inner_last", "inner_left"]
    assert found["outer_right"] == pytest.approx(exact("outer_nasal"), rel=0.002)
    for order, side in (("superior-first", "superior"), ("inferior-first", "inferior")):
        found = values(stem, facts=Facts(**SPACED, eye="OS", slice_order=order))
        assert found[f"outer_{side}"] == pytest.approx(exact("outer_superior"), rel=0.002)
        assert found["outer_nasal"] == pytest.approx(exact("outer_nasal", "OS"), rel=0.002)
    assert "volume" not in set(octavo.measurements(Cases(stem, Facts(None, 35, 100))).quantity)
    assert list(values(stem, facts=Facts(AXIAL, 35, pattern="radial"))) == [
        "all",
        "centre",
        "inner",
        "outer",
    ]


def test_fluid_in_nanolitres_and_blanks_are_not_zero(tmp_path):
    lines = layered(0 * X + 300)
    lines[:3] = np.nan
    mask = np.array([boundaries.paint(own, 128) for own in lines])
    mask[33:36, 40:50, 95:105] = mask[34, 40:44, 150:155] = INDEX["IRF"]
    stem = save(tmp_path / "a", lines, mask, eye="OD", **SPACED)
    voxel, found = AXIAL * 35 * 100 / 1e6, values(stem, "volume", "IRF")
    assert [found[z] for z in ("all", "centre", "outer_nasal", "outer_temporal")] == pytest.approx(
        np.multiply([320, 300, 20, 0], voxel), rel=1e-4
    )
    assert values(stem, "pockets", "IRF") == {"all": 2}
    assert values(stem, "area", "IRF")["all"] == pytest.approx(320 / 67 * AXIAL * 35e-6, rel=1e-2)
    assert values(stem)["all"] == pytest.approx(300, rel=1e-4)
    refused = save(tmp_path / "b", lines * np.nan, flags=("no retina found",), **SPACED)
    frame = octavo.measurements(refused)
    assert set(frame.status) == {"refused"}
    assert frame.value[~frame.quantity.isin(["coverage", "confidence"])].isna().all()


def test_a_line_and_its_unchecked_structures(tmp_path):
    lines = layered(surface(X[0] - 0.4, 0) - RIGHT * (X[0] - 0.4))
    found = values(save(tmp_path / "a", lines, axial_um=AXIAL, lateral_um=35))
    central = integrate.quad(lambda x: surface(x, 0), -0.5, 0.5)[0]
    assert [found["central"], found["subfoveal"]] == pytest.approx([central, 220], rel=0.002)
    lines[0, 10:, 50:60] += 9
    frame = octavo.measurements([tmp_path / "a", save(tmp_path / "b", lines)])
    unchecked = frame[frame.unchecked].groupby("scan").structure.agg(set)
    assert (unchecked["a"], "retina" in unchecked["b"]) == ({"ONL", "MZ"}, True)


def test_the_sectors_of_a_real_circle(real):
    path = real / "formats/heidelberg-vol/circle_od.vol"
    device = {
        "all": 110.9,
        "T": 85.6,
        "TS": 158.1,
        "NS": 120.1,
        "N": 75.9,
        "NI": 117.8,
        "TI": 168.6,
    }
    assert values(path, structure="RNFL") == pytest.approx(device, abs=0.1)
    assert octavo.segment(path).thickness("RNFL").sectors()["all"] == pytest.approx(110.9, abs=8)


def test_a_circle_of_an_unknown_eye_has_no_temporal_side(tmp_path):
    stem = save(tmp_path / "a", layered(np.arange(360.0) + 0.5), axial_um=AXIAL, pattern="circle")
    assert values(stem)["degrees_45_90"] == pytest.approx(67.5, abs=0.02)
    assert values(stem, facts=Facts(eye="OS"))["T"] == pytest.approx(180, abs=0.02)


def test_one_eye_on_two_devices():
    grids = []
    for scanner, rows, axial, bscans, apart in (
        ("averaged", 496, 3.87, 25, 250),
        ("speckled", 1024, 1.96, 49, 128),
    ):
        scans = eye(
            5,
            scanner=scanner,
            rows=rows,
            axial_um=axial,
            lateral_um=13,
            bscans=bscans,
            slice_um=apart,
        )
        scan = Scan(np.array([s.image for s in scans]), None, Spacing(axial, 13, apart), "OD")
        grids.append(octavo.segment(scan).thickness("ILM", "BM").etdrs(0.5))
    assert grids[0] == pytest.approx(grids[1], abs=5)


def test_corrections_count_and_say_so(tmp_path):
    stem = save(tmp_path / "a", layered(0 * X[0] + 78), axial_um=AXIAL)
    picture = Image.open(tmp_path / "a.mask.png")
    picture.paste(1, (0, 4, 100, 8))
    picture.save(tmp_path / "a.mask.png")
    assert values(stem)["all"] == pytest.approx(78 + 2 * AXIAL)
    assert set(octavo.measurements(stem).source) == {"correction"}
    stem = save(tmp_path / "b", layered(0 * X[0] + 78), axial_um=AXIAL)
    table = tmp_path / "b.boundaries.csv"
    table.write_text(
        table.read_text().replace(",8.00,", ",7.00,").replace(",", ";").replace(".", ",")
    )
    assert values(stem)["all"] == pytest.approx(78 + AXIAL)


def test_a_correction_moves_only_what_was_edited(tmp_path):
    lines = layered(0 * X[0] + 234)
    lines[:, 10:] += 30
    mask = boundaries.paint(lines[0], 128)
    mask[mask == INDEX["subRPE"]] = INDEX["PED"]
    stem = save(tmp_path / "a", lines, mask[None])
    picture = Image.open(tmp_path / "a.mask.png")
    picture.paste(1, (0, 7, 200, 8))
    picture.save(tmp_path / "a.mask.png")
    found = [values(stem, structure=name)["all"] for name in ("RNFL", "GCL", "subRPE")]
    assert found == pytest.approx([7.67, 6.67, 30], abs=0.02)
    table = tmp_path / "a.boundaries.csv"
    table.write_text(table.read_text() + "\n")
    with pytest.raises(OctavoError):
        octavo.measurements(stem)


def test_atrophy_off_centre_is_not_the_fovea(tmp_path):
    patch = 110 * np.exp(-((X - 1.6) ** 2 + Y**2) / 0.3)
    stem = save(tmp_path / "a", layered(surface(X, Y) - patch), **SPACED)
    assert values(stem)["centre"] == pytest.approx(exact("centre"), rel=0.005)


def test_a_sheet_can_be_given_or_completed_later(tmp_path, model):
    Image.fromarray(phantom(0)[0]).save(tmp_path / "Zzyzx.png")
    (sheet := tmp_path / "sheet.csv").write_text("file,subject\nZzyzx.png,s1")
    octavo.segment_files(tmp_path / "Zzyzx.png", tmp_path / "a", model)
    octavo.segment_files(tmp_path / "Zzyzx.png", tmp_path / "b", model, cohort=sheet)
    sheet.write_text("file,subject,axial_um,Laterality\nZzyzx.png,s1,4,L")
    for folder in "ab":
        row = octavo.measurements(Cases(tmp_path / folder, cohort=sheet)).iloc[0]
        assert (row.scan[:2], row.unit, row.eye) == ("s1", "um", "OS")
    (stem,) = octavo.convert(tmp_path / "a/Zzyzx.json", tmp_path, "nifti", cohort=sheet).done
    assert stem.name == "s1_OS"


def test_models_are_not_mixed_and_nothing_is_replaced(tmp_path):
    for name in ("m1", "m2"):
        save(tmp_path / "in" / name, layered(X[0] + 300), model=name)
    done = run("measure", tmp_path / "in", "-o", tmp_path / "t.csv")
    assert (done.returncode, "--mix" in done.stderr, (tmp_path / "t.csv").exists()) == (
        1,
        True,
        False,
    )
    (tmp_path / "in/m2.json").write_text("{")
    done = run("measure", tmp_path / "in", "-o", tmp_path / "t.csv", "--between", "ilm,ez")
    assert (done.returncode, "m2.json" in done.stderr) == (1, True)
    assert "m1,ILM..EZ,all,thickness" in (tmp_path / "t.csv").read_text()
    assert "--overwrite" in run("measure", tmp_path / "in/m1.json", "-o", tmp_path / "t.csv").stderr


@pytest.mark.parametrize("wide", [False, True])
def test_names_stay_text(tmp_path, wide):
    save(tmp_path / "=1+1", layered(X[0] + 300), subject="@me")
    for name in ("t.csv", "t.xlsx"):
        octavo.measurement_table(Cases(tmp_path), wide=wide).save(tmp_path / name)
    row = next(csv.DictReader((tmp_path / "t.csv").read_text().splitlines()))
    assert (row["scan"], row["subject"]) == ("'=1+1", "'@me")
    assert float(row["retina_all_thickness_px" if wide else "value"]) == pytest.approx(
        300 / AXIAL, abs=0.01
    )
    cell = openpyxl.load_workbook(tmp_path / "t.xlsx").active["A2"]
    assert (cell.value, cell.data_type) == ("=1+1", "s")


def test_change_lists_what_it_can_not_compute(tmp_path):
    visits = {"a": ["Baseline", "month 12", "month 6"], "b": ["baseline", "month 6", "month 6"]}
    for subject, own in visits.items():
        for place, visit in enumerate(own):
            lines, model = (
                layered(0 * X[0] + 300 + 10 * place),
                "m2" if visit == "month 12" else "m1",
            )
            save(
                tmp_path / f"{subject}{place}",
                lines,
                model=model,
                subject=subject,
                visit=visit,
                eye="OD",
                axial_um=AXIAL,
            )
    frame = octavo.change_table(Cases(tmp_path)).frame()
    notes = frame[frame.structure.isna()]
    assert list(notes.note) == [
        "another model than at the first visit",
        "duplicate visit: b1, b2",
        "missing visit",
    ]
    assert list(frame[frame.structure == "retina"].change) == pytest.approx([20], abs=0.03)
    frame = octavo.change_table(Cases(tmp_path, mix=True)).frame()
    assert list(frame[frame.structure == "retina"].change) == pytest.approx([20, 10], abs=0.03)


def test_the_order_of_visits_is_never_guessed():
    assert in_order(["V10", "v2", "BL"]) == ["bl", "v2", "v10"]
    assert in_order(["2024-01-02", "2023-12-31"]) == ["2023-12-31", "2024-01-02"]
    for names in (
        ["01/02/2024", "02/01/2024"],
        ["week 12", "month 1"],
        ["pre", "post"],
        ["15012024", "03062024"],
        ["day -7", "day -14"],
    ):
        with pytest.raises(OctavoError, match="--visits"):
            in_order(names)


def test_agreement_equals_the_analysis_of_variance(tmp_path):
    pairs = np.random.default_rng(0).normal([300, 303], 4, (12, 2)) + np.arange(12)[:, None] * 3
    rows, columns = 2 * pairs.mean(1).var(ddof=1), 12 * pairs.mean(0).var(ddof=1)
    error = ((pairs - pairs.mean(0) - pairs.mean(1)[:, None] + pairs.mean()) ** 2).sum() / 11
    icc = (rows - error) / (rows + error + 2 * (columns - error) / 12)
    assert agreement(*pairs.T)["icc"] == pytest.approx(icc)
    for (scan, side), value in np.ndenumerate(pairs):
        save(
            tmp_path / f"{side}/{scan}", layered(0 * X[0] + value), model=str(side), axial_um=AXIAL
        )
    comparison = octavo.Comparison(Cases(tmp_path / "0"), Cases(tmp_path / "1"))
    row, change = comparison.table().frame().iloc[0], np.diff(pairs)
    assert (row.structure, row.n) == ("retina", 12)
    assert row.upper_limit == pytest.approx(change.mean() + 1.96 * change.std(ddof=1), abs=0.03)
    assert len(comparison.plot().axes[0].collections[0].get_offsets()) == 12


def test_the_vascularity_index_of_stripes(tmp_path):
    image = np.tile(np.where(np.arange(200) % 10 < 7, 40, 160).astype(np.uint8), (100, 1))
    dark, whole = lumen(image, np.full(200, 30.0), np.full(200, 70.0))
    assert dark.sum() / whole.sum() == pytest.approx(0.7)
    Image.fromarray(eye(0)[0].image).save(tmp_path / "a.png")
    octavo.segment_files(tmp_path / "a.png", tmp_path / "out")
    (tmp_path / "a.png").rename(tmp_path / "b.png")
    with pytest.raises(OctavoError):
        octavo.measurements(tmp_path / "out", Wanted(cvi=True))
    frame = octavo.measurements(Cases(tmp_path / "out", scans=tmp_path), Wanted(cvi=True))
    assert 40 < frame[frame.quantity == "cvi"].value.item() < 80


@pytest.mark.skipif(os.name == "nt", reason="Windows allows no < in a name")
def test_pages_are_whole_and_keep_names_as_text(tmp_path, model, dataset):
    for seed, name in enumerate(("<b>x", "y")):
        Image.fromarray(phantom(seed)[0] * np.uint8(1 - seed)).save(tmp_path / f"{name}.png")
    octavo.segment_files(tmp_path, tmp_path / "out", model, facts=Facts(4, 12))
    pages = {
        "scan": tmp_path / "out/<b>x.json",
        "refused": tmp_path / "out/y",
        "cohort": tmp_path / "out",
        "model": [model, dataset],
        "volume": write(tmp_path / "a.vol", radial(6)),
    }
    for name, inputs in pages.items():
        assert not octavo.write_report(inputs, tmp_path / f"{name}.html")
        pages[name] = (tmp_path / f"{name}.html").read_text("utf-8")
        assert "<b>x" not in pages[name]
        assert "http" not in "".join(
            part for part in pages[name].split('"') if "base64" not in part
        )
        assert f"Octavo {octavo.__version__}" in pages[name]
    assert pages["cohort"].index("<td>y</td>") < pages["cohort"].index("<td>&lt;b&gt;x</td>")
    assert "its labels" in pages["model"]
    assert "no retina found" in pages["refused"]


def test_a_given_fovea_is_its_column(tmp_path):
    stem = save(tmp_path / "a", layered(200 + np.arange(200.0)), axial_um=AXIAL, lateral_um=35)
    found = values(stem, fovea=(0, 70))
    assert [found["central"], found["subfoveal"]] == pytest.approx([270, 270], abs=0.05)


def test_thickness_is_in_micrometres_and_blank_where_lines_cross():
    lines = {"ILM": np.array([[10.0, 10, 10]]), "BM": np.array([[60, 9.5, 5]])}
    scan = Scan(np.zeros((1, 80, 3), np.uint8), spacing=Spacing(4), lines=lines)
    case = Case("a", scan, lines, {})
    np.testing.assert_allclose(case.thickness("retina").values, [[200, 0, np.nan]])


def test_the_lumen_is_niblacks():
    image = np.random.default_rng(0).integers(256, size=(60, 50), dtype=np.uint8)
    windows = np.lib.stride_tricks.sliding_window_view(image, (31, 31))
    dark = image[15:45, 15:35] <= windows.mean((2, 3)) + 0.2 * windows.std((2, 3))
    found = lumen(image, np.full(50, 15.0), np.full(50, 45.0))[0]
    assert np.array_equal(found[15:35], dark.sum(axis=0))


def test_a_circles_length_gives_its_radius():
    ends = {"positions": np.array([[-6.0, 0, 0, 0]]), "position_unit": "deg"}
    scan = Scan(np.zeros((1, 16, 768), np.uint8), pattern="circle", **ends)
    radius = -Facts(lateral_um=14).supply(scan, "option").positions[0, 0]
    assert 2 * np.pi * radius == pytest.approx(768 * 0.014)


@pytest.mark.parametrize("seed", range(30))
def test_pockets_are_scipys_of_the_whole_volume(seed):
    rng = np.random.default_rng(seed)
    mask = (rng.random((6, 14, 12)) < rng.uniform(0.01, 0.2)).astype(np.uint8)
    for bscan in mask:  # So that each holds its pixels at other depths, or none.
        bscan[: rng.integers(8)] = bscan[rng.integers(6, 15) :] = 0
    tally = Tally(1)
    for bscan in mask:
        tally.add(bscan)
    assert tally.pockets() == ndimage.label(mask, np.ones((3, 3, 3)))[1]
    assert np.array_equal(tally.heights, mask.sum(axis=1))
