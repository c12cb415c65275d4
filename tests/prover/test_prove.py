"""Verdicts on problems whose answer is known by hand, by sampling, or from a separate MILP."""

import itertools
import math
import time

import highspy
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from torch import nn
from torch.nn import functional as F

from dllogic.geometry.pieces import Affine, Ball, Piece
from dllogic.verification.prover import (
    AllOf,
    AnyOf,
    Query,
    cascade,
    frontier,
    prove,
    search,
    strategies,
)
from dllogic.verification.prover import query as queries


def holds(formula, truths):
    if isinstance(formula, int):
        return truths[:, formula]
    parts = [holds(operand, truths) for operand in formula.operands]
    unit = torch.full((len(truths),), isinstance(formula, AllOf))
    stacked = torch.stack([unit, *parts])
    return stacked.all(0) if isinstance(formula, AllOf) else stacked.any(0)


def violates(query, rows, points):
    piece = query.piece.take(rows)
    values = query.function(points, *(tensor[rows] for tensor in query.data))
    truths = torch.where(torch.tensor(query.strict), values < 0, values <= 0)
    decided = query.decided.expand(len(query.piece.lower), -1)[rows]
    inside = ((piece.lower <= points) & (points <= piece.upper)).all(1)
    if piece.cuts:
        inside &= (piece.cuts(points) <= 1e-8).all(1)
    if piece.equalities:
        inside &= (piece.equalities(points).abs() <= 1e-6).all(1)
    for ball in piece.balls:
        inside &= ball.map(points).norm(ball.order, 1) <= ball.radius + 1e-5
    truths = truths.where(decided == 0, decided > 0)
    return inside & ~values.isnan().any(1) & ~holds(query.formula, truths)


def ask(function, piece, formula=0, data=(), strict=False, decided=None):
    count = function(piece.lower, *data).shape[1]
    decided = torch.zeros(1, count) if decided is None else torch.tensor(decided)
    return Query(function, data, piece, formula, [strict] * count, decided.to(torch.int8))


def decide(query, replay=None, timeout=60, **options):
    replay = replay or (lambda rows, points: (violates(query, rows, points), points))
    outcomes = sorted(prove(query, replay=replay, timeout=timeout, **options), key=lambda o: o.row)
    assert [outcome.row for outcome in outcomes] == list(range(len(query.piece.lower)))
    for outcome in outcomes:
        assert (outcome.witness is not None) == (outcome.verdict == "violated")
        assert (outcome.reason is not None) == (outcome.verdict == "unknown")
    return outcomes


def verdicts(query, **options):
    return [outcome.verdict for outcome in decide(query, **options)]


def cube(size, lower=-1.0, upper=1.0, rows=1, **constraints):
    ones = torch.ones(rows, size, dtype=torch.float64)
    return Piece(lower * ones, upper * ones, **constraints)


def affine(matrix, offset):
    weight = torch.tensor([matrix], dtype=torch.float64)
    index = torch.arange(weight.shape[-1]).expand(weight.shape)
    return Affine(index, weight, torch.tensor([offset], dtype=torch.float64))


def network(seed, *sizes, activation=nn.ReLU):
    torch.manual_seed(seed)
    layers = [nn.Linear(*sizes[:2])]
    for shape in itertools.pairwise(sizes[1:]):
        layers += [activation(), nn.Linear(*shape)]
    model = nn.Sequential(*layers).requires_grad_(False)
    for parameter in model.parameters():
        parameter.mul_(2)
    return model


def below(function, piece, *limits):
    """One row for each limit: is the function at most that?"""
    rows = piece.take(torch.zeros(len(limits), dtype=torch.long))
    limits = torch.tensor(limits, dtype=torch.float64)[:, None]
    return ask(lambda x, limit: function(x) - limit, rows, data=(limits,))


def on_doubles(model):
    return lambda point: model(point.float()).double()


def exact_maximum(model, cut=None):
    """The maximum of a ReLU network's least output over [-1, 1]^n, by a big-M program."""
    milp = highspy.Highs()
    milp.silent()
    milp.setOptionValue("mip_rel_gap", 0)
    values = [milp.addVariable(-1, 1) for _ in range(model[0].in_features)]
    if cut:
        milp.addConstr(sum(w * x for w, x in zip(cut[0], values, strict=True)) + cut[1] <= 0)
    reach = 1.0
    for layer in model[::2]:
        rows = zip(layer.weight.tolist(), layer.bias.tolist(), strict=True)
        sums = [sum(w * x for w, x in zip(row, values, strict=True)) + b for row, b in rows]
        reach = float((layer.weight.abs().sum(1) * reach + layer.bias.abs()).max())
        values = []
        for total in sums if layer is not model[-1] else ():
            value, active = milp.addVariable(0, reach), milp.addBinary()
            milp.addConstrs(
                value >= total, value <= total + reach - reach * active, value <= reach * active
            )
            values.append(value)
    least = milp.addVariable(-reach, reach)
    milp.addConstrs(*(least <= total for total in sums))
    milp.maximize(least)
    return milp.val(least)


