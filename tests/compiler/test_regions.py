"""Guards become regions, however they are spelt."""

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from dllogic import SpecError, compile_spec, falsify, verify
from dllogic.core.traverse import postorder
from dllogic.samplers import PGD, AutoPGD, Uniform
from tests.small import claim_of, digits, linear, mlp

SUM = linear([[1.0, 1.0]])
HELPERS = """
inside : Real -> Bool
inside v = 0 <= v <= 1
magnitude : Real -> Real
magnitude v = if v < 0 then -v else v
"""


def box_of(claim):
    (patches,) = claim.regions()
    assert patches.region.piece.is_box
    return patches.region.lower.tolist(), patches.region.upper.tolist()


@pytest.mark.parametrize(
    "body",
    [
        "0 <= x ! 0 <= 1 and x ! 1 >= 0 and 1 >= x ! 1 => GOAL",
        "const 0 [2] <= x <= const 1 [2] => GOAL",
        "0 <= x <= 1 => GOAL",
        "(forall i . 0 <= x ! i <= 1) => GOAL",
        "(forall i . inside (x ! i)) => GOAL",
        "inside (x ! 0) => inside (x ! 1) => GOAL",
        "(forall i . inside ((1 - x) ! i)) => GOAL",
        "(forall i . 0 <= (foreach j . 2 * x ! j) ! i <= 2) => GOAL",
        "(forall i . inside ([x ! 1, x ! 0] ! i)) => GOAL",
        "(forall i . magnitude (x ! i - 0.5) <= 0.5) => GOAL",
        "normLInf (x - 0.5) <= 0.5 => GOAL",
        "reduceMax x <= 1 and min (x ! 0) (x ! 1) >= 0 => GOAL",
        "(not (0 <= x <= 1)) or GOAL",
        "(exists i . x ! i < 0 or x ! i > 1) or GOAL",
        "not (0 <= x <= 1 and not (GOAL))",
        "if 0 <= x <= 1 then GOAL else True",
        "forall (i : Index 1) . 0 <= x <= 1 => f x ! i <= 3",
    ],
)
def test_every_spelling_of_the_unit_square_gives_one_box(body):
    formula = f"forall (x : Tensor Real [2]) . {body.replace('GOAL', 'f x ! 0 <= 3')}"
    assert box_of(claim_of(formula, 2, 1, HELPERS).bind(f=SUM)) == ([[0, 0]], [[1, 1]])


def test_bounds_follow_their_parameters_from_call_to_call():
    claim = claim_of(
        "forall x . 0.99 * c <= x <= c => f [x] ! 0 <= 0", 1, 1, "@parameter\nc : Real"
    )
    for c in (2, 4):
        lower, upper = box_of(claim.bind(f=linear([[1.0]]), c=c))
        assert (lower[0][0], upper[0][0]) == pytest.approx((0.99 * c, c))


@pytest.mark.parametrize(("k", "box"), [(2, (-0.5, 0.5)), (-4, (-0.25, 0.25))])
def test_the_sign_of_a_coefficient_may_be_a_parameter(k, box):
    claim = claim_of("forall x . -1 <= k * x <= 1 => f [x] ! 0 <= 0", 1, 1, "@parameter\nk : Real")
    assert box_of(claim.bind(f=linear([[1.0]]), k=k)) == ([[box[0]]], [[box[1]]])


def test_bounds_may_come_from_a_whole_data_set():
    data = "@dataset\nxs : Tensor Real [3, 2]"
    guard = "forall i . reduceMin (transpose xs ! i) <= x ! i <= reduceMax (transpose xs ! i)"
    claim = claim_of(f"forall x . ({guard}) => f x ! 0 <= 0", 2, 1, data)
    assert box_of(claim.bind(f=SUM, xs=[[0, 5], [2, 3], [1, 4]])) == ([[0, 3]], [[2, 5]])


