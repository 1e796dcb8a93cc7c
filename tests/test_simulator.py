import numpy as np
import pytest

import octavo
from octavo import Protocol
from octavo.core import boundaries
from octavo.simulate import DISEASES, SCHEME, simulate_eye
from octavo.simulate.scheme import INDEX

ILM, BM = 0, SCHEME.boundaries.index("BM")


def eye(seed, diseases=(), **protocol):
    return list(simulate_eye("a", np.random.default_rng(seed), Protocol(**protocol), diseases))


@pytest.mark.parametrize("seed", range(4))
def test_a_healthy_eye_has_the_usual_thickness_and_brightness(seed):
    (scan,) = eye(seed, scanner="speckled")
    assert scan.mask.max() == len(SCHEME.layers)
    assert 190 < np.nanmedian(scan.lines[BM] - scan.lines[ILM]) * 3.9 < 400
    grey = {
        name: scan.image[scan.mask == index].mean()
        for name, index in INDEX.items()
        if index in scan.mask
    }
    assert grey["RPE"] > grey["IPL"] > grey["INL"]
    assert grey["OPL"] > grey["ONL"]
    assert np.nanmax(np.abs(boundaries.from_mask(scan.mask, SCHEME) - scan.lines)) <= 0.501


@pytest.mark.parametrize("disease", DISEASES)
def test_every_disease_changes_the_eye_and_keeps_it_in_order(disease):
    for seed in range(3):
        (scan,), (healthy,) = eye(seed, [disease]), eye(seed)
        assert not np.array_equal(scan.lines, healthy.lines, equal_nan=True)
        assert not (np.diff(scan.lines, axis=0) < -1e-3).any()
        rows, columns = np.nonzero(scan.mask > len(SCHEME.layers))
        assert ((rows + 1 > scan.lines[ILM, columns]) & (rows < scan.lines[BM, columns])).all()


@pytest.mark.parametrize("fluid", ["IRF", "SRF", "PED"])
def test_a_fluid_that_is_asked_for_shows(fluid):
    assert sum(INDEX[fluid] in eye(seed, [fluid])[0].mask for seed in range(8)) >= 7


def test_the_disc_has_no_layers_and_a_circle_has_two_humps():
    assert np.isnan(eye(0, pattern="disc")[0].lines[ILM]).mean() > 0.1
    rnfl = np.nanmean(
        [np.diff(eye(s, pattern="circle")[0].lines[:2], axis=0)[0] for s in range(6)], 0
    )
    temporal, superior, nasal, inferior = np.roll(rnfl, 64).reshape(4, -1).mean(axis=1)
    assert min(superior, inferior) > 1.2 * max(temporal, nasal)


def test_radial_lines_meet_the_thick_bundles_on_both_sides(monkeypatch):
    def rnfl(share):
        monkeypatch.setattr("octavo.simulate.RADIAL", share)
        lines = [
            eye(seed, pattern="disc", columns=128, lateral_um=47)[0].lines for seed in range(16)
        ]
        return np.nanmedian([(line[1] - line[0])[np.r_[:24, -24:0]] for line in lines])

    assert rnfl(1) > 1.2 * rnfl(0)


def test_a_volume_is_one_eye():
    thickness = np.array([s.lines[BM] - s.lines[ILM] for s in eye(1, bscans=9, slice_um=30)])
    assert np.nanmean(np.abs(np.diff(thickness, axis=0))) < 1
    assert np.nanmin(thickness[4, 128:384]) < 0.85 * np.nanmax(thickness[4])


def test_a_simulated_set_repeats_and_reads_back(tmp_path):
    for name in "ab":
        octavo.simulate_dataset(tmp_path / name, 2, seed=4)
    first, second = (octavo.read_dataset(tmp_path / name) for name in "ab")
    assert first.digest() == second.digest()
    assert first.scheme.boundaries == SCHEME.boundaries
    assert first.scheme.stored_values() == SCHEME.stored_values()
