"""Every rule, against the function's own values at sampled points."""

import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from torch.nn import functional as F

from dllogic.bounds import enclose, trace
from dllogic.bounds.operators import MOVES
from dllogic.bounds.tracer import RULES
from dllogic.geometry.pieces import Piece

METHODS = "interval", "crown-ibp", "crown"
GENERATOR = torch.Generator().manual_seed(0)


def random(*shape):
    return torch.randn(shape, generator=GENERATOR, dtype=torch.float64)


MIX, W, V, KERNEL = random(24, 5) / 2, random(7, 24), random(24), random(4, 1, 2, 3)
MASK, ORDER = random(24) > 0, torch.tensor([3, 0, 3, 7])


def image(x):
    return x.view(x.size(0), 2, 3, 4)


def positive(x):
    return x.abs() + 0.1


def overwritten(x):
    y = torch.zeros(len(x), 3, dtype=x.dtype)
    y[:, 0] = x[:, 5]
    y[:, 2] = 2.0
    return y


def in_place(x):
    y = x * 2
    y += x.flip(1)
    y.mul_(V).relu_()
    y /= 3
    return F.leaky_relu(y - 1, 0.2, inplace=True)


CASES = {
    "add": lambda x: torch.add(x, x.flip(1), alpha=2) + 1 + V,
    "sub": lambda x: 1 - x[:, :1] - x.sub(V),
    "mul": lambda x: x * x.roll(1, 1) * V,
    "div": lambda x: x / positive(x.flip(1)) / 3 + 2 / positive(x),
    "neg": lambda x: -x,
    "pow": lambda x: x**2 + x**3 + x**4 + x**1 + x**0 + positive(x) ** 1.5 + positive(x) ** -2,
    "tensor exponent": lambda x: x ** torch.tensor(3.0) + positive(x) ** V + 2**x,
    "square": lambda x: x.square() - x * x / 2,
    "sqrt": lambda x: (x * x).sum(1).sqrt(),
    "rsqrt": lambda x: positive(x).rsqrt() + (-positive(x)).reciprocal(),
    "relu": torch.relu,
    "abs": abs,
    "exp": torch.exp,
    "log": lambda x: positive(x).log() - x.abs().log1p(),
    "erf": torch.erf,
    "tanh": torch.tanh,
    "sigmoid": torch.sigmoid,
    "log_sigmoid": lambda x: F.logsigmoid(x / 4),
    "softplus": lambda x: F.softplus(x / 8, beta=2),
    "leaky_relu": lambda x: torch.cat([F.leaky_relu(x, s) for s in (0.1, -0.5, 1, 3)], 1),
    "prelu": lambda x: F.prelu(image(x), V[:2]),
    "elu": lambda x: F.elu(x, 0.5),
    "gelu": lambda x: F.gelu(x) + F.gelu(x, approximate="tanh"),
    "silu": F.silu,
    "clamp": lambda x: x.clamp(-0.5, 1) + x.clamp_min(0.2) - x.clamp_max(V),
    "hardtanh": lambda x: F.hardtanh(x) + F.relu6(4 * x),
    "maximum": lambda x: x.maximum(x.flip(1)) + torch.minimum(V, x) + torch.max(x, V),
    "logaddexp": lambda x: x.logaddexp(x.flip(1)),
    "sum": lambda x: image(x).sum((1, 3)) + image(x).mean(-1, keepdim=True)[:, 0, :, 0],
    "prod": lambda x: x[:, :3].prod(1),
    "amax": lambda x: image(x).amax((1, 2)) - image(x).amin(2)[:, 0],
    "max": lambda x: x[:, :5].max(1).values - x.min(dim=1)[0],
    "logsumexp": lambda x: x[:, :7].logsumexp(1),
    "softmax": lambda x: image(x).softmax(2) + F.log_softmax(image(x), dim=-1),
    "norm": lambda x: x.norm(dim=1) + torch.linalg.vector_norm(x, 1, 1) + x.norm(torch.inf, 1),
    "linear": lambda x: F.linear(x, W, V[:7]) + torch.addmm(V[:7], x, W.T, alpha=2),
    "matmul": lambda x: (W[:2, :3] @ image(x) @ image(x).mT) @ V[:3],
    "batch_norm": lambda x: F.batch_norm(image(x), V[:2], V[2:4].abs(), V[4:6], V[6:8]),
    "dropout": lambda x: F.dropout(x, training=False),
    "to": lambda x: x.to("cpu", torch.float64).type_as(x).double(),
    "where": lambda x: torch.where(MASK, x, 2.0) + x.where(MASK, -x) + x.masked_fill(MASK, 3),
    "branch": lambda x: torch.where((x > 0) & ~(x >= 1) | (x < V), x, -2 * x) + (x <= 0) * 1.0,
    "equality": lambda x: (x.relu() == 0).double() - 2 * (x != V).double(),
    "any": lambda x: (x[:, :3] > 0).any(1).double() + (x[:, :2] > 0).all(1).double(),
    "setitem": overwritten,
    "in place": in_place,
    "index": lambda x: (
        x[:, ORDER] + x.index_select(1, ORDER) * x.gather(1, ORDER.expand(len(x), 4))
    ),
    "reshapes": lambda x: image(x).permute(0, 3, 1, 2).flatten(1).unsqueeze(1).repeat(1, 2, 1),
    "batch last": lambda x: torch.stack([x, -x, V.expand_as(x)]).amax(0).T.relu().t(),
    "merged batch": lambda x: F.linear(x.reshape(-1, 12), W[:, :12]).relu().reshape(len(x), -1),
    "split": lambda x: torch.cat([*x.chunk(3, 1)[::-1], *x.split(5, 1)], 1),
    "pad": lambda x: (
        F.pad(image(x), (1, 0, 2, 1), value=2) + F.pad(image(x), (0, 1, 1, 2), "reflect")
    ),
    "conv1d": lambda x: F.conv1d(image(x)[:, 0], W[:4, :6].view(4, 3, 2), None, 2, 1),
    "conv2d": lambda x: F.conv2d(image(x), KERNEL, V[:4], (2, 3), (1, 2), (2, 1), 2),
    "conv3d": lambda x: F.conv3d(image(x)[:, None], KERNEL[None].transpose(1, 2), padding=1),
    "conv same": lambda x: F.conv2d(image(x), KERNEL.mT[..., :1], padding="same", groups=2),
    "max_pool": lambda x: F.max_pool2d(image(x), 2, 2, 1, ceil_mode=True),
    "dilated pool": lambda x: F.max_pool1d(x[:, None], 3, 4, 1, 2, ceil_mode=True),
    "avg_pool": lambda x: F.avg_pool2d(image(x), (2, 3), 2, 1, True),
    "uneven pool": lambda x: F.avg_pool2d(image(x), 3, 2, 1, count_include_pad=False),
    "adaptive": lambda x: (
        F.adaptive_avg_pool2d(image(x), (2, 3)) + F.adaptive_max_pool2d(image(x), 1)
    ),
    "interpolate": lambda x: F.interpolate(image(x), scale_factor=2, mode="bilinear"),
    "layer_norm": lambda x: F.layer_norm(image(x), (4,), V[:4], V[4:8], eps=0.1),
    "cosine": lambda x: F.cosine_similarity(x, V[None], eps=0.1)[:, None] + F.normalize(x, eps=0.1),
    "cumsum": lambda x: image(x).cumsum(2),
    "hard": lambda x: F.hardsigmoid(x) + F.hardswish(x) + x.sign(),
    "keywords": lambda x: torch.cat(tensors=[torch.relu(input=x), x.cpu()], dim=1).sum(axis=1),
    "constant": lambda x: torch.ones_like(x),
}


