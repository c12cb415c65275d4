"""What the loss of a formula is, in every logic."""

import pytest
import torch
from torch.nn.functional import cross_entropy

from dllogic import compile_spec
from dllogic.samplers import PGD, Uniform
from tests.small import LOGICS, claim_of, constant, digits, linear, mlp

every_logic = pytest.mark.parametrize("logic", LOGICS)
LABELLED = """
@parameter(infer=True)
n : Nat
@dataset
labels : Vector (Index {classes}) n
"""
BEATS_THE_REST = "foreach k . forall j . j != labels ! k => f [0] ! j <= f [0] ! (labels ! k)"


def rows_of(formula, outputs, **options):
    declarations = LABELLED.format(classes=outputs)
    return claim_of(f"({formula} : Vector Bool n)", 1, outputs, declarations, **options)


@every_logic
@pytest.mark.parametrize(
    "sides", [("f [0] ! 0", "f [0] ! 1"), ("[f [0] ! 0, 5]", "([f [0] ! 1, 5] : Tensor Real [2])")]
)
def test_equality_prefers_equal_values_and_inequality_the_reverse(logic, sides):
    same, differ = (
        claim_of(f"{sides[0]} {op} {sides[1]}", 1, 2, logic=logic) for op in ("==", "!=")
    )
    assert same(f=constant(2, 2)) < same(f=constant(1, 3))
    assert differ(f=constant(1, 3)) < differ(f=constant(2, 2))


@every_logic
@pytest.mark.parametrize("gap", [0.5, 1000])
@pytest.mark.parametrize(
    ("relation", "sign"), [("<=", 1), ("<", 1), (">=", -1), (">", -1), ("==", 1)]
)
def test_a_descent_step_lowers_the_loss_of_a_violated_comparison(logic, gap, relation, sign):
    claim, network = claim_of(f"f [0] ! 0 {relation} 0", logic=logic), constant(sign * gap)
    before = claim(f=network)
    before.backward()
    network.bias.data -= 0.1 * network.bias.grad
    assert claim(f=network) < before


@every_logic
def test_a_masked_forall_is_the_conjunction_of_the_other_classes(logic):
    masked, spelt = constant(0.3, 1.0, -0.4, 0.9), constant(0.3, 1.0, -0.4, 0.9)
    others = " and ".join(f"f [0] ! {j} <= f [0] ! 2" for j in (0, 1, 3))
    losses = [
        rows_of(BEATS_THE_REST, 4, logic=logic)(f=masked, labels=[2]),
        claim_of(others, 1, 4, logic=logic)(f=spelt),
    ]
    sum(losses).backward()
    torch.testing.assert_close(*losses)
    torch.testing.assert_close(masked.bias.grad, spelt.bias.grad)


@pytest.mark.parametrize("binders", ["x y", "y x"])
@pytest.mark.parametrize(("goal", "expected"), [("x <= y", 0), ("y <= x", 11)])
def test_the_order_of_binders_does_not_matter(binders, goal, expected):
    formula = f"forall {binders} . 0.0 <= x <= 1 and 10.0 <= y <= 11 => {goal}"
    assert claim_of(formula, logic="dl2")().item() == pytest.approx(expected)


@every_logic
@pytest.mark.parametrize("goal", ["f [0] ! 0 > 5", "(forall x . 0 <= x <= 1 => f [x] ! 0 > 5)"])
def test_a_batch_that_no_guard_admits_has_zero_gradients(logic, goal):
    network = constant(1, 1)
    claim = rows_of(f"foreach k . labels ! k == 1 => {goal}", 2, logic=logic)
    step = claim.bind(f=network, labels=[0, 0]).evaluate()
    step.loss.backward()
    assert step.loss == 0
    assert step.vacuous.all()
    assert step.satisfied.all()
    assert not network.bias.grad.any()


@every_logic
def test_a_row_that_a_mask_refutes_has_a_finite_loss_without_gradient(logic):
    network = constant(1, 1)
    claim = rows_of("foreach k . labels ! k == 1 and f [0] ! 0 > 5", 2, logic=logic)
    step = claim.bind(f=network, labels=[0]).evaluate()
    step.loss.backward()
    assert step.loss.isfinite()
    assert not step.satisfied.any()
    assert not network.bias.grad.any()


def test_the_mean_leaves_out_vacuous_rows():
    formula = "foreach k . labels ! k == 1 => f [0] ! 0 >= 5"
    losses = {
        reduction: rows_of(formula, 2, logic="dl2", reduction=reduction)(
            f=constant(1, 1), labels=[0, 1, 1]
        ).tolist()
        for reduction in ("mean", "sum", "none")
    }
    assert losses == {"mean": 4, "sum": 8, "none": [0, 4, 4]}


