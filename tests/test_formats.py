import csv
import json
import re
import shutil

import made_up
import nibabel
import numpy as np
import pydicom
import pytest
import tifffile
from conftest import phantom, run
from made_up import APART, AXIAL, BORN, LATERAL, NAME
from PIL import Image
from scipy.io import loadmat, savemat

import octavo
from octavo import Facts, OctavoError
from octavo.io.formats import mat5, read_file, topcon
from octavo.io.pictures import open_pages
from octavo.measure.mesh import mesh_of

PIXELS = np.array([phantom(i, 96, 64)[0] for i in range(3)])
PIXELS[:, 0, :2] = 0, 255
LINES = np.array([phantom(i, 96, 64)[2][[0, 3]].round() for i in range(3)]).swapaxes(0, 1)
WRITERS = {
    "a.vol": lambda path: made_up.vol(path, PIXELS, LINES),
    "a.e2e": lambda path: made_up.e2e(path, [("R", PIXELS, LINES)]),
    "a.xml": lambda path: made_up.heidelberg_xml(path, PIXELS, LINES),
    "a.fda": lambda path: made_up.topcon(path, PIXELS, LINES),
    "a.fds": lambda path: made_up.topcon(path, PIXELS, LINES),
    "a.dcm": lambda path: made_up.dicom(path, PIXELS),
    "IM0001": lambda path: made_up.dicom(path, PIXELS, per_frame=True),
    "depth.nii": lambda path: made_up.depth_last(path, PIXELS),
    **{
        f"a.{ending}": lambda path: made_up.itk(path, PIXELS)
        for ending in ("nii", "nii.gz", "mha", "mhd", "nrrd")
    },
    "a.mat": lambda path: made_up.duke_amd(path, PIXELS, [LINES[0], LINES[0] + 5, LINES[1]]),
}
EYES = {
    ".vol": "OD",
    ".e2e": "OD",
    ".xml": "OD",
    ".fda": "OD",
    ".fds": "OD",
    ".dcm": "OS",
    "": "OS",
}


def test_the_sample_files_give_their_known_values(real):
    with (real / "formats/expected.csv").open() as file:
        rows = list(csv.DictReader(file))
    assert len(rows) > 10
    for row in rows:
        facts = octavo.inspect(real / "formats" / row["file"])
        for name in ("bscans", "rows", "columns", "axial_um", "lateral_um", "slice_um"):
            expected = pytest.approx(float(row[name]), rel=2e-4) if row[name] else None
            assert facts[name] == expected, (row["file"], name)
        assert facts["eye"] == (row["eye"] or None)
        assert ";".join(facts["boundaries"]) == row["boundaries"]


@pytest.mark.parametrize("held", [0, 2**25])
@pytest.mark.parametrize("name", WRITERS)
def test_each_format_gives_back_what_was_written(tmp_path, name, held, monkeypatch):
    monkeypatch.setattr("octavo.core.stacks.HELD", held)
    path = WRITERS[name](tmp_path / name)
    scan = octavo.read(path)
    assert np.abs(scan.pixels.astype(int) - PIXELS).max() <= (name == "a.e2e")
    spacing = {"a.e2e": (AXIAL, None, None), "a.mat": (None,) * 3}.get(
        name, (AXIAL, LATERAL, APART)
    )
    assert tuple(vars(scan.spacing).values()) == tuple(
        um and pytest.approx(um, rel=1e-4) for um in spacing
    )
    assert scan.eye == EYES.get(path.suffix)
    if path.suffix in (".vol", ".e2e", ".xml", ".fda", ".fds", ".mat"):
        first, *_, last = scan.lines.values()
        assert np.array_equal([first, last], LINES)


