"""The compiled readings agree with a naive interpreter, and with each other."""

import re

import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st

from dllogic import compile_spec, verify
from dllogic.logics import named
from dllogic.samplers import Bounds, Uniform
from tests.compiler import interpreter as naive
from tests.small import LOGICS, mlp

SPEC = """
@network
f : Tensor Real [2] -> Tensor Real [3]
@dataset
xs : Tensor Real [3, 2]
@dataset
labels : Vector (Index 3) 3
@property
p : Vector Bool 3
p = foreach k . let label = labels ! k in {}
"""
AT_THE_ROW = "let y = f (xs ! k) in {}"
NEAR_THE_ROW = "{} x . -0.5 <= x - xs ! k <= 0.5 {} (let y = f x in {})"
LABELS = [0, 1, 2]


def bound(body, seed, **options):
    network = mlp(2, 5, 3, seed=seed).double()
    claim = compile_spec(source=SPEC.format(body), reduction="none", **options)["p"]
    xs = 3 * torch.randn(3, 2, dtype=torch.float64)
    return claim.bind(f=network, xs=xs, labels=LABELS), network, xs


def rows_of(tree, outputs, **options):
    rows = zip(outputs.tolist(), LABELS, strict=True)
    return [naive.unrolled(tree, y, {"label": label}, **options) for y, label in rows]


@pytest.mark.parametrize("name", LOGICS)
@given(naive.formulas(), st.integers(0, 99))
def test_every_reading_equals_the_naive_one(name, tree, seed):
    logic = named(name)
    claim, network, xs = bound(AT_THE_ROW.format(naive.spelt(tree)), seed, logic=logic)
    step, rows = claim.evaluate(), rows_of(tree, network(xs))
    assert step.satisfied.tolist() == list(map(naive.truth, rows))
    assert step.margins.tolist() == pytest.approx(list(map(naive.margin, rows)))
    step.loss.sum().backward()
    assert step.loss.isfinite().all()
    # A mask can leave one `and` directly inside another, or turn `=>` into `not`. Only a logic
    # that is associative, and reads `=>` as `or`, is sure to give those the same value.
    if naive.has_masks(tree) and (name == "stl" or logic.defines_implication):
        return
    rows = rows_of(tree, network(xs), implications=logic.defines_implication)
    for loss, row in zip(step.loss.tolist(), rows, strict=True):
        if not isinstance(row, bool):
            assert loss == pytest.approx(logic.loss(naive.degree(row, logic)).item(), abs=1e-9)
        elif row:
            assert loss == 0


@pytest.mark.parametrize("quantifier", [("forall", "=>"), ("exists", "and")])
@given(naive.formulas(), st.integers(0, 99))
@settings(max_examples=30)
def test_verdicts_agree_with_witnesses_and_with_samples(quantifier, tree, seed):
    claim, network, xs = bound(NEAR_THE_ROW.format(*quantifier, naive.spelt(tree)), seed)
    shown = quantifier[0] == "exists"  # what the body is at a witness
    offsets = [*torch.cartesian_prod(*[torch.linspace(-0.5, 0.5, 5, dtype=torch.float64)] * 2)]
    seen = [list(map(naive.truth, rows_of(tree, network(xs + offset)))) for offset in offsets]
    report = verify(claim, timeout=0.1)
    for row, verdict in enumerate(report.verdicts):
        if row in report.witnesses:
            x = report.witnesses[row]["x"]
            assert (x - xs[row]).abs().max() <= 0.5 + 1e-15
            assert naive.truth(rows_of(tree, network(x.expand(3, 2)))[row]) == shown
            assert verdict == ("proved" if shown else "violated")
        elif verdict == ("violated" if shown else "proved"):
            assert all(truths[row] != shown for truths in seen)


@pytest.mark.parametrize("name", [name for name in LOGICS if named(name).monotone])
@given(naive.formulas(), st.integers(0, 99), st.sampled_from(["interval", "crown-ibp", "crown"]))
@settings(max_examples=10)
def test_the_certified_loss_bounds_the_loss_at_every_point(name, tree, seed, method):
    claim, _, _ = bound(NEAR_THE_ROW.format("forall", "=>", naive.spelt(tree)), seed, logic=name)
    certified = claim.evaluate(samplers=Bounds(method))
    for _ in range(5):
        sampled = claim.evaluate(samplers=Uniform())
        assert (certified.losses >= sampled.losses - 1e-9).all()
        assert (certified.margins >= sampled.margins - 1e-9).all()
        assert (sampled.satisfied | ~certified.satisfied).all()


@pytest.mark.parametrize("quantifier", [("forall", "=>"), ("exists", "and")])
@given(naive.formulas(("x", "x", "y")), naive.formulas(("x", "y")), st.integers(0, 99))
@settings(max_examples=30)
def test_taking_a_guard_apart_keeps_its_meaning(quantifier, guard, goal, seed):
    (keyword, joint), network = quantifier, mlp(3, 4, 3, seed=seed).double()
    tree = (joint, guard, goal)
    body = f"{keyword} x . -1 <= x <= 1 {joint} (let y = f x in {naive.spelt(tree)})"
    claim = compile_spec(source=SPEC.replace("[2] ->", "[3] ->").format(body), allow_vacuous=True)
    report = verify(claim["p"].bind(f=network, labels=LABELS), timeout=0.05)
    points = 2 * torch.rand(60, 3, dtype=torch.float64) - 1

    def holds(x, label):
        indices = {"label": label, "x": x.tolist()}
        return naive.truth(naive.unrolled(tree, network(x[None])[0].tolist(), indices))

    shown = keyword == "exists"  # what the body is at a witness
    for label, verdict in zip(LABELS, report.verdicts, strict=True):
        if verdict == ("violated" if shown else "proved"):
            assert all(holds(x, label) != shown for x in points)
        # An equality in a guard holds only to a tolerance, which the naive reading lacks.
        elif label in report.witnesses and not re.search(r"\) [=!]= \(", body):
            assert holds(report.witnesses[label]["x"], label) == shown