@pytest.mark.parametrize(
    ("guard", "worst"),
    [
        ("0 <= x <= 1 and x ! 0 + x ! 1 <= 1", 1),
        ("x >= 0 and reduceAdd x <= 1", 1),
        ("0 <= x <= 1 and x ! 0 == 0.25", 1.25),
        ("0 <= x <= 1 and x ! 0 == 2 * x ! 1", 1.5),
        ("0 <= x <= 1 and x ! 0 - x ! 1 == 0.5 and x ! 0 + 3 * x ! 1 == 1.5", 1),
        ("abs (x ! 0 + x ! 1) <= 1 and abs (x ! 0 - x ! 1) <= 1", 1),
        ("reduceAdd (x * x) <= 2", 2),
        ("normL2 (x - 1) <= sqrt 2", 4),
        ("x ! 0 * x ! 0 + 4 * (x ! 1 ^ 2) <= 1", 1.25**0.5),
        ("normL1 x <= 0.5", 0.5),
        ("normL2 x <= 1 and x ! 0 <= 0", 1),
        ("0 <= x <= 1 or 2 <= x <= 3", 6),
        ("0 <= x <= 3 and (x ! 0 <= 1 or x ! 0 >= 7)", 4),
        ("(exists c in [0, 4, 2] . c <= x ! 0 <= c + 1 and x ! 1 == c)", 9),
        ("0 <= x <= 1 and (x ! 0 + x ! 1 <= 0.5 or normL1 (x - 0.5) <= 0.25)", 1.25),
        ("0 <= x <= 1 and 0 <= x ! 0 - x ! 1 <= 0.0001", 2),
    ],
)
def test_each_shape_of_region_is_searched_and_proved_up_to_its_worst_point(guard, worst):
    formula = f"forall (x : Tensor Real [2]) . {guard} => f x ! 0 <= limit"
    claim = claim_of(
        formula, 2, 1, "@parameter\nlimit : Real", samplers=AutoPGD(40, 4, seed=0)
    ).bind(f=SUM)
    assert claim.bind(limit=0).evaluate().margins.item() == pytest.approx(worst, abs=0.01)
    assert falsify(claim.bind(limit=worst - 0.01)).verdicts == ["violated"]
    assert verify(claim.bind(limit=worst + 0.001), timeout=10).verdicts == ["proved"]


def test_a_witness_obeys_a_linear_guard():
    formula = "forall x . 0 <= x <= 1 and x ! 0 + x ! 1 <= 1 => f x ! 0 <= {}"
    assert not falsify(claim_of(formula.format(1.001), 2).bind(f=SUM)).witnesses
    witness = falsify(claim_of(formula.format(0.9), 2).bind(f=SUM)).witnesses[0]["x"]
    assert 0.9 < witness.double().sum() <= 1


def test_two_inputs_share_one_region():
    claim = claim_of(
        "forall x y . 0 <= x <= 1 and 0 <= y <= 1 and abs (x - y) <= 0.1"
        " => abs (f [x] ! 0 - f [y] ! 0) <= 0.25"
    )
    assert verify(claim.bind(f=linear([[2.0]]))).verdicts == ["proved"]
    steep = claim.bind(f=linear([[3.0]]))
    assert steep.evaluate().margins.item() == pytest.approx(0.05, abs=1e-4)
    witness = falsify(steep).witnesses[0]
    assert 0.25 / 3 < abs(witness["x"].item() - witness["y"].item()) <= 0.1


def test_what_a_region_cannot_express_stays_a_premise():
    formula = "forall x . 0 <= x <= 2 and x ! 0 * x ! 1 <= 1 => f x ! 0 <= {}"
    assert falsify(claim_of(formula.format(2.51), 2).bind(f=SUM)).verdicts == ["unknown"]
    witness = falsify(claim_of(formula.format(2.4), 2).bind(f=SUM)).witnesses[0]["x"]
    assert witness.prod() <= 1


def test_each_conjunct_may_have_its_own_guard():
    formula = "forall x . (0 <= x <= 1 => f [x] ! 0 <= 0.5) and (5 <= x <= 6 => f [x] ! 0 >= 7)"
    assert claim_of(formula, logic="dl2")(f=linear([[1.0]])).item() == pytest.approx(2.5)


def test_a_variable_with_one_open_side_is_an_error_until_bounds_are_given():
    formula = "forall speed . speed >= 0 => f [speed] ! 0 <= 1"
    with pytest.raises(SpecError, match=r"(?s)`speed`.*no upper bound.*bounds=\{\"speed\""):
        claim_of(formula)(f=linear([[1.0]]))
    bounded = claim_of(formula, bounds={"speed": (-9, 3)}).bind(f=linear([[1.0]]))
    assert box_of(bounded) == ([[0]], [[3]])