@pytest.mark.parametrize("name", [*WRITERS, "iowa.xml"])
def test_a_cut_or_corrupt_file_gets_one_line(tmp_path, capfd, name):
    writer = WRITERS.get(name) or (lambda path: made_up.iowa(path, 96, LINES))
    path, rng = writer(tmp_path / name), np.random.default_rng(0)
    whole = path.read_bytes()
    for length in () if name == "a.mhd" else (0, 3, *rng.integers(len(whole) - 8, size=20)):
        path.write_bytes(whole[:length])
        with pytest.raises(OctavoError) as error:
            octavo.inspect(path)
        assert str(error.value).startswith(str(path))
        assert "\n" not in str(error.value)
    refused = 0
    for _ in range(120):
        content = bytearray(whole)
        for at in (len(whole) * rng.random(3) ** 5).astype(int):
            content[at : at + 4] = [b"\xff\xff\xff\x7f", bytes(4), b"9999", rng.bytes(4)][
                rng.integers(4)
            ]
        path.write_bytes(content)
        try:
            json.dumps(octavo.inspect(path), allow_nan=False)
        except OctavoError as error:
            refused += not re.search(f"\n|{NAME}", str(error))
            assert not re.search(f"\n|{NAME}", str(error))  # noqa: PT017
    assert refused
    assert capfd.readouterr() == ("", "")


@pytest.mark.parametrize("packed", [False, True])
def test_matlab_variables_equal_scipys(tmp_path, packed):
    cells = np.array([[np.eye(2), np.empty((0, 2)), np.arange(3, dtype="i2")[None]]], object)
    values = {
        "a": np.uint8([[7]]),
        "long_name": LINES,
        "cells": cells,
        "text": "x",
        "pixels": PIXELS,
    }
    savemat(tmp_path / "a.mat", values, do_compression=packed)
    ours, theirs = mat5.load(tmp_path / "a.mat"), loadmat(tmp_path / "a.mat")
    assert list(ours) == ["a", "long_name", "cells", "pixels"]
    np.testing.assert_equal(ours.pop("cells").tolist(), theirs["cells"].tolist())
    np.testing.assert_equal(ours, {name: theirs[name] for name in ours})


def test_both_eyes_and_a_gap_in_one_file(tmp_path, model):
    path = made_up.e2e(
        tmp_path / "a.e2e", [("R", PIXELS, LINES), ("L", PIXELS[::-1], ())], skip=[1]
    )
    right, left = octavo.read_all(path, Facts(lateral_um=90))
    assert (right.eye, left.eye, right.missing, len(right.pixels)) == ("OD", "OS", (1,), 3)
    assert right.spacing.slice_um == pytest.approx(90 * 64 / 40)  # Half a degree of twenty.
    assert (right.slice_order, right.origins["lateral_um"]) == (None, "option")
    with pytest.raises(OctavoError, match="holds 2 scans"):
        octavo.read(path)
    batch = octavo.segment_files(path, tmp_path / "out", model)
    assert [stem.name for stem in batch.done] == ["a.series1_OD", "a.series2_OS"]
    result = octavo.segment(right, model)
    assert "B-scan 1: missing from the file" in result.flags
    assert np.isnan(result.boundaries[1]).all()


def test_topcon_stores_its_boundaries_last_bscan_first(tmp_path):
    """As LibOctData, OCT-Converter and RETIMAT read them."""
    path = WRITERS["a.fda"](tmp_path / "a.fda")
    content = bytearray(path.read_bytes())
    at = content.index(b"MULTILAYERS_1") + 34
    content[at : at + 2 * 3 * 64] = np.repeat([10, 20, 30], 64).astype("<u2").tobytes()
    path.write_bytes(content)
    assert octavo.read(path).lines["MULTILAYERS_1"][:, 0].tolist() == [66, 76, 86]


