import io
import shutil
import tempfile

import numpy as np
import pytest
from conftest import GREYS, phantom, save_set
from PIL import Image, ImageFilter

import octavo
from octavo.core import boundaries, shelves
from octavo.io.datasets import survey
from octavo.io.description import Description
from octavo.io.masks import to_picture
from octavo.io.pictures import encode

SCANS = [phantom(i, fluid=True, disc=True) for i in range(4)]
COLOURS = np.array(
    [(0, 0, 0), (255, 0, 0), (0, 160, 0), (255, 255, 0), (0, 0, 255), (255, 255, 255)], np.uint8
)
EVEN = np.array([0, 200, 50, 150, 100, 250], np.uint8)


def palette(mask):
    picture = Image.fromarray(mask)
    picture.putpalette(COLOURS.tobytes())
    return picture


def renumbered(mask):
    order = np.random.default_rng(int(mask.sum())).permutation(6)
    return palette(mask).remap_palette(order.tolist())


def transparent(mask):
    return Image.fromarray(np.dstack([COLOURS[mask], (mask > 0) * np.uint8(128)]))


CRISP = {
    "indices": (Image.fromarray, ".png"),
    "greys": (lambda m: Image.fromarray(EVEN[m]), ".BMP"),
    "16 bit": (lambda m: Image.fromarray(m.astype(np.uint16) * 1000), ".png"),
    "16 bit TIFF": (lambda m: Image.fromarray(m.astype(np.uint16)), ".tif"),
    "float": (lambda m: Image.fromarray(m.astype(np.float32)), ".tiff"),
    "palette": (palette, ".png"),
    "renumbered palettes": (renumbered, ".png"),
    "RGB": (lambda m: Image.fromarray(COLOURS[m]), ".png"),
    "RGBA": (transparent, ".png"),
    "white background": (lambda m: Image.fromarray(255 - COLOURS[m]), ".png"),
}


def roles(scheme):
    """For each index of the phantom's masks, the scheme's."""
    assert len(scheme.layers) == 3
    assert sorted(x.interrupts for x in scheme.regions) == [False, True]
    return np.array([0, 1, 2, 3, 5, 4] if scheme.regions[0].interrupts else range(6))


@pytest.mark.parametrize("kind", CRISP)
def test_every_encoding_gives_the_same_labels_and_is_written_back(tmp_path, kind):
    store, suffix = CRISP[kind]
    data = octavo.read_dataset(save_set(tmp_path, SCANS, store, suffix))
    for scan, (_, mask, _) in zip(data.scans, SCANS, strict=True):
        assert (scan.mask == roles(data.scheme)[mask]).all()
        written = Image.open(io.BytesIO(encode([to_picture(scan.mask, data.scheme)])))
        expected = store(mask).convert("RGB") if kind == "renumbered palettes" else store(mask)
        if kind == "RGBA":
            assert written.mode == "RGBA"
        assert (np.asarray(written) == np.asarray(expected)).all()


def doubled(picture):
    return picture.resize((picture.width * 2, picture.height * 2), Image.BILINEAR).reduce(2)


@pytest.mark.parametrize(
    ("store", "suffix"),
    [
        (lambda m: Image.fromarray(EVEN[m]), ".jpg"),
        (lambda m: Image.fromarray(EVEN[m]).convert("RGB"), ".jpeg"),
        (lambda m: Image.fromarray(COLOURS[m]), ".jpg"),
        (lambda m: Image.fromarray(EVEN[m]).filter(ImageFilter.GaussianBlur(0.6)), ".png"),
        (lambda m: doubled(Image.fromarray(EVEN[m])), ".png"),
        (lambda m: doubled(Image.fromarray(COLOURS[m])), ".png"),
    ],
)
def test_smeared_edges_add_no_label_and_move_no_boundary(tmp_path, store, suffix):
    data = octavo.read_dataset(save_set(tmp_path, SCANS, store, suffix))
    for scan, (_, mask, lines) in zip(data.scans, SCANS, strict=True):
        assert (scan.mask == roles(data.scheme)[mask]).mean() > 0.99
        assert np.nanmean(np.abs(boundaries.from_mask(scan.mask, data.scheme) - lines)) < 0.45