@every_logic
@pytest.mark.parametrize("dtype", [torch.float32, torch.float16, torch.bfloat16])
@pytest.mark.parametrize(
    "formula", [BEATS_THE_REST, "foreach k . exists j . j != labels ! k and f [0] ! j > 20000"]
)
def test_losses_stay_finite_for_huge_logits_and_many_classes(logic, dtype, formula):
    network = constant(*torch.linspace(-1e4, 1e4, 1000), dtype=dtype)
    loss = rows_of(formula, 1000, logic=logic)(f=network, labels=[0, 500, 999])
    loss.backward()
    assert loss.isfinite()
    assert network.bias.grad.float().nan_to_num(posinf=0, neginf=0).isfinite().all()
    assert not network.bias.grad.isnan().any()


def test_ties_are_decided_by_the_exact_reading():
    def holds(formula):
        return claim_of(formula, 1, 2).bind(f=constant(1, 1)).evaluate().satisfied.item()

    assert not holds("f [0] ! 0 < f [0] ! 1")
    assert holds("f [0] ! 0 <= f [0] ! 1 or f [0] ! 1 <= f [0] ! 0")


def test_a_property_without_data_or_quantifier_trains():
    claim, network = claim_of("f [0] ! 0 > 2"), mlp(1, 8, 1)
    optimiser = torch.optim.Adam(network.parameters(), 0.05)
    for _ in range(60):
        optimiser.zero_grad()
        claim(f=network).backward()
        optimiser.step()
    assert network(torch.zeros(1, 1)) > 2


def test_the_default_logic_is_cross_entropy_at_the_worst_point():
    network, data = mlp(784, 16, 10), digits(8)
    robust = compile_spec("dllogic:robustness")["robust"]
    step = robust.bind(classifier=network, epsilon=0.1, **data).evaluate()
    torch.testing.assert_close(step.loss, cross_entropy(network(step.samples["x"]), data["labels"]))


def test_uniform_averages_the_losses_of_its_samples():
    network, data = mlp(784, 16, 10), digits(4)
    robust = compile_spec("dllogic:robustness", samplers=Uniform(3))["robust"]
    step = robust.bind(classifier=network, epsilon=0.3, **data).evaluate()
    outputs = network(step.samples["x"].flatten(0, 1))
    torch.testing.assert_close(
        step.loss, cross_entropy(outputs, data["labels"].repeat_interleave(3))
    )


@pytest.mark.parametrize("sampler", [PGD(), Uniform(512, seed=0)])
def test_exists_is_read_at_the_best_point(sampler):
    claim = claim_of("exists x . 0 <= x <= 1 and f [x] ! 0 >= 3", logic="dl2", samplers=sampler)
    assert claim(f=linear([[1.0]])).item() == pytest.approx(2, abs=0.02)


@pytest.mark.parametrize("dtype", [torch.float32, torch.float64])
def test_the_loss_has_the_precision_of_the_network(dtype):
    robust = compile_spec("dllogic:robustness")["robust"]
    assert robust(classifier=mlp(784, 8, 10).to(dtype), epsilon=0.1, **digits(2)).dtype == dtype


def test_under_autocast_the_weights_get_gradients():
    network, robust = mlp(784, 8, 10), compile_spec("dllogic:robustness")["robust"]
    with torch.autocast("cpu", torch.bfloat16):
        loss = robust(classifier=network, epsilon=0.1, **digits(4))
    loss.backward()
    assert loss.dtype == torch.float32
    assert all(weight.grad.any() for weight in network.parameters())


def test_a_logic_declared_in_the_spec_is_used():
    logic = """
@parameter
scale : Real
steep : DifferentiableTensorLogic
steep = { trueElement = 0, falseElement = 1000
  , pointwiseNegation = \\a -> -a
  , pointwiseConjunction = \\a b -> a + b, pointwiseDisjunction = \\a b -> min a b
  , pointwiseLessThan = \\{s} a b -> const scale s * max (a - b) (const 0 s)
  , pointwiseLessEqualThan = \\{s} a b -> const scale s * max (a - b) (const 0 s)
  , pointwiseGreaterThan = \\a b -> b - a, pointwiseGreaterEqualThan = \\a b -> b - a
  , pointwiseEqual = \\a b -> max (a - b) (b - a), pointwiseNotEqual = \\a b -> min (a - b) (b - a)
  , reduceConjunction = \\xs -> reduceAdd xs, reduceDisjunction = \\xs -> reduceMin xs }
"""
    claim = claim_of(
        "forall x . 0 <= x <= 1 => (forall i . f [x] ! i <= 0)", 1, 3, logic, logic="steep"
    )
    assert claim(f=linear([[1.0], [2.0], [-1.0]]), scale=10).item() == pytest.approx(30)