@pytest.mark.parametrize("name", ["a.vol", "a.e2e", "a.xml"])
def test_heidelbergs_radial_scan_with_circles_is_taken_apart(tmp_path, name):
    """LibOctData: in a .vol of pattern 6 the last three are circles; elsewhere each one says."""
    path, across, circles = tmp_path / name, np.array([3.5, 4.1, 4.7]), (3, 4, 5)
    ends = [(2, 4, 6, 4), (3, 4 - 3**0.5, 5, 4 + 3**0.5), (5, 4 - 3**0.5, 3, 4 + 3**0.5)]
    ends += [(4 - each / 2, 4, 4, 4) for each in across]
    pixels, lines = np.tile(PIXELS, (2, 1, 1)), np.tile(LINES, (1, 2, 1))
    if name == "a.vol":
        made_up.vol(path, pixels, lines, ends=ends, kind=6)
    elif name == "a.e2e":
        made_up.e2e(path, [("R", pixels, lines)], ends=ends, circles=circles)
    else:
        made_up.heidelberg_xml(path, pixels, lines, ends=ends, circles=circles)
    scans = octavo.read_all(path)
    assert [scan.pattern for scan in scans] == ["radial", "circle", "circle", "circle"]
    assert np.vstack([scan.positions for scan in scans]) == pytest.approx(np.array(ends))
    assert np.array_equal(np.vstack([scan.lines["BM"] for scan in scans]), lines[1])
    assert np.abs(np.vstack([scan.pixels for scan in scans]).astype(int) - pixels).max() <= 1
    expected = [None] * 4 if name == "a.e2e" else np.array([4, *np.pi * across]) * 1000 / 64
    assert [scan.spacing.lateral_um for scan in scans] == pytest.approx(expected, abs=1e-3)


def test_hopkins_curves_are_those_of_its_own_reader(tmp_path):
    """By readControlPoints.m, the slopes through 10, 18, 10 are 12, 0, -12 from point to point."""
    cells = np.empty((1, 11), object)
    cells.fill(np.empty((0, 2)))
    cells[0, 0], cells[0, 1] = np.uint8([[11, 10], [1, 10], [3, 18]]), np.uint8([[2, 16], [11, 16]])
    savemat(tmp_path / "a.mat", {"control_pts": cells})
    lines = read_file(tmp_path / "a.mat")[0].lines
    assert lines["ILM"][0, [0, 1, 2, 6, 10]] + 0.5 == pytest.approx([10, 15.5, 18, 15.5, 10])
    assert lines["RNFL-GCL"][0, :3] + 0.5 == pytest.approx([np.nan, 16, 18], nan_ok=True)


@pytest.mark.parametrize("ending", ["4", "7", "8"])
def test_dicom_en_face_pictures_and_flow_are_no_bscans(tmp_path, ending):
    data = pydicom.dcmread(made_up.dicom(tmp_path / "a.dcm", PIXELS))
    data.SOPClassUID = f"1.2.840.10008.5.1.4.1.1.77.1.5.{ending}"
    for frame in data.PerFrameFunctionalGroupsSequence if ending == "4" else ():
        frame.OphthalmicFrameLocationSequence[0].OphthalmicImageOrientation = "TRANSVERSE"
    data.save_as(tmp_path / "a.dcm")
    with pytest.raises(OctavoError, match="no B-scan"):
        octavo.read(tmp_path / "a.dcm")


@pytest.mark.parametrize(
    ("degrees", "pattern", "sides"),
    [
        ((0, 0, 0), None, "across"),
        ((180, 180, 180), "raster", "none"),
        ((90, 90, 90), "raster", "none"),
        ((0, 60, 120), "radial", "none"),
    ],
)
def test_dicom_planes_that_do_not_run_left_to_right(tmp_path, degrees, pattern, sides):
    """PS3.3 C.7.6.2.1.1: x grows to the patient's left, y to the back and z to the head."""
    data = pydicom.dcmread(made_up.dicom(tmp_path / "a.dcm", PIXELS))
    del data.SharedFunctionalGroupsSequence[0].PlaneOrientationSequence
    for i, frame in enumerate(data.PerFrameFunctionalGroupsSequence):
        x, z = np.cos(np.radians(degrees[i])), np.sin(np.radians(degrees[i]))
        start = [-32 * LATERAL * x, 0, -32 * LATERAL * z]
        start = start if pattern == "radial" else [-i * APART * z, 0, i * APART * x]
        del frame.OphthalmicFrameLocationSequence
        frame.PlanePositionSequence[0].ImagePositionPatient = [round(v / 1000, 6) for v in start]
        ways = [round(x, 6), 0, round(z, 6), 0, 1, 0]
        frame.PlaneOrientationSequence = [made_up.item(ImageOrientationPatient=ways)]
    data.save_as(tmp_path / "a.dcm")
    scan = octavo.read(tmp_path / "a.dcm")
    assert (scan.pattern, scan.slice_order, mesh_of(scan).sides) == (pattern, None, sides)
    assert scan.spacing.slice_um == (None if pattern == "radial" else pytest.approx(APART))


