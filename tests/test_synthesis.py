import numpy as np
import pytest
from conftest import phantom, save_set
from PIL import Image
from scipy import ndimage

import octavo
from octavo.core import boundaries
from octavo.synthesis import SYNTHESISERS
from octavo.synthesis.kinship import kinship
from octavo.synthesis.learned.settings import LEARNED


@pytest.fixture(scope="module")
def data(dataset):
    return octavo.read_dataset(dataset)


@pytest.mark.parametrize("name", [*SYNTHESISERS, *LEARNED])
def test_the_contract_of_every_synthesiser(data, generators, name):
    synthesiser = generators(name)
    drawn = name in ("geogan-literal", "cgan", "dagan")  # The others move exact masks.
    for seed in range(24):
        base = data.scans[seed % 8]
        scan, again = (synthesiser.sample(seed % 8, np.random.default_rng(seed)) for _ in "12")
        assert scan.image.shape == scan.mask.shape == base.image.shape
        assert scan.image.dtype == scan.mask.dtype == np.uint8
        assert (scan.image == again.image).all()
        assert (scan.image != base.image).any() == (name != "none")
        assert scan.bases[0] == base.name
        assert scan.mask.max() < len(data.scheme.labels)
        # Labels still lie on their tissue: the bright last layer ends where the mask says.
        edge = boundaries.from_mask(scan.mask, data.scheme)[-1]
        x = np.flatnonzero(edge < len(scan.mask) - 4)
        profile = [scan.image[edge[x].astype(int) + d, x].mean() for d in range(-3, 3)]
        assert abs(np.argmin(np.diff(profile)) - 2) <= drawn
        layers = np.where(scan.mask <= 3, scan.mask, 0)
        assert (layers == np.maximum.accumulate(layers))[layers > 0].mean() > (
            0.99 if drawn else 0.999
        )
    for base, scan in zip(synthesiser.bases, data.scans, strict=True):
        assert np.array_equal([base.scan.image, base.scan.mask], [scan.image, scan.mask])


def test_classical_changes_the_ratio_of_thicknesses(data):
    samples = [
        SYNTHESISERS["classical"](data).sample(0, np.random.default_rng(i)).mask for i in range(12)
    ]
    assert np.std([np.log((mask == 1).sum() / (mask == 3).sum()) for mask in samples]) > 0.08


@pytest.mark.parametrize("fluid_only", [False, True])
def test_moved_lesions_are_dark_and_inside_the_retina(tmp_path, fluid_only):
    scans = [phantom(i, fluid=i > 0) for i in range(3)]
    save_set(tmp_path, scans, lambda m: Image.fromarray(m * (m == 4) if fluid_only else m))
    data = octavo.read_dataset(tmp_path)
    synthesiser = SYNTHESISERS["classical"](data)
    samples = [synthesiser.sample(0, np.random.default_rng(i)) for i in range(60)]
    moved = [scan for scan in samples if (scan.mask > len(data.scheme.layers)).any()]
    assert len(moved) > 4
    for scan in moved:
        lesion = scan.mask > len(data.scheme.layers)
        wall = ndimage.binary_dilation(lesion, iterations=4) & ~lesion
        assert len(scan.bases) == 2
        assert scan.image[lesion].mean() < 0.75 * scan.image[wall].mean()


def test_a_synthesised_set_keeps_its_encoding_and_drops_names(dataset, data, tmp_path):
    octavo.synthesise(dataset, tmp_path, 5, patient_pattern="p.")
    made = octavo.read_dataset(tmp_path)
    assert (len(made.scans), made.scheme) == (5, data.scheme)
    assert {b for scan in made.scans for b in scan.bases} <= {s.digest() for s in data.scans}
    assert "p0" not in (tmp_path / "dataset.toml").read_text()
    assert (tmp_path / "contact-sheet.png").exists()
    with pytest.raises(octavo.OctavoError, match="already holds"):
        octavo.synthesise(dataset, tmp_path, 1)


def test_partly_labelled_scans_can_be_mixed(tmp_path):
    scans = [phantom(i, fluid=i > 3) for i in range(6)]
    scans[5][1][scans[5][1] < 4] = 0
    scans[4][1][np.logical_or.accumulate(scans[4][1] == 3)] = 3
    synthesiser = SYNTHESISERS["classical"](octavo.read_dataset(save_set(tmp_path, scans)))
    assert [len(eye.knots) for eye in synthesiser.eyes[3:]] == [4, 3, 2]
    assert all(synthesiser.sample(i % 6, np.random.default_rng(i)).mask.any() for i in range(60))


def test_simulated_scans_bear_the_data_sets_own_labels(tmp_path):
    small = octavo.Protocol(scanner="averaged", rows=320, columns=320, axial_um=5, lateral_um=16)
    octavo.simulate_dataset(tmp_path / "all", 6, diseases=["irf"], diseased=1, protocol=small)
    # Two layers, parted at IPL_INL and ending at RPE_outer; and the cysts.
    table = np.array([0, 1, 1, 1, 2, 2, 2, 2, 2, 2, 0, 0, 4, 2, 0], np.uint8)
    scans = [(s.image, table[s.mask]) for s in octavo.read_dataset(tmp_path / "all").scans]
    data = octavo.read_dataset(save_set(tmp_path / "own", scans), layers=[60, 120])
    kin = kinship(data)
    assert (kin.places[:2].tolist(), kin.fluids[0]) == ([0, 3], 3)
    assert kin.places[2] in (9, 10)  # In a healthy eye, BM lies on RPE_outer.
    assert 4 < kin.axial_um < 6

    made = [SYNTHESISERS["mixed"](data).sample(0, np.random.default_rng(i)) for i in range(20)]
    simulated = [scan for scan in made if scan.lines is not None]
    assert 2 < len(simulated) < 14
    assert set(np.unique([scan.mask for scan in simulated])) - {255} == {0, 1, 2, 3}
    octavo.synthesise(data, tmp_path / "out", 20, synthesis="mixed")
    written = octavo.read_dataset(tmp_path / "out").scans
    assert any(255 in scan.mask for scan in written)
    assert not any((scan.mask == 3).all(axis=0).any() for scan in written)


def test_labels_that_the_built_in_model_lacks_get_no_simulated_scans(tmp_path):
    octavo.simulate_dataset(tmp_path / "all", 2, diseased=0)
    scans = [
        (s.image, np.roll(s.mask > 0, -60, 0) * 1)
        for s in octavo.read_dataset(tmp_path / "all").scans
    ]
    assert kinship(octavo.read_dataset(save_set(tmp_path / "own", scans))) is None