@pytest.mark.parametrize(
    ("guard", "message"),
    [
        ("1 < x < 0", "lower bound 1 and the upper bound 0"),
        ("1 < x <= 1", "lower bound 1 and the upper bound 1"),
        ("x * x <= -1", "is empty"),
    ],
)
def test_an_empty_region_is_an_error_that_shows_both_bounds(guard, message):
    with pytest.raises(SpecError, match=message):
        claim_of(f"forall x . {guard} => f [x] ! 0 <= 0")(f=linear([[1.0]]))


def test_an_empty_polytope_is_an_error():
    guard = "0 <= x <= 1 and x ! 0 - x ! 1 >= 0.001 and x ! 1 - x ! 0 >= 0.001"
    with pytest.raises(SpecError, match="is empty"):
        claim_of(f"forall x . {guard} => f x ! 0 <= 0", 2)(f=SUM)


def test_one_empty_row_is_an_error_unless_vacuous_rows_are_allowed():
    data = digits(3) | {"classifier": mlp(784, 4, 10), "epsilon": 0.1}
    data["images"][1, 2, 3] = 5
    with pytest.raises(
        SpecError, match=r"row 1: `x ! 2 ! 3` has the lower bound 4.9 and the upper bound 1\b"
    ):
        compile_spec("dllogic:robustness")["robust"](**data)
    claim = compile_spec("dllogic:robustness", allow_vacuous=True)["robust"].bind(**data)
    step, report = claim.evaluate(), verify(claim)
    assert step.vacuous.tolist() == report.vacuous == [False, True, False]
    assert (step.satisfied[1], step.losses[1], report.verdicts[1]) == (True, 0, "proved")


def test_exists_over_an_empty_region_is_false():
    claim = claim_of("exists x . 1 < x < 0 and f [x] ! 0 <= 9", allow_vacuous=True).bind(
        f=linear([[1.0]])
    )
    assert not claim.evaluate().satisfied.item()
    assert verify(claim).verdicts == ["violated"]


def test_a_row_that_a_mask_switches_off_is_never_an_error():
    formula = "foreach k . c ! k >= 0 => (forall x . 0 <= x <= c ! k => f [x] ! 0 <= 1)"
    claim = claim_of(
        f"({formula} : Vector Bool 2)", 1, 1, "@dataset\nc : Tensor Real [2]", logic="dl2"
    )
    assert claim(f=linear([[1.0]]), c=[-1, 3]).item() == pytest.approx(2)


def test_normalisation_in_the_spec_keeps_the_raw_change_small():
    spec = """
@network
f : Tensor Real [3, 4] -> Tensor Real [1]
@dataset
image : Tensor Real [3, 4]
spread : Tensor Real [3]
spread = [0.2, 0.25, 0.5]
raw : Tensor Real [3, 4] -> Tensor Real [3, 4]
raw z = foreach c i . z ! c ! i * spread ! c + 0.5
@property
p = forall z . -3 <= z <= 3 and -8 / 255 <= raw z - raw image <= 8 / 255 => f z ! 0 <= -99
"""
    image = torch.linspace(-2.5, 2.5, 12).view(3, 4)
    found = compile_spec(source=spec)["p"].bind(f=mlp(12, 1), image=image).evaluate().samples["z"]
    change = ((found[0] - image) * torch.tensor([[0.2], [0.25], [0.5]])).abs()
    torch.testing.assert_close(change, torch.full_like(change, 8 / 255))


@pytest.mark.parametrize("epsilon", [0, 0.1])
def test_a_pixel_just_outside_by_rounding_is_fine(epsilon):
    data = digits(2)
    data["images"][0, 0, 0] = -3e-8
    claim = compile_spec("dllogic:robustness")["robust"].bind(
        classifier=mlp(784, 4, 10), epsilon=epsilon, **data
    )
    assert claim.evaluate().loss.isfinite()
    assert "unknown" not in verify(claim).verdicts