def test_a_dicom_segmentation_of_one_bscan_has_a_thickness(tmp_path, model):
    """PS3.3 C.7.6.16.2.1 requires one wherever there is a frame of reference."""
    octavo.segment_files(made_up.vol(tmp_path / "a.vol", PIXELS[:1]), tmp_path / "results", model)
    octavo.convert(tmp_path / "results", tmp_path, "dicom")
    data = pydicom.dcmread(tmp_path / "a.seg.dcm")
    sizes = data.SharedFunctionalGroupsSequence[0].PixelMeasuresSequence[0]
    assert (sizes.SliceThickness, sizes.get("SpacingBetweenSlices")) == (LATERAL / 1000, None)


def test_a_dicom_file_of_lines_and_a_circle(tmp_path):
    lines, circle = octavo.read_all(made_up.dicom(tmp_path / "a.dcm", PIXELS, circle=True))
    assert (lines.pattern, len(lines.pixels), circle.pattern) == ("raster", 2, "circle")


def test_a_dicom_frame_that_is_lost_stays_a_gap(tmp_path):
    data = pydicom.dcmread(made_up.dicom(tmp_path / "a.dcm", PIXELS[[0, 1, 2, 0]]))
    del data.PerFrameFunctionalGroupsSequence[2]
    data.set_pixel_data(PIXELS, "MONOCHROME2", 8)
    data.save_as(tmp_path / "a.dcm")
    scan = octavo.read(tmp_path / "a.dcm")
    assert (scan.missing, scan.spacing.slice_um) == ((2,), pytest.approx(APART))
    assert (scan.pixels[[0, 1, 3]] == PIXELS).all()


@pytest.mark.parametrize("axes", [(2, 1, 0), (1, 2, 0), (1, 0, 2), (2, 0, 1), (0, 2, 1)])
def test_depth_is_found_and_a_mask_turns_with_its_scan(tmp_path, axes):
    mask = np.array([phantom(i, 96, 64)[1] for i in range(3)])
    affine = np.diag([*(np.array([APART, -AXIAL, LATERAL]) / 1000)[[*axes]], 1])
    own = nibabel.Nifti1Image(mask.transpose(axes), affine)
    masks = [
        nibabel.Nifti1Image(mask.transpose(axes), np.eye(4)),
        nibabel.as_closest_canonical(own),
    ]
    for folder, images in (
        ("images", [nibabel.Nifti1Image(PIXELS.transpose(axes), affine)] * 2),
        ("masks", masks),
    ):
        (tmp_path / folder).mkdir()
        for name, image in zip("ab", images, strict=True):
            nibabel.save(image, tmp_path / folder / f"{name}.nii")
    scans = octavo.read_dataset(tmp_path).scans
    assert np.array_equal([scan.image for scan in scans], [*PIXELS, *PIXELS])
    assert np.array_equal([scan.mask for scan in scans], [*mask, *mask])


def test_folders_that_only_sound_like_a_data_set_are_all_read(tmp_path):
    for name in ("OCT 2023/a", "Iowa/b", "c"):
        (tmp_path / "in" / name).parent.mkdir(parents=True, exist_ok=True)
        Image.fromarray(PIXELS[0]).save(tmp_path / f"in/{name}.png")
    assert len(octavo.convert(tmp_path / "in", tmp_path / "out", "png").done) == 3


