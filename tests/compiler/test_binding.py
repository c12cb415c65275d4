"""Resources bind as users hold them, and a misfit says what and where."""

import copy
import pickle

import numpy as np
import pytest
import torch
from torch import nn

from dllogic import InputError, SpecError, compile_spec, verify
from dllogic.samplers import PGD
from tests.small import Counted, claim_of, digits, linear, mlp


@pytest.fixture
def robust():
    return compile_spec("dllogic:robustness")["robust"]


def cnn():
    torch.manual_seed(0)
    return nn.Sequential(nn.Conv2d(1, 2, 4, 4), nn.ReLU(), nn.Flatten(), nn.Linear(98, 10))


@pytest.mark.parametrize("shape", [(-1, 1, 28, 28), (-1, 28, 28)])
@pytest.mark.parametrize("rows", [1, 3])
def test_a_cnn_works_at_the_first_try(robust, shape, rows):
    network, data = cnn(), digits(rows)
    robust(
        classifier=network, epsilon=0.1, images=data["images"].view(shape), labels=data["labels"]
    ).backward()
    assert network[0].weight.grad.any()


def test_numpy_lists_and_columns_bind(robust):
    network, data = mlp(784, 4, 10), digits(3)
    plain = robust.bind(classifier=network, epsilon=0, **data).evaluate().loss
    images, labels = (
        data["images"].double().numpy().astype(">f8"),
        data["labels"][:, None].float().tolist(),
    )
    torch.testing.assert_close(
        robust(classifier=network, epsilon=np.float32(0), images=images, labels=labels, n=3), plain
    )


def test_a_network_may_leave_out_an_output_axis_of_size_one():
    assert claim_of("f [2] ! 0 <= 0", logic="dl2")(f=lambda x: x[:, 0]).item() == 2


def test_a_property_needs_only_its_own_resources_and_accepts_the_others():
    claim = claim_of("f [1] ! 0 <= 0", 1, 1, "@parameter\nunused : Real", logic="dl2")
    assert claim(f=linear([[1.0]])) == claim(f=linear([[1.0]]), unused=3) == 1


def test_a_learnt_parameter_gets_its_gradient():
    limit = torch.tensor(0.0, requires_grad=True)
    claim_of("f [1] ! 0 <= c", 1, 1, "@parameter\nc : Real", logic="dl2")(
        f=linear([[1.0]]), c=limit
    ).backward()
    assert limit.grad == -1


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"classifier": mlp(784, 4, 9)}, r"\[9\].*\[10\]"),
        ({"classifier": mlp(100, 4, 10)}, r"fails on a batch of shape \[\d+, 28, 28\]"),
        ({"classifier": 3}, "must be callable"),
        ({"classifier": lambda x: {"logits": x}}, "returns a dict"),
        ({"labels": [0, 10, 1]}, r"holds 10 in row 1.*Index 10"),
        ({"labels": [0, 1, -1]}, "holds -1 in row 2"),
        ({"labels": [0, 0.5, 1]}, "holds 0.5 in row 1"),
        ({"labels": [0, 1]}, r"\[2\].*n = 3"),
        ({"images": torch.zeros(3, 32, 32)}, r"\[3, 32, 32\].*\[n, 28, 28\]"),
        ({"images": "images.npy"}, "must hold numbers"),
        ({"epsilon": [0.1, 0.2]}, r"has the shape \[2\]"),
        ({"n": 4}, "n = 4"),
        ({"epsilno": 0.1}, "did you mean `epsilon`"),
    ],
)
@pytest.mark.parametrize("how", ["bind", "__call__"])
def test_a_misfit_is_a_located_error(robust, change, message, how):
    resources = digits(3) | {"classifier": mlp(784, 4, 10), "epsilon": 0.1} | change
    with pytest.raises(SpecError, match=message) as caught:
        getattr(robust, how)(**resources)
    assert caught.value.line > 1


def test_a_missing_resource_is_named(robust):
    with pytest.raises(SpecError, match="nothing is bound to `epsilon`"):
        verify(robust.bind(classifier=mlp(784, 4, 10), **digits(1)))


def test_an_empty_batch_is_an_error(robust):
    with pytest.raises(SpecError, match="no rows"):
        robust(classifier=mlp(784, 4, 10), epsilon=0.1, **digits(0))


def test_binding_tries_a_network_once(robust):
    network = Counted(mlp(784, 4, 10))
    for rows in (3, 5):
        robust.bind(classifier=network, epsilon=0.1, **digits(rows))
    assert len(network.batches) == 1


def test_a_spec_is_a_mapping_that_may_be_empty():
    assert dict(compile_spec(source="two = 2")) == {}
    with pytest.raises(KeyError, match="did you mean `robust`"):
        compile_spec("dllogic:robustness")["robst"]
    with pytest.raises(InputError, match="either a path or"):
        compile_spec()


@pytest.mark.parametrize(
    ("formula", "batched"),
    [
        ("(foreach k . f (xs ! k) ! 0 >= 0 : Vector Bool n)", ("xs",)),
        ("forall k . f (xs ! k) ! 0 >= 0", ("xs",)),
        ("(foreach k . f (xs ! k) ! 0 >= reduceMax xs : Vector Bool n)", ()),
        ("(foreach k . forall j . f (xs ! k) ! 0 >= f (xs ! j) ! 0 : Vector Bool n)", ()),
        ("exists k . f (xs ! k) ! 0 >= 0", ()),
    ],
)
def test_only_data_read_row_by_row_may_be_batched(formula, batched):
    declarations = "@parameter(infer=True)\nn : Nat\n@dataset\nxs : Tensor Real [n, 1]"
    assert claim_of(formula, 1, 1, declarations).batched == batched


@pytest.mark.parametrize("copied", [copy.deepcopy, lambda x: pickle.loads(pickle.dumps(x))])
def test_a_module_that_holds_a_property_can_be_copied(copied):
    owner = nn.Module()
    owner.network = linear([[1.0]])
    formula = "forall x . 0 <= x <= 1 => f [x] ! 0 <= 0"
    owner.claim = claim_of(formula, logic="dl2", samplers=PGD(seed=0)).bind(f=owner.network)
    assert owner.claim() == 1
    twin = copied(owner)
    twin.network.weight.data *= 3
    assert (owner.claim(), twin.claim()) == (1, 3)
