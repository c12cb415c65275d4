"""What `falsify` and `verify` say, and what they must never say."""

import time

import pytest
import torch
from torch import nn

from dllogic import InputError, SpecError, compile_spec, falsify, verify
from dllogic.samplers import PGD, Bounds
from dllogic.verification import points
from tests.small import claim_of, constant, digits, linear, mlp

UNIT = "forall x . 0 <= x <= 1 => "
IDENTITY = linear([[1.0]])


def verdict(formula, network=IDENTITY, decide=verify, inputs=1, outputs=1, **options):
    (only,) = decide(claim_of(formula, inputs, outputs).bind(f=network), **options).verdicts
    return only


@pytest.mark.parametrize(
    ("formula", "searched", "proved"),
    [
        (UNIT + "f [x] ! 0 <= 1.1", "unknown", "proved"),
        (UNIT + "f [x] ! 0 <= 0.9", "violated", "violated"),
        (UNIT + "f [x] ! 0 < 1", "violated", "violated"),
        ("exists x . 0 <= x <= 1 and f [x] ! 0 >= 0.9", "proved", "proved"),
        ("exists x . 0 <= x <= 1 and f [x] ! 0 >= 1.1", "unknown", "violated"),
        (f"not ({UNIT} f [x] ! 0 <= 0.9)", "proved", "proved"),
        (f"({UNIT} f [x] ! 0 <= 0.9) or ({UNIT} f [x] ! 0 >= -1)", "unknown", "proved"),
        (f"({UNIT} f [x] ! 0 <= 2) => ({UNIT} f [x] ! 0 >= 0.5)", "unknown", "violated"),
        (
            UNIT + "f [x] ! 0 <= 2 and (forall y . x <= y <= 2 => f [y] ! 0 <= 3)",
            "unknown",
            "proved",
        ),
        (UNIT + "(exists y . 0 <= y <= 1 and f [y] ! 0 >= x + 0.5)", "unknown", "violated"),
        (UNIT + "(exists y . 0 <= y <= 1 and f [y] ! 0 >= x - 0.5)", "unknown", "unknown"),
        (
            "exists x . 0 <= x <= 1 and (forall y . 0 <= y <= 1 => f [y] ! 0 <= x + 0.5)",
            "unknown",
            "proved",
        ),
        (UNIT + "(if x < 0.5 then f [x] ! 0 else 1 - x) <= 0.6", "unknown", "proved"),
        (f"(if ({UNIT} f [x] ! 0 <= 2) then 1.0 else 0) >= 1", "unknown", "unknown"),
        ("f [3] ! 0 > 2", "proved", "proved"),
        ("f [1] ! 0 > 2", "violated", "violated"),
    ],
)
def test_a_search_only_shows_points_and_bounds_do_the_rest(formula, searched, proved):
    assert verdict(formula, decide=falsify, timeout=2) == searched
    assert verdict(formula, timeout=2) == proved


def test_a_strict_bound_is_never_the_witness():
    assert verdict("forall x . 0 < x < 1 => 0 < f [x] ! 0 < 1", timeout=0.2) != "violated"


def test_a_witness_is_inside_bounds_that_its_precision_cannot_hold():
    claim = claim_of("forall x . 0.1 <= x <= 0.3 => f [x] ! 0 <= 0.29999").bind(f=IDENTITY)
    witness = falsify(claim).witnesses[0]["x"]
    assert witness.dtype == torch.float32
    assert 0.29999 < witness.item() <= 0.3


def test_a_tie_is_not_a_violation_of_a_tautology():
    formula = UNIT + "f [x] ! 0 <= f [x] ! 1 or f [x] ! 1 <= f [x] ! 0"
    assert verdict(formula, constant(1, 1), outputs=2, timeout=0.2) != "violated"


@pytest.mark.parametrize(
    "formula", [UNIT + "f [x] ! 0 <= 9", UNIT + "f [x] ! 0 != 9", "not (f [0] ! 0 > 9)"]
)
def test_a_nan_weight_is_unknown(formula):
    report = verify(claim_of(formula).bind(f=linear([[torch.nan]])), timeout=1)
    assert report.verdicts == ["unknown"]
    assert "not finite" in report.reasons[0]


def test_a_witness_that_does_not_replay_is_unknown():
    def two_faced(x):  # only a search, which takes gradients, sees a violation
        return x + 5 * x.requires_grad

    assert verdict(UNIT + "f [x] ! 0 <= 2", two_faced, falsify) == "unknown"


def test_correlated_outputs_are_proved_without_branching():
    claim = claim_of("forall x . -1 <= x <= 1 => f [x] ! 1 - f [x] ! 0 >= 0.5", 1, 2)
    report = verify(claim.bind(f=linear([[1.0], [1.0]], [0.0, 1.0])))
    assert (report.verdicts, report.methods) == (["proved"], ["intervals"])


def test_an_unsupported_operator_is_unknown_with_its_name_but_is_still_searched():
    report = verify(claim_of(UNIT + "f [x] ! 0 <= 2").bind(f=torch.special.i1))
    assert report.verdicts == ["unknown"]
    assert "i1" in report.reasons[0]
    assert verdict(UNIT + "f [x] ! 0 <= 0.5", torch.special.i1) == "violated"
    with pytest.raises(SpecError, match="i1"):
        claim_of(UNIT + "f [x] ! 0 <= 2", samplers=Bounds())(f=torch.special.i1)