def test_a_zeiss_cube_counts_once_and_has_no_order(tmp_path):
    cube = np.random.default_rng(0).integers(256, size=(4, 1024, 32), dtype=np.uint8)
    for kind in ("raw", "z"):
        path = tmp_path / f"P1_Macular Cube 32x4_1-1-2020_OS_sn1_cube_{kind}.img"
        path.write_bytes(cube[:, ::-1, ::-1].tobytes())
    scan = octavo.read(path)
    assert (scan.pixels == cube).all()
    assert (scan.eye, scan.slice_order, scan.spacing.slice_um) == ("OS", None, 2000)
    assert (scan.spacing.axial_um, scan.spacing.lateral_um) == pytest.approx((2e3 / 1023, 6e3 / 31))
    assert len(octavo.convert(tmp_path, tmp_path / "out", "tiff").done) == 1
    path.write_bytes(bytes(100))
    with pytest.raises(OctavoError, match="cut short"):
        octavo.read(path)


def test_a_folder_of_slices_keeps_its_order_and_gaps(tmp_path):
    for number, bscan in zip((8, 9, 11), PIXELS, strict=True):
        Image.fromarray(bscan).save(tmp_path / f"Image {number}.PNG")
    for clutter in (".DS_Store", "._Image 8.PNG", "Thumbs.db"):
        (tmp_path / clutter).write_text("?")
    scan = octavo.read(tmp_path)
    assert scan.missing == (2,)
    assert (scan.pixels[[0, 1, 3]] == PIXELS).all()


@pytest.mark.parametrize("target", ["../secret.raw", "/etc/passwd", "..\\secret.raw"])
def test_a_header_can_not_lead_out_of_its_folder(tmp_path, target):
    (tmp_path / "in").mkdir()
    path = made_up.itk(tmp_path / "in/a.mhd", PIXELS)
    shutil.move(tmp_path / "in/a.raw", tmp_path / "secret.raw")
    path.write_text(path.read_text().replace("a.raw", target))
    with pytest.raises(OctavoError, match="beside it"):
        octavo.read(path)


def test_the_file_wins_over_an_option_and_another_eye_is_an_error(tmp_path, caplog):
    path = WRITERS["a.vol"](tmp_path / "a.vol")
    assert octavo.read(path, Facts(axial_um=7)).spacing.axial_um == AXIAL
    assert "keeps the axial_um" in caplog.text
    with pytest.raises(OctavoError, match="says OD"):
        octavo.read(path, Facts(eye="left"))
    with pytest.raises(OctavoError, match="give micrometres"):
        Facts(axial_um=0.0039)


def test_with_a_sheet_no_name_reaches_any_output(tmp_path, model):
    (tmp_path / "in").mkdir()
    rows = ["Our cohort;;", "File;Subject;Visit;Eye;Axial (µm);Surname"]
    for number, name in enumerate(("a.vol", "a.e2e", "a.fda", "a.dcm", "a.nii")):
        WRITERS[name](tmp_path / "in" / f"{NAME}_{BORN}_{name}")
        rows.append(f"{NAME}_{BORN}_{name};s{number};v1;;3,9;{NAME}")
    (tmp_path / "in" / f"{NAME}.png").write_text("damaged")
    (tmp_path / "sheet.csv").write_text("\r\n".join([*rows, f"{NAME}.png;s9;v1"]), "utf-8-sig")
    out, sheet = tmp_path / "out", ("--cohort", tmp_path / "sheet.csv")
    said = [
        run("segment", tmp_path / "in", "-o", out / "a", "--model", model, *sheet),
        run("convert", tmp_path / "in", "-o", out / "b", "--to", "nifti", *sheet),
        run("convert", out / "a", "-o", out / "c", "--to", "dicom"),
        run("measure", out / "a", "-o", out / "table.csv"),
        run("report", out / "a/s0_v1", "-o", out / "page.html", "--scans", tmp_path / "in"),
    ]
    assert "sheet.csv, row 8" in said[0].stderr
    assert [done.returncode for done in said] == [1, 1, 1, 0, 0]  # The .e2e has no lateral spacing.
    assert (out / "c/s3_v1.seg.dcm").exists()
    assert b"B-scan 1" in (out / "page.html").read_bytes()
    record = json.loads((out / "a/s4_v1.json").read_text())
    assert (record["origins"]["subject"], record["origins"]["axial_um"]) == ("sheet", "file")
    texts = [done.stdout + done.stderr for done in said]
    texts += [f"{p}{p.read_bytes()}" for p in out.rglob("*") if p.is_file()]
    assert not [text for text in texts if NAME in text or BORN in text]


