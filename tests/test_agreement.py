import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import ndimage
from scipy.spatial.distance import cdist

from octavo import OctavoError
from octavo.core.labels import Label, LabelScheme
from octavo.core.scan import Spacing
from octavo.measure.agreement import BoundaryScore, LabelScore, ScanScore, hausdorff, summarise
from octavo.measure.pairing import Pairing


@given(st.integers(0, 2**31))
def test_hausdorff_equals_brute_force(seed):
    noise = np.random.default_rng(seed).normal(size=(2, 20, 24))
    areas = [field > np.median(field) for field in ndimage.gaussian_filter(noise, (0, 2, 2))]
    distance = cdist(*(np.argwhere(area & ~ndimage.binary_erosion(area)) for area in areas))
    ways = distance.min(axis=0), distance.min(axis=1)
    expected = max(map(max, ways)), max(np.percentile(way, 95) for way in ways)
    assert hausdorff(*areas) == pytest.approx(expected)
    outlines = (np.argwhere(area & ~ndimage.binary_erosion(area)) * (4, 12) for area in areas)
    microns = cdist(*outlines)
    score = LabelScore.of(*areas, spacing=Spacing(axial_um=4, lateral_um=12))
    assert score.hausdorff_um == pytest.approx(max(microns.min(0).max(), microns.min(1).max()))
    assert LabelScore.of(*areas, spacing=Spacing(axial_um=4)).hausdorff_um is None


def test_a_blank_counts_twenty_and_missing_truth_nothing():
    score = BoundaryScore.of(np.array([1.5, np.nan, 9, 4]), np.array([1, 5, np.nan, 5]))
    summary = summarise([ScanScore({"ILM": score}, {})])
    assert summary["mae"] == pytest.approx(21.5 / 3)
    assert summary["mae_covered"] == pytest.approx(0.75)
    assert summary["coverage"] == pytest.approx(2 / 3)


def test_a_dry_scan_counts_in_pooled_dice_only():
    wet = ScanScore({}, {"a": LabelScore(10, 10, 5), "b": LabelScore(4, 4, 4)})
    half = ScanScore({}, {"a": LabelScore(10, 0, 0), "b": LabelScore(0, 0, 0)})
    dry = ScanScore({}, {"a": LabelScore(0, 12, 0), "b": LabelScore(0, 0, 0)})
    summary = summarise([wet, half, dry])
    assert summary["dice"] == pytest.approx((0.75 + 0) / 2)
    assert summary["pooled_dice"] == pytest.approx(18 / 50)
    assert (summary["missed"], summary["spurious"]) == (1, 1)


def layers(*names):
    labels = (Label(name, (i,)) for i, name in enumerate(names, 1))
    return LabelScheme(Label("background", (0,)), tuple(labels))


def test_two_layers_can_be_matched_to_one():
    match = {"GCL": "GCIPL", "IPL": "GCIPL"}
    pairing = Pairing.of(layers("RNFL", "GCL", "IPL"), layers("rnfl", "GCIPL"), match)
    assert pairing.labels == {1: (1,), 2: (2, 3)}
    assert pairing.boundaries == {0: 0, 1: 1, 2: 3}


def test_made_up_names_of_different_schemes_are_not_paired():
    with pytest.raises(OctavoError, match="--match"):
        Pairing.of(layers("layer1", "layer2", "layer3"), layers("layer1", "layer2"))


def test_made_up_names_are_not_paired_across_stored_values():
    ours = layers("layer1", "layer2")
    theirs = LabelScheme(ours.background, (Label("layer1", (2,)), Label("layer2", (3,))))
    with pytest.raises(OctavoError, match="--match"):
        Pairing.of(ours, theirs)


def test_dice_counts_what_is_drawn_too_much():
    summary = summarise([ScanScore({}, {"fluid": LabelScore(truth=10, found=30, both=8)})])
    assert summary["dice"] == pytest.approx(0.4)
