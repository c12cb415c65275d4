"""Whatever the multipliers and slopes, the certified bound holds; descent only improves it."""

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from torch import nn

from dllogic.bounds import trace
from dllogic.bounds.curves import Box
from dllogic.bounds.duals import Dual
from dllogic.bounds.relaxation import Relaxation, crown
from dllogic.geometry.pieces import Affine, Ball, Piece

torch.manual_seed(0)
LAYERS = nn.Linear(3, 6), nn.LeakyReLU(0.1), nn.Linear(6, 8), nn.ReLU(), nn.MaxPool1d(2)
NETWORK = nn.Sequential(*LAYERS, nn.Linear(4, 2)).double().requires_grad_(False)


def normal(*shape):
    return torch.randn(shape, dtype=torch.float64)


def region(kind):
    upright = Affine(torch.arange(3).view(1, 3, 1), normal(1, 3, 1), normal(1, 3) / 8)
    skew = Affine(torch.randint(3, (1, 2, 3)), normal(1, 2, 3), -normal(1, 2).abs() / 4)
    radius = torch.ones(1, dtype=torch.float64)
    constraints = {
        "box": {},
        "cuts": {"cuts": skew},
        "L1": {"balls": (Ball(1, upright, radius),)},
        "L2": {"balls": (Ball(2, upright, radius),)},
        "all": {"cuts": skew, "balls": (Ball(2, skew, 2 * radius), Ball(1, upright, radius))},
    }
    return Piece(-normal(1, 3).abs(), normal(1, 3).abs(), **constraints[kind])


@pytest.mark.parametrize("kind", ["box", "cuts", "L1", "L2", "all"])
@given(seed=st.integers(0, 2**31), side=st.sampled_from([-1, 1]))
def test_any_choices_bound_the_least_column_on_a_split_region(kind, seed, side):
    torch.manual_seed(seed)
    piece = region(kind)
    program = trace(NETWORK, piece.lower).bind((), piece.lower, for_reuse=True)
    root, first = Relaxation(program, piece, crown, rounded=True), min(program.layers)
    sides = torch.tensor([[[side, 0, 0, 0, 0, 0]]])
    lower, upper = root.boxes[first]
    half = Box(lower.where(sides <= 0, 0), upper.where(sides >= 0, 0))
    relaxation = Relaxation(program, piece, None, root.boxes | {first: half}, rounded=True)
    identity = torch.eye(2, dtype=torch.float64)[None]
    dual = Dual(relaxation, program.output, identity, {first: sides}, mixed=True)

    points = torch.lerp(piece.lower, piece.upper, (normal(1, 2000, 3) + 0.5).clamp(0, 1))
    inside = side * LAYERS[0](points)[..., 0] >= 0
    for constraint in relaxation.constraints:
        inside &= constraint.excess(points) <= 0
    highest = NETWORK(points).amin(-1).where(inside, -torch.inf).max()

    choices = {key: torch.rand_like(value) for key, value in dual.start().items()}
    before = dual.certify(choices)[0]
    after = dual.certify(dual.improve(choices, 5, lambda: False)[0])[0]
    assert highest <= after
    assert highest <= before
    assert after <= before + 1e-3 or not inside.any()
