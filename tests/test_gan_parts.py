import copy
import math

import numpy as np
import pytest
import torch
from scipy import linalg
from torch.nn import functional

from octavo.engine.adversarial import LOSSES, Duel, gradient_penalty, path_length_penalty
from octavo.measure.frechet import frechet_distance
from octavo.networks.blocks import convolution
from octavo.networks.discriminator import MinibatchDeviation, MinibatchDiscrimination
from octavo.networks.stylegan2 import ModulatedConvolution
from octavo.networks.trunk import Block


@pytest.fixture(autouse=True)
def _seed():
    torch.manual_seed(0)


@pytest.mark.parametrize("demodulate", [False, True])
def test_modulated_convolution_equals_a_loop_over_samples(demodulate):
    layer, x, w = (
        ModulatedConvolution(5, 3, 4, 3, demodulate),
        torch.randn(6, 3, 8, 8),
        torch.randn(6, 5),
    )
    for sample, style, result in zip(x, layer.style(w), layer(x, w), strict=True):
        kernel = layer.weight * style[:, None, None]
        if demodulate:
            kernel = kernel / kernel.square().sum((1, 2, 3), keepdim=True).sqrt()
        torch.testing.assert_close(result, functional.conv2d(sample, kernel, padding=1))


def test_a_block_equals_the_papers_order_of_adding_then_pooling():
    block, x = Block(2, 3, pool=True, dropout=0), torch.randn(2, 2, 8, 8)
    body = functional.leaky_relu(block.second(functional.leaky_relu(block.first(x), 0.2)), 0.2)
    torch.testing.assert_close(block(x), functional.avg_pool2d(body + block.shortcut(x), 2))


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        ("hinge", [[3, 0.5, 0], [0, 1.5, 4], [2, -0.5, -3]]),
        ("wasserstein", [[2, -0.5, -3], [-2, 0.5, 3], [2, -0.5, -3]]),
        ("least-squares", [[9, 0.25, 4], [4, 0.25, 9], [9, 0.25, 4]]),
        (
            "logistic",
            [[math.log(1 + math.exp(k * s)) for s in (-2, 0.5, 3)] for k in (-1, 1, -1)],
        ),
    ],
)
def test_each_loss_in_closed_form(name, expected):
    values = torch.stack([part(torch.tensor([-2, 0.5, 3])) for part in LOSSES[name]])
    assert values.numpy() == pytest.approx(np.array(expected), abs=1e-6)


def test_the_gradient_penalty_of_a_linear_critic():
    slope = torch.tensor([3.0, 4.0], requires_grad=True)
    penalty = gradient_penalty(lambda x: x @ slope, torch.randn(7, 2), torch.randn(7, 2))
    assert penalty.item() == pytest.approx((5 - 1) ** 2)
    assert torch.autograd.grad(penalty, slope)[0].tolist() == pytest.approx([4.8, 6.4])


def test_the_gradient_penalty_is_taken_evenly_between_real_and_fake():
    real, fake = torch.zeros(40_000, 1), torch.full((40_000, 1), 3.0)
    # The slope of x^2 / 2 is x, and the mean of (x - 1)^2 over 0 to 3 is 1.
    penalty = gradient_penalty(lambda x: x[:, 0] ** 2 / 2, real, fake)
    assert penalty.item() == pytest.approx(1, abs=0.02)


def test_the_path_length_penalty_of_a_linear_generator():
    # Lengths are 3 |y| for a unit normal y: their mean is 3 sqrt(2 / pi), their mean square 9.
    styles, mean = torch.randn(50_000, 1, 1, requires_grad=True), torch.tensor(0.0)
    penalty = path_length_penalty(3 * styles[..., None].expand(-1, 1, 2, 2), styles, mean)
    assert mean.item() == pytest.approx(3 * math.sqrt(2 / math.pi), rel=0.02)
    assert penalty.item() == pytest.approx(9 - 18 / math.pi, rel=0.03)


def test_one_update_in_closed_form():
    a, g = torch.tensor(3.0, requires_grad=True), torch.tensor(1.0, requires_grad=True)
    duel = Duel(torch.optim.SGD([g], 0.1), torch.optim.SGD([a], 0.1), LOSSES["wasserstein"])
    duel.update(lambda x: a * x[:, 0], torch.full((2, 1), 5.0), g.expand(2, 1), 2.0, g**2)
    assert a.item() == pytest.approx(3 - 0.1 * (1 - 5 + 2 * 2 * (3 - 1)))
    assert g.item() == pytest.approx(1 - 0.1 * (-a.item() + 2))


def test_minibatch_layers_equal_their_definitions():
    layer, x = MinibatchDiscrimination(64), torch.randn(5, 64) * 0.3
    m = layer.project(x).view(5, 25, 15)
    expected = [
        sum((-(m[i] - m[j]).abs().sum(1)).exp() for j in range(5) if j != i) / 4 for i in range(5)
    ]
    torch.testing.assert_close(layer(x), torch.stack(expected))
    assert layer(x).mean() > 0.01
    assert MinibatchDeviation()(x)[3].item() == pytest.approx(x.numpy().std(axis=0).mean())


def exactly(mean, covariance, rng):
    """Rows with exactly this sample mean and covariance."""
    rows = rng.normal(size=(40, len(mean)))
    rows -= rows.mean(axis=0)
    return rows @ linalg.inv(linalg.sqrtm(np.cov(rows.T))) @ linalg.sqrtm(covariance) + mean


def test_the_frechet_distance_between_gaussians():
    rng = np.random.default_rng(0)
    first, second = exactly([0, 0], np.diag([1.0, 4]), rng), exactly([3, 4], np.diag([9.0, 1]), rng)
    assert frechet_distance(first, second) == pytest.approx(25 + (1 - 3) ** 2 + (2 - 1) ** 2)
    a, b = (m @ m.T for m in rng.normal(size=(2, 4, 6)))
    distance = frechet_distance(exactly(np.zeros(4), a, rng), exactly(np.ones(4), b, rng))
    assert distance == pytest.approx(4 + np.trace(a + b - 2 * linalg.sqrtm(a @ b).real))
    few = rng.normal(size=(5, 30))
    assert frechet_distance(few, few) == pytest.approx(0, abs=1e-9)


@pytest.mark.parametrize("stride", [1, 2])
def test_a_frozen_convolution_gives_the_same_values_and_slopes(stride):
    torch.manual_seed(0)
    block, x = convolution(3, 5, stride=stride), torch.randn(2, 3, 8, 8, requires_grad=True)
    for values in (*block[1].parameters(), block[1].running_mean, block[1].running_var):
        values.data.uniform_(0.1, 2)
    outputs = [block.eval().requires_grad_(learning)(x) for learning in (False, True)]
    torch.testing.assert_close(*outputs)
    torch.testing.assert_close(*(torch.autograd.grad(y.square().sum(), x) for y in outputs))


def test_a_narrow_convolution_learns_as_the_plain_one_does():
    torch.manual_seed(0)
    block = convolution(3, 5)
    plain, x = torch.nn.Sequential(*copy.deepcopy(block)), torch.randn(4, 3, 64, 128) + 1
    for each in (block, plain):
        (each(x) * x[:, :1]).mean().backward()
    states = [[*each.state_dict().values()][:-1] for each in (block, plain)]
    torch.testing.assert_close(*states, atol=0.002, rtol=0)
    slopes = [each[0].weight.grad for each in (block, plain)]
    assert torch.dist(*slopes) < 0.02 * slopes[1].norm()
    assert torch.dist(block(x), plain(x)) < 0.05 * plain(x).norm()
