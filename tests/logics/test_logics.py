import math

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from torch.testing import assert_close

from dllogic.errors import InputError
from dllogic.logics import DEFAULT, DL2, QLL, built_in, named

every_logic = pytest.mark.parametrize("logic", [named(name) for name in built_in()], ids=repr)
both_connectives = pytest.mark.parametrize("connective", ["conjunction", "disjunction"])
excesses = st.lists(st.integers(-40, 40).map(lambda k: k / 16), min_size=3, max_size=3)


def t(*values):
    return torch.tensor(values, dtype=torch.float64)


def at_most_zero(logic, excess):
    return logic.less_equal(excess, torch.zeros_like(excess))


@every_logic
def test_equality_prefers_equal_operands_and_inequality_the_reverse(logic):
    same, different = logic.loss(logic.equal(t(2, 1), t(2, 3)))
    assert same < different
    same, different = logic.loss(logic.not_equal(t(2, 1), t(2, 3)))
    assert same > different


@every_logic
@pytest.mark.parametrize("violation", [0.01, 1.0, 1000.0])
@pytest.mark.parametrize(
    ("comparison", "sign"),
    [("less_equal", 1), ("less", 1), ("greater_equal", -1), ("greater", -1), ("equal", 1)],
)
def test_a_descent_step_lowers_a_violated_comparison(logic, comparison, sign, violation):
    def loss(x):
        return logic.loss(getattr(logic, comparison)(x, torch.zeros(())))

    x = torch.tensor(sign * violation, requires_grad=True)
    loss(x).backward()
    assert loss(x - 0.005 * x.grad) < loss(x)


@every_logic
@both_connectives
@pytest.mark.parametrize("excess", [[1000.0, 1000.0], [1000.0, 900.0, 2000.0], [1000.0] * 1000])
def test_a_gradient_survives_a_huge_violation_through_a_connective(logic, connective, excess):
    x = torch.tensor(excess, requires_grad=True)
    logic.loss(getattr(logic, connective)(at_most_zero(logic, x))).backward()
    assert x.grad.isfinite().all()
    assert x.grad.sum() > 0


@every_logic
@both_connectives
@pytest.mark.parametrize("dtype", [torch.float32, torch.float16, torch.bfloat16])
def test_values_and_gradients_stay_finite_for_large_logits_and_many_operands(
    logic, connective, dtype
):
    ramp = torch.linspace(-1, 1, 1000)
    rows = [1e4 * ramp, 1e4 + ramp, -1e4 + ramp, 2 + ramp, 0.1 + 0 * ramp, 0 * ramp, ramp.relu()]
    x = torch.stack(rows).to(dtype).requires_grad_()
    loss = logic.loss(getattr(logic, connective)(at_most_zero(logic, x.float())))
    loss.sum().backward()
    assert loss.isfinite().all()
    assert x.grad.isfinite().all()


def stl_and(violations):
    robustness = [-v for v in violations]
    least = min(robustness)
    if least == 0:
        return 0
    relative = [(r - least) / least for r in robustness]
    if least < 0:
        return -sum(least * math.exp(2 * r) for r in relative) / sum(map(math.exp, relative))
    weights = [math.exp(-r) for r in relative]
    return -sum(r * w for r, w in zip(robustness, weights, strict=True)) / sum(weights)


def sigmoid(x):
    return 1 / (1 + math.exp(-x))


def ramp(excess):
    return min(1, max(0, 1 - excess))


def soft_max(xs):
    return math.log(sum(math.exp(5 * x) for x in xs)) / 5


# name: our value as the textbook's, then the textbook's `excess <= 0`, `and` and `or`
TEXTBOOK = {
    "dl2": (float, lambda d: max(0, d), sum, math.prod),
    "godel": (math.exp, lambda d: sigmoid(-d), min, max),
    "product": (
        math.exp,
        lambda d: sigmoid(-d),
        math.prod,
        lambda ts: 1 - math.prod(1 - x for x in ts),
    ),
    "lukasiewicz": (ramp, ramp, lambda ts: max(0, sum(ts) - 2), lambda ts: min(1, sum(ts))),
    "yager": (
        ramp,
        ramp,
        lambda ts: max(0, 1 - math.hypot(*(1 - x for x in ts))),
        lambda ts: min(1, math.hypot(*ts)),
    ),
    "vehicle": (float, float, max, min),
    "qll": (float, float, soft_max, lambda xs: -soft_max(-x for x in xs)),
    "stl": (float, float, stl_and, lambda xs: -stl_and([-x for x in xs])),
}


