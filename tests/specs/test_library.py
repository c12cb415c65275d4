"""Each shipped spec means what its comment says, on networks whose answer is known."""

from math import log

import pytest
import torch
from torch import nn
from torch.nn.functional import kl_div

from dllogic import compile_spec, falsify
from dllogic.samplers import Uniform

GREY = torch.full((1, 28, 28), 0.5)


def only(name, **options):
    (claim,) = compile_spec(f"dllogic:{name}", **options).values()
    return claim


def holds(name, **resources):
    return "violated" not in list(falsify(only(name).bind(**resources)).verdicts)


def scores(slope=0.0, **biases):
    """Class 0 rises by `slope` for each unit that the sum of four pixels rises above grey."""
    layer = nn.Linear(784, 10)
    with torch.no_grad():
        layer.weight.zero_()[0, :4] = slope
        layer.bias.zero_()[0] = -2 * slope
        for name, bias in biases.items():
            layer.bias[int(name[1:])] += bias
    return nn.Sequential(nn.Flatten(), layer)


# Within 0.1 of grey, class 0 moves by 0.4; within an L2 distance of 0.1, by 0.2.
@pytest.mark.parametrize(
    ("name", "fixed", "varied", "true", "false"),
    [
        ("robustness", {}, "epsilon", 0.24, 0.26),
        ("l2-robustness", {}, "epsilon", 0.49, 0.51),
        ("standard-robustness", {"epsilon": 0.1}, "delta", 0.41, 0.39),
        ("strong-robustness", {"epsilon": 0.25}, "eta", 0.099, 0.101),
        ("lipschitz-robustness", {"epsilon": 0.1}, "lipschitz", 2.01, 0.1),
    ],
)
def test_robustness_has_its_exact_threshold(name, fixed, varied, true, false):
    given = {"classifier": scores(1, c0=1), "images": GREY, "labels": torch.tensor([0]), **fixed}
    given = {key: value for key, value in given.items() if key in only(name).resources}
    assert holds(name, **given, **{varied: true})
    assert not holds(name, **given, **{varied: false})


def test_any_robustness_infers_its_sizes():
    layer = nn.Linear(30, 3)
    with torch.no_grad():
        layer.weight.zero_()[2] = 1 / 30
        layer.bias.copy_(torch.tensor([0.3, 0, 0]))
    given = {"images": torch.full((2, 3, 5, 2), 0.5), "labels": torch.tensor([2, 2])}
    given["classifier"] = nn.Sequential(nn.Flatten(), layer)
    assert holds("any-robustness", epsilon=0.19, **given)
    assert not holds("any-robustness", epsilon=0.21, **given)


def test_trades_is_the_kl_term():
    torch.manual_seed(0)
    model, images = nn.Sequential(nn.Flatten(), nn.Linear(784, 10)), torch.rand(4, 28, 28)
    claim = only("trades", logic="dl2", samplers=Uniform(1, seed=0))
    step = claim.bind(classifier=model, images=images, epsilon=0.3, delta=0.0).evaluate()
    moved = model(step.samples["x"].reshape(images.shape)).log_softmax(1)
    expected = kl_div(moved, model(images).softmax(1), reduction="batchmean")
    torch.testing.assert_close(step.loss, expected)
    weight = model[1].weight
    torch.testing.assert_close(*(torch.autograd.grad(x, weight) for x in (step.loss, expected)))


def test_class_groups_allow_doubt_within_a_group_only():
    given = {"images": GREY, "epsilon": 0.1, "delta": 0.01}
    assert holds("class-groups", classifier=scores(c5=log(1e4), c7=log(1e4)), **given)
    assert not holds("class-groups", classifier=scores(c5=log(1e4), c8=log(1e4)), **given)


@pytest.mark.parametrize(("label", "expected"), [(0, False), (2, True), (1, True)])
def test_class_similarity_applies_the_rule_of_the_label(label, expected):
    given = {"classifier": scores(c9=1), "images": GREY, "labels": torch.tensor([label])}
    assert holds("class-similarity", epsilon=0.1, **given) == expected


def linear(*weights):
    layer = nn.Linear(len(weights), 1)
    layer.weight.data = torch.tensor([weights])
    return layer


def test_monotonicity_concerns_one_feature():
    given = {"score": linear(1.0, -1.0), "rows": torch.zeros(1, 2), "reach": 0.5}
    assert holds("monotonicity", feature=0, slack=0.01, **given)
    assert holds("monotonicity", feature=1, slack=0.51, **given)
    assert not holds("monotonicity", feature=1, slack=0.49, **given)


def test_fairness_frees_the_protected_feature():
    given = {"score": linear(1.0, 0.2), "rows": torch.tensor([[3.0, 0.0]]), "epsilon": 0.1}
    assert holds("fairness", protected=1, delta=0.31, **given)
    assert not holds("fairness", protected=1, delta=0.29, **given)