@pytest.mark.parametrize("classes", [1, 2, 3])
@pytest.mark.parametrize("sampler", [PGD(), Bounds(), Bounds("crown", PGD(2), mix=0.5)])
def test_any_number_of_outputs_trains_falsifies_and_verifies(classes, sampler):
    goal = "f x ! 0 > 1" if classes == 1 else "(forall j . j != 1 => f x ! j + 1 < f x ! 1)"
    network = mlp(2, 8, classes)
    claim = claim_of(UNIT + goal, 2, classes, samplers=sampler).bind(f=network)
    assert falsify(claim).verdicts == verify(claim).verdicts == ["violated"]
    optimiser = torch.optim.Adam(network.parameters(), 0.1)
    for _ in range(40):
        optimiser.zero_grad()
        claim().backward()
        optimiser.step()
    assert verify(claim).verdicts == ["proved"]


def test_verdicts_use_eval_mode_and_leave_the_mode_alone():
    network = nn.Sequential(linear([[1.0]]), nn.Dropout(0.5))
    assert verdict(UNIT + "f [x] ! 0 <= 1.1", network) == "proved"
    assert network.training


def test_one_bad_index_violates_a_property_of_all():
    formula = "forall k . forall x . -0.1 <= x - xs ! k <= 0.1 => f x ! 0 <= 3"
    claim = claim_of(formula, 1, 1, "@dataset\nxs : Tensor Real [4, 1]").bind(f=IDENTITY)
    assert verify(claim.bind(xs=[0, 1, 2, 2.5])).verdicts == ["proved"]
    assert verify(claim.bind(xs=[0, 7, 2, 2.5])).witnesses[0]["x"].item() == pytest.approx(
        7, abs=0.11
    )


def test_ctrl_c_keeps_the_verdicts_so_far(monkeypatch):
    def interrupted(*_, **__):
        raise KeyboardInterrupt

    network, data = mlp(784, 8, 10), digits(4)
    data["labels"][:2] = network(data["images"][:2]).argmax(1)
    data["labels"][2:] = network(data["images"][2:]).argmin(1)
    monkeypatch.setattr(points, "prove", interrupted)
    report = verify(
        compile_spec("dllogic:robustness")["robust"].bind(classifier=network, epsilon=1e-5, **data)
    )
    assert report.interrupted
    assert report.verdicts == ["unknown", "unknown", "violated", "violated"]
    assert report.reasons[:2] == ["interrupted"] * 2


def test_a_spent_budget_leaves_rows_unknown(monkeypatch):
    clock = iter(range(0, 10**9, 100))
    monkeypatch.setattr(time, "monotonic", lambda: next(clock))
    report = verify(claim_of(UNIT + "f [x] ! 0 <= 2").bind(f=IDENTITY), budget=1)
    assert report.verdicts == ["unknown"]
    assert "time" in report.reasons[0]


def test_a_plain_neighbourhood_is_enumerated():
    spec = """
@neighbourhood
typos : Text -> List Text
@network
f : Text -> Tensor Real [1]
@dataset
texts : Vector Text 3
@property
p : Vector Bool 3
p = foreach k . forall t in typos (texts ! k) . f t ! 0 <= 3
"""
    seen = []

    def length(texts):
        seen.extend(texts)
        return torch.tensor([[float(len(text))] for text in texts])

    neighbours = {"a": ["aa", "aaa"], "b": ["bb", "bbbbb", "bbbb"], "c": []}
    claim = compile_spec(source=spec, logic="dl2")["p"].bind(
        f=length, typos=neighbours.get, texts=list(neighbours)
    )
    step, report = claim.evaluate(), verify(claim)
    assert (step.loss.item(), step.samples["t"]) == (1, ["aaa", "bbbbb", None])
    assert report.verdicts == ["proved", "violated", "proved"]
    assert report.vacuous == step.vacuous.tolist() == [False, False, True]
    assert report.witnesses == {1: {"t": "bbbbb"}}
    assert set(seen) <= {text for texts in neighbours.values() for text in texts}
    assert "<td>vacuous</td>" in report._repr_html_()


@pytest.mark.parametrize("shape", [[50], [8, 8], [3, 6, 6], [6, 6, 3]])
def test_a_network_without_gradients_is_still_falsified(shape):
    spec = f"""
@network
f : Tensor Real {shape} -> Real
@property
p = forall x . 0 <= x <= 1 => f x < 0.9
"""
    claim = compile_spec(source=spec)["p"].bind(f=lambda x: x.flatten(1).round().mean(1))
    assert falsify(claim).witnesses[0]["x"].round().mean() >= 0.9


def test_only_the_rows_asked_for_are_worked_on():
    formula = "(foreach k . forall x . 0 <= x <= c ! k => f [x] ! 0 <= 2 : Vector Bool 3)"
    claim = claim_of(formula, 1, 1, "@dataset\nc : Tensor Real [3]").bind(f=IDENTITY, c=[1, 3, 3])
    report = verify(claim, rows=[0, 2])
    assert report.verdicts == ["proved", "unknown", "violated"]
    assert report.reasons[1] == "not among `rows`"
    with pytest.raises(InputError, match="between 0 and 2"):
        verify(claim, rows=[3])