def test_a_binary_jpeg_is_cut_at_half_and_fluid_in_every_scan_is_no_layer(tmp_path):
    folder = save_set(tmp_path, SCANS, lambda m: Image.fromarray((m == 4) * np.uint8(255)), ".jpg")
    data = octavo.read_dataset(folder)
    assert [x.value for x in data.scheme.regions] == [(255,)]
    assert not data.scheme.layers
    assert (data.scans[0].mask == (np.asarray(Image.open(folder / "masks/p0_0.jpg")) > 127)).all()


def test_one_sheet_of_tissue_is_a_layer(tmp_path):
    data = octavo.read_dataset(save_set(tmp_path, SCANS, lambda m: Image.fromarray(m > 0)))
    assert (len(data.scheme.layers), len(data.scheme.regions)) == (1, 0)


def test_width_does_not_tell_layers_from_fluid(tmp_path):
    scans = [phantom(i) for i in range(3)]
    for _, mask, lines in scans:
        mask[:, 88:][mask[:, 88:] == 1] = 0
        mask[
            np.abs(np.arange(128)[:, None] - lines[1:3].mean(axis=0)) < (np.arange(192) > 18) * 4
        ] = 4
    scheme = octavo.read_dataset(save_set(tmp_path, scans)).scheme
    assert [x.value for x in scheme.layers] == [(60,), (120,), (180,)]
    assert [x.value for x in scheme.regions] == [(240,)]


def test_tissue_left_out_between_layers_adds_to_neither(tmp_path):
    image, mask, lines = phantom(0)
    data = octavo.read_dataset(save_set(tmp_path, [(image, mask * (mask != 2))]))
    assert np.abs(boundaries.from_mask(data.scans[0].mask, data.scheme) - lines).max() <= 0.5
    assert data.scheme.stored_values() == {"background": 0, "layer1": 60, "layer2": 180}
    assert (
        np.asarray(to_picture(data.scans[0].mask, data.scheme)) == GREYS[mask * (mask != 2)]
    ).all()


def test_options_override_the_description_which_overrides_inference(tmp_path):
    save_set(tmp_path, SCANS)
    text = '\ufeffLayers = ["ONL", "rnfl"]\r\npatient_pattern = "p(.)"\r\n[labels]\r\nRNFL = 60\r\n'
    (tmp_path / "Dataset.toml").write_bytes(f"{text}ONL = 120\n[spacing]\naxial_um = 3.9".encode())
    data = octavo.read_dataset(tmp_path)
    assert data.scheme.boundaries == ("RNFL_top", "RNFL_ONL", "ONL_bottom")
    assert [scan.patient for scan in data.scans] == ["0", "0", "1", "1"]
    assert (data.spacing.axial_um, data.spacing.lateral_um) == (3.9, None)
    assert [x.value for x in octavo.read_dataset(tmp_path, regions=["RNFL"]).scheme.layers] == [
        (120,)
    ]


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("layer = [60]", "the nearest is 'layers'"),
        ("layers = [61]", "no label '61'"),
        ("layers = [60]\nregions = [60]", "two roles"),
        ("[spacing]\naxial_um = 3,9", "line 2"),
        ("[spacing]\naxial_um = -1", "positive"),
        ("[labels]\na = 60\nb = 60", "one name or value"),
        ("patient_pattern = 'p0'", "no patient for 2"),
        ("patient_pattern = '('", "patient pattern"),
        ("boundaries = ['ILM']", "4 different boundary names"),
    ],
)
def test_a_wrong_description_is_refused_with_its_cause(tmp_path, text, cause):
    (save_set(tmp_path, SCANS) / "dataset.toml").write_text(text)
    with pytest.raises(octavo.OctavoError, match=cause):
        octavo.read_dataset(tmp_path)


