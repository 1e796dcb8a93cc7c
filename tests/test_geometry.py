import numpy as np
import pytest
from conftest import phantom
from hypothesis import given
from hypothesis import strategies as st
from scipy import ndimage

from octavo.core import boundaries
from octavo.core.labels import Label, LabelScheme
from octavo.core.warp import warp, warp_labels
from octavo.inference.bands import BandGeometry, head_sizes, segment_bscan
from octavo.inference.retina import locate
from octavo.synthesis.classical.anatomy import slide

seeds = st.integers(0, 2**31)
SCHEME = LabelScheme(
    Label("background", (0,)),
    tuple(Label(name, (i,)) for i, name in enumerate("abc", 1)),
    (Label("fluid", (4,)), Label("disc", (5,), interrupts=True)),
)


@given(seeds)
def test_the_warp_equals_scipys(seed):
    rng = np.random.default_rng(seed)
    image = rng.integers(0, 256, (9, 13), np.uint8)
    at = rng.uniform(-20, 30, (2, 6, 7)).astype(np.float32)
    mirrored = np.pad(image, 40, "symmetric").astype(float)
    assert warp(image, *at) == pytest.approx(
        ndimage.map_coordinates(mirrored, at + 40.0, order=1), abs=0.01
    )
    outside = (at[0] < -0.5) | (at[0] >= 8.5)
    nearest = ndimage.map_coordinates(mirrored, at + 40.0, order=0)
    assert (warp_labels(image, *at) == np.where(outside, 0, nearest)).all()
    assert (warp(image, *at, fill=-7)[outside] == -7).all()


@given(seeds)
def test_sliding_equals_piecewise_linear_interpolation(seed):
    source, target = np.cumsum(np.random.default_rng(seed).uniform(2, 9, (2, 4, 5)), axis=1)
    rows, depth = slide(source, target, 45), np.arange(45) + 0.5
    for x in range(5):
        expected = depth + np.interp(depth, target[:, x], source[:, x] - target[:, x]) - 0.5
        assert rows[:, x] == pytest.approx(expected, abs=0.01)


@given(seeds)
def test_tracing_undoes_painting(seed):
    lines = np.cumsum(np.random.default_rng(seed).integers(0, 5, (4, 20)), axis=0) + 1.0
    lines[-1] += 1
    assert (boundaries.from_mask(boundaries.paint(lines, 30), SCHEME) == lines).all()


@pytest.mark.parametrize(
    ("ascan", "expected"),
    [
        ("0011222330", [2, 4, 7, 9]),
        ("0011333000", [2, 4, 4, 7]),  # A layer that thins to nothing.
        ("0112443300", [1, 3, 6, 8]),  # Fluid counts to the layer above it.
        ("0123344000", [1, 2, 3, 7]),
        ("2223300000", [None, None, 3, 5]),  # Off the top of the picture.
        ("0000001122", [6, 8, None, None]),
        ("0055555000", [None] * 4),
        ("0155523300", [1, None, 6, 8]),  # The disc's rim.
        ("0000000000", [None] * 4),
        ("0200000000011223300", [11, 13, 15, 17]),  # A stray speck.
    ],
)
def test_boundaries_of_one_ascan(ascan, expected):
    mask = np.array([[int(label)] for label in ascan], np.uint8)
    found = boundaries.from_mask(mask, SCHEME)[:, 0]
    assert found == pytest.approx(np.array(expected, float), nan_ok=True)


def test_the_retina_is_found_beside_a_white_wedge():
    image, _, lines = phantom(0)
    image[np.arange(128)[:, None] > 100 + np.arange(192) / 10] = 255
    retina = locate(image)
    assert retina.visible
    assert (retina.centre + retina.top <= lines[0] + 4).all()
    assert (np.abs(retina.centre - lines[2]) < 14).all()


@pytest.mark.parametrize("pitch", [2, 4])
def test_a_perfect_network_gives_sub_pixel_boundaries(pitch):
    image, _, truth = phantom(3)
    geometry, retina = BandGeometry(pitch, (32, 32), 12, 12), locate(image)
    top, height = geometry.extent(retina)

    def network(band):
        assert band.shape == (1, 1, height, 192)
        straight = (truth - retina.centre - top).reshape(4, -1, pitch).mean(axis=2)
        above = (straight[..., None] - np.arange(height)).clip(0, 1)
        stack = np.diff(above, axis=0, prepend=0, append=1)
        cover = np.zeros((head_sizes(SCHEME)[1], *stack.shape[1:]))
        cover[0] = 1
        return np.log(np.concatenate([stack, cover]) + 1e-9).astype(np.float32)[None]

    found = segment_bscan(image, network, SCHEME, geometry)
    assert np.abs(found.boundaries[0] - truth).mean() < 0.03
    assert (found.mask[0] == boundaries.paint(found.boundaries[0], 128)).all()


def test_the_band_grows_when_labels_reach_its_edge():
    image, heights = phantom(3, rows=256)[0], []
    scheme = LabelScheme(SCHEME.background, (), SCHEME.regions[:1])

    def network(band):
        heights.append(band.shape[2])
        logits = np.zeros((1, 2, 48, band.shape[2]), np.float32)
        logits[:, 1] = 5 if len(heights) == 1 else -5
        return logits

    segment_bscan(image, network, scheme, BandGeometry(4, (32, 32), 0, 0))
    assert len(heights) == 2
    assert heights[1] > heights[0]


def test_a_network_that_sees_fluid_as_it_is_draws_it_in_place():
    image, mask, _ = phantom(3, fluid=True)
    image = np.array([25, 170, 95, 220, 255], np.uint8)[mask]
    scheme, retina = LabelScheme(SCHEME.background, (), SCHEME.regions[:1]), locate(image)
    between = (237 - retina.dark) / (retina.bright - retina.dark)

    def network(band):  # Called for the mirror image too.
        fluid = 50 * (band[0, 0].T - between)
        return np.stack([0 * fluid, fluid])[None]

    found = segment_bscan(image, network, scheme, BandGeometry(1, (32, 32), 12, 12)).mask[0]
    assert ndimage.center_of_mass(found) == pytest.approx(
        ndimage.center_of_mass(mask == 4), abs=0.3
    )