@pytest.fixture(params=[strategies.InputSplits, strategies.NeuronSplits])
def either_split(request, monkeypatch):
    monkeypatch.setattr(strategies, "choose", lambda _: request.param())


@pytest.mark.parametrize(
    ("seed", "outputs", "cut"), [(0, 1, False), (1, 2, False), (2, 1, True), (3, 3, True)]
)
def test_verdicts_flip_at_the_exact_maximum(either_split, seed, outputs, cut):
    model = network(seed, 3, 8, 8, outputs)
    plane = [1.0, -2.0, 0.5], 0.4
    worst = exact_maximum(model, plane if cut else None)
    piece = cube(3, cuts=affine([plane[0]], [plane[1]]) if cut else None)
    query = below(on_doubles(model), piece, worst + 1e-3, worst - 1e-3)
    assert verdicts(query._replace(formula=AnyOf(tuple(range(outputs))))) == ["proved", "violated"]


@pytest.mark.parametrize("seed", range(3))
def test_linear_programs_alone_make_the_search_complete(seed, monkeypatch):
    monkeypatch.setattr(search, "_ROOT_STEPS", 0)
    monkeypatch.setattr(strategies.NeuronSplits, "descent_steps", 0)
    monkeypatch.setattr(search, "_CLIMB_STEPS", 0)
    monkeypatch.setattr(frontier, "_ROOMY_BYTES", 0)
    model = network(seed, 14, 4, 3, 1)
    worst = exact_maximum(model)
    query = below(on_doubles(model), cube(14), worst + 1e-4, worst - 1e-4)
    assert verdicts(query) == ["proved", "violated"]


def test_a_second_search_from_tightened_boxes_agrees(monkeypatch):
    monkeypatch.setattr(cascade, "_FIRST_SECONDS", 0)
    model = network(4, 14, 8, 8, 1)
    worst = exact_maximum(model)
    query = below(on_doubles(model), cube(14), worst + 1e-3, worst - 1e-3)
    assert verdicts(query) == ["proved", "violated"]


@settings(max_examples=12)
@given(
    st.integers(0, 999), st.sampled_from([2, 14]), st.sampled_from([nn.ReLU, nn.Tanh, nn.LeakyReLU])
)
def test_no_proved_region_holds_a_violation(seed, size, activation):
    function = on_doubles(network(seed, size, 6, 6, 3, activation=activation))
    centres = torch.randn(8, size, dtype=torch.float64)
    radius = torch.logspace(-2, 0, 8)[:, None] / size**0.5
    labels = function(centres).argmax(1, keepdim=True)
    query = ask(
        lambda x, label: function(x) - function(x).gather(1, label),
        Piece(centres - radius, centres + radius),
        AllOf((0, 1, 2)),
        (labels,),
        strict=True,
        decided=F.one_hot(labels[:, 0], 3).tolist(),
    )
    offsets = torch.cat([torch.zeros(1, size), (2 * torch.randn(2000, size)).clamp(-1, 1)])
    for row, verdict, *_ in decide(query, timeout=1):
        points = centres[row] + radius[row] * offsets
        found = violates(query, torch.full((len(points),), row), points).any()
        assert not (found and verdict == "proved")


formulas = st.recursive(
    st.integers(0, 5),
    lambda inner: st.builds(
        lambda kind, operands: kind(tuple(operands)),
        st.sampled_from([AllOf, AnyOf]),
        st.lists(inner, max_size=4),
    ),
    max_leaves=12,
)


@pytest.mark.parametrize("most", [1, 64])
def test_any_formula_with_any_masks_agrees_with_its_truth_table(most, monkeypatch):
    monkeypatch.setattr(queries, "_MOST_DISTRIBUTED", most)
    signs = torch.tensor([1.0, -1, 1, -1, 1, -1], dtype=torch.float64)
    steps = torch.tensor([-0.6, -0.4, -0.2, 0.2, 0.4, 0.6], dtype=torch.float64)
    grid = torch.linspace(-0.95, 0.95, 20, dtype=torch.float64)[:, None]

    @given(formulas, st.lists(st.sampled_from([0, 0, 0, 1, -1]), min_size=6, max_size=6))
    def check(formula, decided):
        query = ask(lambda x: signs * (x - steps), cube(1), formula, decided=[decided])
        broken = violates(query, torch.zeros(20, dtype=torch.long), grid).any()
        assert verdicts(query) == ["violated" if broken else "proved"]

    check()


def test_correlated_outputs_need_no_branching():
    def function(x):
        y = F.linear(x.float(), torch.ones(2, 1), torch.tensor([0.0, 1.0])).double()
        return 0.5 - (y[:, 1:] - y[:, :1])

    assert decide(ask(function, cube(1)))[0][1:3] == ("proved", "intervals")