@pytest.mark.parametrize("name", TEXTBOOK)
@given(excesses)
def test_connectives_are_the_textbooks(name, excess):
    read, atom, conjunction, disjunction = TEXTBOOK[name]
    logic, atoms = named(name), [atom(d) for d in excess]
    values = at_most_zero(logic, t(*excess))
    assert read(logic.conjunction(values)) == pytest.approx(conjunction(atoms), abs=1e-9)
    assert read(logic.disjunction(values)) == pytest.approx(disjunction(atoms), abs=1e-9)


def rescaled_sigmoid(x):
    return (sigmoid(9 * (x - 0.5)) - sigmoid(-4.5)) / (sigmoid(4.5) - sigmoid(-4.5))


IMPLICATIONS = {
    "godel-residuum": lambda a, b: 1 if a <= b else b,
    "goguen": lambda a, b: min(1, b / a),
    "sigmoidal": lambda a, b: rescaled_sigmoid(1 - a + a * b),
}


@pytest.mark.parametrize("name", IMPLICATIONS)
@given(st.integers(1, 20), st.integers(1, 20))
def test_implications_are_the_textbooks(name, a, b):
    value = named(name).implication(t(a / 20).log(), t(b / 20).log())
    assert value.exp().item() == pytest.approx(IMPLICATIONS[name](a / 20, b / 20))


@every_logic
def test_only_the_variants_define_implication(logic):
    assert logic.defines_implication == (logic.name in IMPLICATIONS)


@pytest.mark.parametrize("name", IMPLICATIONS)
def test_a_gradient_survives_a_badly_violated_implication(name):
    logic, x = named(name), torch.tensor([-1000.0, 1000.0], requires_grad=True)
    logic.loss(logic.implication(*at_most_zero(logic, x))).backward()
    assert x.grad.isfinite().all()
    assert x.grad[1] > 0


@every_logic
@both_connectives
@given(excesses, excesses)
def test_monotone_logics_never_reward_a_worse_operand(logic, connective, excess, rise):
    def loss(x):
        return logic.loss(getattr(logic, connective)(at_most_zero(logic, x)))

    if logic.monotone:
        assert loss(t(*excess) + t(*rise).relu()) >= loss(t(*excess)) - 1e-12


def test_dl2_or_keeps_growing_and_stays_positive_outside_the_range_of_floats():
    costs = torch.tensor([1e-3, 0.5, 1.0, 2.0, 1e4])[:, None].expand(-1, 1000)
    losses = DL2().disjunction(costs)
    assert losses[0] > 0
    assert (losses.diff() > 0).all()


def test_cross_entropy_is_the_cross_entropy_in_value_and_gradient():
    logic = named("cross-entropy")
    logits = torch.randn(8, 10, generator=torch.Generator().manual_seed(0)).mul(5).requires_grad_()
    ours = logic.loss(logic.conjunction(logic.greater(logits[:, :1], logits[:, 1:]))).mean()
    torchs = torch.nn.functional.cross_entropy(logits, torch.zeros(8, dtype=torch.long))
    assert_close(ours, torchs)
    assert_close(torch.autograd.grad(ours, logits), torch.autograd.grad(torchs, logits))


def test_names_take_options():
    assert named(" DL2(margin = 1) ") == DL2(margin=1)
    assert named("qll(p=2, margin=-0.5)") == QLL(2, margin=-0.5)
    assert named(DEFAULT).monotone


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("prodcut", "did you mean `product`"),
        ("dl2(margn=1)", "did you mean `margin`"),
        ("lukasiewicz(p=2)", "no option `p`"),
        ("dl2(1)", "options are numbers"),
        ("dl2(margin=print(1))", "options are numbers"),
        ("dl2(margin=1", "options are numbers"),
        ("dl2(margin=1e999)", "finite"),
        ("qll(p=0)", "positive"),
        ("dl2" + "(" * 10_000, "at most 200"),
    ],
    ids=lambda text: text[:24],
)
def test_a_bad_name_is_explained(text, message):
    with pytest.raises(InputError, match=message):
        named(text)


@every_logic
@both_connectives
def test_the_table_of_laws_in_the_manual(logic, connective):
    generator = torch.Generator().manual_seed(0)
    values = at_most_zero(logic, torch.randn(200, 3, generator=generator, dtype=torch.float64))
    join = getattr(logic, connective)
    nested = join(torch.stack([join(values[:, :2]), values[:, 2]], -1))
    assert_close(join(values.flip(-1)), join(values))
    assert torch.allclose(nested, join(values)) == (logic.name != "stl")
    idempotent = torch.allclose(join(values[:, [0, 0]]), values[:, 0])
    assert idempotent == (logic.name in ("godel", "godel-residuum", "vehicle", "stl"))