def test_one_scan_in_every_encoding(tmp_path):
    octavo.simulate_dataset(
        tmp_path / "set", 1, diseased=0, protocol=octavo.Protocol(scanner="speckled")
    )
    greys = octavo.read(next((tmp_path / "set/images").iterdir())).pixels[0]
    pictures = {
        "deep.png": Image.fromarray(greys * np.uint16(257)),
        "float.tif": Image.fromarray(greys / np.float32(255)),
        "œil gauche é.PNG": Image.fromarray(greys).convert("RGB"),
        "alpha.TIFF": Image.fromarray(greys).convert("RGBA"),
    }
    expected = octavo.segment(greys).boundaries
    tifffile.imwrite(tmp_path / "double.tif", greys / 255)
    for name, picture in pictures.items():
        picture.save(tmp_path / name)
    for name in (*pictures, "double.tif"):
        assert np.nanmean(np.abs(octavo.segment(tmp_path / name).boundaries - expected)) < 0.25


@pytest.mark.parametrize(("unit", "size"), [("micron", 1), ("mm", 1e-3), ("meter", 1e-6)])
def test_niftis_units(tmp_path, unit, size):
    image = nibabel.Nifti1Image(PIXELS.T, np.diag([*np.multiply([12, 4, 120], size), 1]))
    image.header.set_xyzt_units(unit)
    image.to_filename(tmp_path / "a.nii")
    assert [*vars(octavo.read(tmp_path / "a.nii").spacing).values()] == pytest.approx([4, 12, 120])


def test_topcons_colour_fundus_is_stored_blue_first(tmp_path):
    Image.new("RGB", (16, 16), (0, 0, 200)).save(tmp_path / "a.jp2")
    assert (topcon._decode((tmp_path / "a.jp2").read_bytes()) == round(0.299 * 200)).all()


@pytest.mark.parametrize("mode", ["1", "L", "P", "RGB", "RGBA", "I;16", "F"])
@pytest.mark.parametrize("compression", ["tiff_lzw", "tiff_adobe_deflate", "packbits"])
def test_pages_of_a_compressed_stack(tmp_path, mode, compression):
    greys = np.random.default_rng(0).integers(0, 256, (3, 40, 30), np.uint8)
    pages = [Image.fromarray(page).convert(mode) for page in greys]
    options = {"compression": compression, "strip_size": 200, "tiffinfo": {274: 3}}
    pages[0].save(tmp_path / "a.tif", save_all=True, append_images=pages[1:], **options)
    for read, page in zip(open_pages(tmp_path / "a.tif"), pages, strict=True):
        assert (read.mode, read.getpalette()) == (mode, page.getpalette())
        np.testing.assert_equal(np.asarray(read), np.asarray(page)[::-1, ::-1])


@pytest.mark.parametrize(
    "options", [{"bigtiff": True}, {"byteorder": ">"}, {"predictor": True}, {"tile": (16, 16)}]
)
def test_stacks_by_another_writer(tmp_path, options):
    values = np.random.default_rng(0).integers(0, 2**16, (5, 40, 30), np.uint16)
    tifffile.imwrite(tmp_path / "a.tif", values, compression="zlib", rowsperstrip=7, **options)
    np.testing.assert_equal(np.array(open_pages(tmp_path / "a.tif")), values)