def both_sides(case):
    def function(point):
        values = case(point @ MIX.T).reshape(len(point), -1)
        return torch.cat([values, -values], 1)

    return function


@pytest.mark.parametrize("name", CASES)
def test_bounds_hold_at_sampled_points_and_close_on_a_point(name):
    function = both_sides(CASES[name])
    graph = trace(function, torch.ones(2, 5, dtype=torch.float64))

    @settings(max_examples=6)
    @given(st.integers(0, 2**31), st.sampled_from([0.0, 0.01, 0.3, 2.0]))
    def check(seed, radius):
        draw = torch.Generator().manual_seed(seed)
        centre = torch.randn(3, 5, generator=draw, dtype=torch.float64)
        offsets = (3 * torch.rand(3, 200, 5, generator=draw) - 1.5).clamp(-1, 1).double()
        points = centre[:, None] + radius * offsets
        highest = function(points.flatten(0, 1)).unflatten(0, (3, -1)).amax(1)
        piece = Piece(centre - radius, centre + radius)
        bounds = [enclose(graph, piece, (), method) for method in METHODS]
        for upper in bounds:
            assert upper.isfinite().all()
            assert (upper >= highest - 1e-9 * (1 + highest.abs())).all()
            assert (upper <= bounds[0] + 1e-9 * (1 + bounds[0].abs())).all()
            if radius == 0:
                torch.testing.assert_close(upper, highest)

    check()


def test_every_name_in_the_tables_is_a_torch_operator():
    def known(name):
        homes = torch, torch.Tensor, F, torch.linalg
        spellings = name, f"__{name}__", name.removeprefix("linalg_"), name.replace("_", "")
        return any(hasattr(home, spelling) for home in homes for spelling in spellings)

    assert [name for name in (*RULES, *MOVES) if not known(name)] == []