@pytest.mark.parametrize(
    ("constraints", "worst"),
    [
        ({"cuts": affine([[1, 1]], [-1])}, 4),
        ({"equalities": affine([[1, 2]], [0])}, 1),
        ({"balls": (Ball(2, affine([[1, 0], [0, 1]], [0, 0]), torch.tensor([1.2]).double()),)}, 6),
        (
            {"balls": (Ball(1, affine([[1, 0], [0, 1]], [0, 0]), torch.tensor([1.5]).double()),)},
            5.5,
        ),
    ],
)
def test_constraints_of_the_region_are_used_exactly(either_split, constraints, worst):
    def function(x):
        return (3 * x[:, :1] + 4 * x[:, 1:]).relu()

    query = below(function, cube(2, **constraints), worst + 1e-3, worst - 1e-2)

    def replay(rows, points):
        if plane := query.piece.equalities:  # the real replay also moves points into the region
            points = torch.stack([points[:, 0], points[:, 1] - plane(points)[:, 0] / 2], 1)
        return violates(query, rows, points), points

    assert verdicts(query, replay=replay) == ["proved", "violated"]


def test_a_region_that_its_cuts_empty_is_proved(either_split):
    piece = cube(2, cuts=affine([[1, 1], [-1, -1]], [0.1, 0.1]))
    assert verdicts(below(lambda x: x[:, :1], piece, -5)) == ["proved"]


def test_two_calls_of_a_network_share_a_joint_region(either_split):
    piece = cube(2, 0, 1, cuts=affine([[1, -1], [-1, 1]], [-0.1, -0.1]))

    def change(x):
        y = (3 * x.reshape(-1, 1) - 1).relu().reshape(-1, 2)
        return (y[:, :1] - y[:, 1:]).abs()

    assert verdicts(below(change, piece, 0.301, 0.299)) == ["proved", "violated"]


@pytest.mark.parametrize(
    ("function", "worst"),
    [
        (lambda x: x[:, :1] * (1 - x[:, :1]) - x[:, 1:] ** 2, 0.25),
        (lambda x: (x - x.flip(1) * 0.5).softmax(1)[:, :1], 1 / (1 + math.exp(-3))),
        (lambda x: (x.sum(1, keepdim=True) ** 2 - x[:, :1] ** 2 + 1.5).log(), math.log(4.5)),
        (lambda x: torch.where(x[:, :1] > 0.3, -x[:, :1], x[:, :1]), 0.3),
    ],
)
def test_splitting_decides_nonlinear_claims(function, worst):
    limits = (worst + 1e-3, worst - 1e-3) if worst != 0.3 else (0.61, 0.29)
    assert verdicts(below(function, cube(2), *limits)) == ["proved", "violated"]


def test_a_tie_holds_unless_it_is_strict():
    def function(x):
        return 0 - F.relu(x.float() @ torch.ones(2, 1)).double()

    assert verdicts(ask(function, cube(2))) == ["proved"]
    assert verdicts(ask(function, cube(2), strict=True)) == ["violated"]


@pytest.mark.parametrize("big", [1e4, 1e8, 3e38])
def test_what_holds_for_reals_but_not_in_float32_is_not_proved(big):
    def function(x):
        return ((x.float() + big + big) - big - big - x.float()).abs().double() - 1e-5

    assert "proved" not in verdicts(ask(function, cube(1, 0.3001, 0.3002)), timeout=1)


@pytest.mark.parametrize("value", [math.nan, math.inf])
@pytest.mark.parametrize("index", range(4))
def test_a_weight_that_is_not_finite_gives_unknown(value, index):
    model = network(0, 2, 3, 1)
    list(model.parameters())[index].view(-1)[0] = value
    (outcome,) = decide(below(on_doubles(model), cube(2, 0.1, 1), 1e6))
    assert outcome.verdict == "unknown"
    assert "not finite" in outcome.reason


def test_a_witness_that_does_not_replay_gives_unknown(either_split):
    query = below(on_doubles(network(0, 2, 12, 12, 1)), cube(2), -100)
    (outcome,) = decide(query, lambda rows, points: (rows < 0, points))
    assert outcome.verdict == "unknown"
    assert "does not replay" in outcome.reason


def test_an_unsupported_operator_is_named():
    (outcome,) = decide(ask(torch.sin, cube(1)))
    assert outcome.verdict == "unknown"
    assert "`sin`" in outcome.reason


def test_running_out_of_time_gives_unknown():
    model = network(0, 20, 60, 60, 60, 1)
    query = below(lambda x: on_doubles(model)(x) - on_doubles(model)(x + 0), cube(20), 1e-2)
    assert "timed out after 0.2 s" in decide(query, timeout=0.2)[0].reason
    assert "budget" in decide(query, deadline=time.monotonic() + 0.2)[0].reason


def test_it_runs_in_inference_mode_and_leaves_the_mode_alone():
    model = network(0, 3, 8, 8, 1).requires_grad_()
    with torch.inference_mode():
        query = below(on_doubles(model), cube(3), -100, 100)
        assert verdicts(query) == ["violated", "proved"]
    for _ in prove(query, replay=lambda rows, points: (rows >= 0, points)):
        assert torch.is_grad_enabled()
    assert all(parameter.grad is None for parameter in model.parameters())