def test_every_fault_is_reported_at_once_and_only_ambiguity_stops(tmp_path):
    scans = [phantom(i, rows=128 + 8 * i, fluid=i == 5) for i in range(7)]
    save_set(tmp_path, scans)
    (tmp_path / "masks/p0_0.png").unlink()
    Image.new("L", (50, 40)).save(tmp_path / "masks/p0_1.png")
    (tmp_path / "images/p1_2.png").write_bytes((tmp_path / "images/p1_2.png").read_bytes()[:300])
    for clutter in (".DS_Store", "._p1_3.png", "Thumbs.db"):
        (tmp_path / "images" / clutter).write_text("x")
    facts = octavo.inspect(tmp_path)
    expected = ["p0_0.png: no mask", "p0_1.png: 50 x 40", "p1_2.png: can't be", "p2_5.png: only"]
    assert [e in fault for e, fault in zip(expected, facts["faults"], strict=True)] == [True] * 4
    assert (facts["usable"], facts["scans"]) == (True, 4)

    shutil.copy(tmp_path / "masks/p1_3.png", tmp_path / "masks/P1_3.tif")
    with pytest.raises(octavo.OctavoError) as refusal:
        octavo.train(tmp_path, steps=1)
    assert all(part in str(refusal.value) for part in [*expected, "keep one of each"])


def test_ones_beside_255s_are_not_taken_for_two_labels(tmp_path):
    values = iter(np.array([1, 255, 1, 255], np.uint8))
    save_set(tmp_path, SCANS, lambda m: Image.fromarray((m == 4) * next(values)))
    with pytest.raises(octavo.OctavoError, match="save them alike"):
        octavo.read_dataset(tmp_path)


def test_scans_in_the_place_of_masks_are_refused(tmp_path):
    save_set(tmp_path, [(image, image) for image, _, _ in SCANS], Image.fromarray)
    with pytest.raises(octavo.OctavoError, match="not masks"):
        octavo.read_dataset(tmp_path)


@pytest.mark.parametrize(
    ("name", "layers", "regions"),
    [("layers", 8, []), ("peripapillary", 9, [True]), ("cysts", 0, [False])],
)
def test_real_labels_are_inferred(real, name, layers, regions):
    scheme = octavo.read_dataset(real / name / "train").scheme
    assert len(scheme.layers) == layers
    assert [x.interrupts for x in scheme.regions] == regions


def test_layers_two_pixels_thick_are_not_taken_for_blends(tmp_path):
    mask = np.repeat(np.arange(8, dtype=np.uint8) % 7, [40, 9, 2, 2, 2, 2, 9, 62])[:, None]
    save_set(tmp_path, [(SCANS[0][0], mask.repeat(192, 1))], lambda m: Image.fromarray(m * 30))
    assert len(octavo.read_dataset(tmp_path).scheme.layers) == 6


def test_a_renumbered_palette_is_read_by_its_colours(tmp_path):
    first = octavo.read_dataset(save_set(tmp_path / "a", SCANS[:1], palette))
    second = survey(save_set(tmp_path / "b", SCANS[:1], renumbered), like=first.scheme).usable()
    assert (first.scans[0].mask == second.scans[0].mask).all()


def test_patients_can_be_folders():
    assert Description(patient_pattern="^([^/]+)").patient_of("P01/003") == "p01"


def test_a_set_that_outgrows_memory_reads_the_same(tmp_path, monkeypatch):
    monkeypatch.setattr(shelves, "HELD", 1000)
    folder = save_set(tmp_path, SCANS, palette)
    min((folder / "images").iterdir()).write_bytes(b"damaged")
    scans = survey(folder).opened().scans
    for scan, (image, mask, _) in zip(scans[::-1], SCANS[:0:-1], strict=True):
        np.testing.assert_equal((scan.image, scan.mask), (image, mask))


def test_a_full_temporary_folder_is_named(tmp_path, monkeypatch):
    def full(*_):
        raise OSError(28, "No space left on device")

    monkeypatch.setattr(tempfile.SpooledTemporaryFile, "write", full)
    with pytest.raises(octavo.OctavoError, match=r"No space left.*TMPDIR"):
        octavo.read_dataset(save_set(tmp_path, SCANS))
