"""The quicker gradient of a grey convolution is torch's, and leaves no trace on a network."""

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from torch import nn

from dllogic import compile_spec, falsify
from dllogic.convolution import quick_gradients
from tests.small import digits


def pairs(low, high):
    return st.tuples(st.integers(low, high), st.integers(low, high))


def gradient_of(network, x):
    y = network(x.requires_grad_())
    return y, torch.autograd.grad(y.float().sin().sum(), x)[0]


@given(
    pairs(1, 4), pairs(1, 3), pairs(0, 3), pairs(1, 2), pairs(7, 10), st.sampled_from([(), (3,)])
)
def test_it_equals_the_gradient_of_torch(kernel, stride, padding, dilation, size, batch):
    layer = nn.Conv2d(1, 3, kernel, stride, padding, dilation).requires_grad_(False)
    x = torch.randn(*batch, 1, *size)
    with quick_gradients([layer]):
        quick = gradient_of(layer, x)
    assert "Frozen" in quick[0].grad_fn.name()
    torch.testing.assert_close(quick, gradient_of(layer, x))


@pytest.mark.parametrize(
    "options", [{}, {"padding": "same"}, {"padding": 1, "padding_mode": "reflect"}]
)
@pytest.mark.parametrize("autocast", [False, True])
def test_other_paddings_autocast_and_updates_in_place(options, autocast):
    network = nn.Sequential(nn.Conv2d(1, 3, 3, **options), nn.ReLU(inplace=True))
    network, x = network.requires_grad_(False), torch.randn(2, 1, 6, 6)
    with torch.autocast("cpu", enabled=autocast):
        with quick_gradients(network.modules()):
            quick = gradient_of(network, x)
        torch.testing.assert_close(quick, gradient_of(network, x), atol=0.02, rtol=0.02)


def test_a_network_is_as_it_was_and_still_learns():
    layer = nn.Conv2d(1, 2, 4, 4)
    network = nn.Sequential(layer, nn.Flatten(), nn.Linear(98, 10))
    robust = compile_spec("dllogic:robustness")["robust"]
    claim = robust.bind(classifier=network, epsilon=0.1, **digits(4))
    assert falsify(claim).counts["violated"]
    claim().backward()
    assert "forward" not in vars(layer)
    assert layer.weight.grad.any()