@pytest.mark.parametrize("run", [lambda claim: claim(), falsify, verify])
def test_data_in_the_wrong_units_is_an_error_that_shows_their_range(run):
    images = torch.zeros(2, 28, 28, dtype=torch.uint8)
    images[1, 0, 0] = 255
    robust = compile_spec("dllogic:robustness")["robust"]
    with pytest.raises(SpecError, match="`images` ranges from 0 to 255"):
        run(robust.bind(classifier=mlp(784, 4, 10), epsilon=0.1, images=images, labels=[0, 1]))


def test_thousands_of_scalar_comparisons_become_a_handful_of_operations():
    guard = " and ".join(f"{-i - 1} <= x ! {i} <= {i}" for i in range(1250))
    goal = " and ".join(f"f x ! {i % 7} <= {i}" for i in range(2500))
    claim = claim_of(f"forall x . {guard} => {goal}", 1250, 7).bind(f=mlp(1250, 7))
    with claim.running() as (program, _):
        assert len(postorder(program.formula.body)) < 30
    assert box_of(claim) == ([[-i - 1 for i in range(1250)]], [list(range(1250))])


def test_a_sum_of_thousands_of_terms_is_one_cut():
    total = " + ".join(f"{1 + i % 3} * x ! {i}" for i in range(3000))
    claim = claim_of(f"forall x . 0 <= x <= 1 and {total} <= 10 => f x ! 0 <= 0", 3000).bind(
        f=mlp(3000, 1)
    )
    assert claim.regions()[0].region.piece.cuts.weight.shape == (1, 1, 3000)


coefficients = st.lists(st.integers(-3, 3), min_size=3, max_size=3).filter(any)


@given(
    st.lists(
        st.tuples(coefficients, st.sampled_from(["<=", ">=", "<", "=="]), st.integers(0, 8)),
        max_size=3,
    ),
    st.sampled_from([None, 1, 2]),
    st.sampled_from([PGD(5, seed=0), AutoPGD(5, seed=0), Uniform(16, seed=0)]),
)
def test_samples_and_witnesses_lie_in_their_region(rows, order, sampler):
    inner = torch.tensor([0.25, -0.5, 0.5], dtype=torch.float64)  # so that the region is not empty
    slack = {"<=": 1, "<": 1, ">=": -1, "==": 0}
    rows = [(torch.tensor(a).double(), op, slack[op] * (1 + gap) / 8) for a, op, gap in rows]
    guards = [f"dot {a.tolist()} x {op} ({float(a @ inner) + gap})" for a, op, gap in rows]
    guards += [f"normL{order} x <= 1.5"] if order else []
    formula = (
        f"forall (x : Tensor Real [3]) . {' and '.join(['-1 <= x <= 1', *guards])} => f x ! 0 <= -9"
    )
    claim = claim_of(formula, 3, samplers=sampler).bind(f=mlp(3, 8, 1))
    witness = falsify(claim).witnesses[0]["x"]
    for points, tolerance in ((claim.evaluate().samples["x"], 1e-4), (witness, 0)):
        points = points.double().view(-1, 3)
        assert points.abs().max() <= 1
        assert not order or points.norm(order, dim=1).max() <= 1.5 + tolerance
        for a, op, gap in rows:
            excess = (points - inner) @ a - gap
            if op == "==":
                assert excess.abs().max() <= max(tolerance, 1e-5)
            else:
                assert (slack[op] * excess).max() <= tolerance


@pytest.mark.parametrize("allow_vacuous", [False, True])
def test_a_missing_value_in_a_guard_is_an_error_and_never_vacuous(allow_vacuous):
    data = digits(3) | {"classifier": mlp(784, 4, 10), "epsilon": 0.1}
    data["images"][2, 0, 0] = torch.nan
    robust = compile_spec("dllogic:robustness", allow_vacuous=allow_vacuous)["robust"]
    with pytest.raises(SpecError, match="is NaN in row 2"):
        verify(robust.bind(**data))


@pytest.mark.parametrize(
    ("keyword", "written", "meant"), [("forall", "and", "=>"), ("exists", "=>", "and")]
)
def test_the_wrong_connective_after_a_guard_gets_a_hint(keyword, written, meant):
    with pytest.raises(SpecError, match=f"only what stands before `{meant}` bounds it"):
        claim_of(f"{keyword} x . 0 <= x <= 1 {written} f [x] ! 0 > 0")(f=linear([[1.0]]))
