"""Searches find the worst point, wherever they are called from, and leave no trace."""

import copy
from contextlib import nullcontext

import pytest
import torch
from torch import nn
from torch.overrides import TorchFunctionMode

from dllogic import InputError, SpecError, compile_spec
from dllogic.samplers import PGD, AutoPGD, Uniform
from tests.small import Counted, claim_of, digits, linear, mlp

BELOW = "forall x . 0 <= x <= 1 => f [x] ! 0 <= 0.9"


def robust(**options):
    return compile_spec("dllogic:robustness", **options)["robust"]


@pytest.mark.parametrize("mode", [nullcontext, torch.no_grad, torch.inference_mode])
@pytest.mark.parametrize("sampler", [PGD(), AutoPGD(20), PGD(restarts=3)])
def test_the_search_works_in_every_grad_mode(mode, sampler):
    claim, network = claim_of(BELOW, logic="dl2", samplers=sampler), linear([[1.0]])
    with mode():
        assert claim(f=network).item() == pytest.approx(0.1)
    claim(f=network).backward()
    assert network.weight.grad.item() == pytest.approx(1)


def test_data_made_in_inference_mode_can_be_searched_around():
    network = mlp(784, 8, 10)
    with torch.inference_mode():
        assert robust()(classifier=network, epsilon=0.1, **digits(2)).isfinite()


@pytest.mark.parametrize("sampler", [PGD, AutoPGD])
def test_the_scale_of_the_logits_does_not_matter(sampler):
    network, data = mlp(784, 16, 10), digits(16)
    found = [
        robust(samplers=sampler(10, seed=0)).bind(classifier=f, epsilon=0.1, **data).evaluate()
        for f in (network, lambda x: 1024 * network(x))
    ]
    torch.testing.assert_close(found[0].samples["x"], found[1].samples["x"])


def test_a_row_is_the_same_alone_and_in_a_batch():
    network, data = mlp(784, 16, 10).double(), digits(64)
    starts = data["images"] + 0.05

    def step(rows):
        claim = robust().bind(
            classifier=network, epsilon=0.1, **{k: v[rows] for k, v in data.items()}
        )
        return claim.evaluate(starts={"x": starts[rows]})

    whole, alone = step(slice(None)), step(slice(5, 6))
    torch.testing.assert_close(whole.losses[5:6], alone.losses)
    torch.testing.assert_close(whole.samples["x"][5:6], alone.samples["x"])


@pytest.mark.parametrize("wrapped", [False, True])
@pytest.mark.parametrize("fails", [False, True])
def test_a_search_leaves_no_trace(wrapped, fails):
    network = nn.Sequential(
        nn.Flatten(), nn.Linear(784, 10), nn.BatchNorm1d(10), nn.Dropout().eval()
    )
    expected, calls = copy.deepcopy(network), []

    def count(module, inputs):
        calls.append(inputs[0].detach())
        if fails and len(calls) == 3:
            raise KeyError

    network.register_forward_pre_hook(count)
    with pytest.raises(KeyError) if fails else nullcontext():
        robust()(
            classifier=(lambda x: network(x)) if wrapped else network, epsilon=0.1, **digits(4)
        )
        expected(calls[-1])  # the loss pass alone runs in the caller's mode
    torch.testing.assert_close(network.state_dict(), expected.state_dict())
    assert [m.training for m in network.modules()] == [m.training for m in expected.modules()]
    assert all(weight.grad is None for weight in network.parameters())


@pytest.mark.parametrize("guard", ["0 <= x <= 1", "0 <= x <= 1 and x ! 0 + x ! 1 <= 1.5"])
@pytest.mark.parametrize("sampler", [PGD(), AutoPGD(10)])
def test_a_nan_gradient_leaves_samples_inside(guard, sampler):
    claim = claim_of(f"forall x . {guard} => f x ! 0 >= 1", 2, samplers=sampler)
    step = claim.bind(f=lambda x: (x * x).sum(1, keepdim=True).sqrt() + 0 * x[:, :1].sqrt())
    found = step.evaluate(starts={"x": torch.tensor([[0.0, 0.5]])}).samples["x"]
    assert ((found >= 0) & (found <= 1)).all()


def test_a_norm_at_zero_gives_finite_weight_gradients():
    network = linear([[0.0]])
    claim_of("normL2 (f [1]) >= 1")(f=network).backward()
    assert network.weight.grad.isfinite().all()


def test_a_sampler_of_an_inner_variable_sees_its_region_the_outer_values_and_the_objective():
    seen = []

    def upper_end(search):
        seen.append((search.outer["x"], search.region.upper, search.objective(search.region.upper)))
        return search.region.upper

    formula = "forall x . 0 <= x <= 1 => (exists y . x <= y <= x + 2 and f [y] ! 0 >= 5)"
    claim = claim_of(formula, logic="dl2", samplers={"y": upper_end})
    assert claim(f=linear([[1.0]])).item() == pytest.approx(3)
    for x, upper, score in seen:
        torch.testing.assert_close(upper[:, 0], x + 2)
        torch.testing.assert_close(score, x + 2 - 5)
    assert len(seen) > 10


def test_an_outer_search_follows_the_inner_one():
    formula = "forall x . 0 <= x <= 1 => (exists y . 0 <= y <= 1 and f [x, y] ! 0 >= 5)"
    assert claim_of(formula, 2, logic="dl2")(f=linear([[1.0, 2.0]])).item() == pytest.approx(3)


def test_an_outer_search_follows_an_inner_region_that_moves_with_it():
    formula = "forall x . 0 <= x <= 1 => (exists y . x <= y <= x + 2 and f [y] ! 0 >= 5)"
    assert claim_of(formula, logic="dl2")(f=linear([[1.0]])).item() == pytest.approx(3)


def test_the_best_point_is_kept_and_not_the_last():
    claim = claim_of("forall x . 0 <= x <= 1 => f [x] ! 0 <= 0", samplers=PGD(1))
    step = claim.bind(f=lambda x: 1 - (x - 0.5).abs()).evaluate(starts=torch.tensor([0.45]))
    assert step.samples["x"].item() == pytest.approx(0.45)


def test_a_seeded_sampler_repeats_itself_and_leaves_the_global_state_alone():
    network, data = mlp(784, 8, 10), digits(2)
    state = torch.get_rng_state()

    def two_draws():
        claim = robust(samplers=Uniform(seed=3)).bind(classifier=network, epsilon=0.1, **data)
        return torch.stack([claim.evaluate().samples["x"] for _ in range(2)])

    first = two_draws()
    assert torch.equal(first, two_draws())
    assert not torch.equal(*first)
    assert torch.equal(state, torch.get_rng_state())


def test_warm_starts_follow_row_ids_and_survive_in_the_state_dict():
    network, data = mlp(784, 8, 10), digits(4)
    first, second = PGD(2, warm_start=True, keep="last"), PGD(0, warm_start=True)
    claim = robust().bind(classifier=network, epsilon=0.1, **data)
    ended = claim.evaluate(row_ids=[7, 900, 2, 3], samplers=first).samples["x"]
    second.load_state_dict(first.state_dict())
    flipped = claim.bind(**{name: tensor.flip(0) for name, tensor in data.items()})
    resumed = flipped.evaluate(row_ids=[3, 2, 900, 7], samplers=second).samples["x"]
    torch.testing.assert_close(resumed.flip(0), ended, atol=0.2 / 254, rtol=0)


def test_warm_starts_keep_to_their_memory():
    sampler = PGD(1, warm_start=True, warm_bytes=10_000)
    claim = robust(samplers=sampler).bind(classifier=mlp(784, 8, 10), epsilon=0.1, **digits(4))
    for first in range(0, 4000, 400):
        claim.evaluate(row_ids=range(first, first + 4))
    assert sum(tensor.nbytes for tensor in sampler.state_dict().values()) <= 10_000


def test_calls_do_not_depend_on_batch_size_image_size_or_classes():
    claim = compile_spec("dllogic:any-robustness", samplers=PGD(5, restarts=2))
    counts = set()
    for rows, side, classes in [(1, 4, 2), (64, 4, 2), (3, 28, 2), (3, 4, 100)]:
        network = Counted(mlp(side * side, 4, classes))
        data = {"images": torch.rand(rows, 1, side, side), "labels": [1] * rows}
        claim["robust"](classifier=network, epsilon=0.1, classes=classes, **data)
        counts.add(len(network.batches))
    assert counts == {5 + 2}


def test_the_clean_image_is_run_once():
    network, data = Counted(mlp(784, 8, 10)), digits(4)
    (claim,) = compile_spec("dllogic:standard-robustness", samplers=PGD(5)).values()
    claim(classifier=network, epsilon=0.1, delta=0.1, images=data["images"])
    assert network.batches == [4] * (1 + 5 + 2)


def test_all_pairs_of_rows_take_one_call():
    declarations = "@dataset\nxs : Tensor Real [5, 1]"
    network = Counted(linear([[1.0]]))
    claim = claim_of(
        "forall i j . f (xs ! i) ! 0 <= f (xs ! j) ! 0 + 3", 1, 1, declarations, logic="dl2"
    )
    assert claim(f=network, xs=torch.arange(5.0)).item() == pytest.approx(1)
    assert network.batches == [5]


def test_mistaken_options_are_refused():
    with pytest.raises(InputError, match="restarts"):
        PGD(restarts=0)
    with pytest.raises(SpecError, match="`z`, which is no variable"):
        claim_of(BELOW, samplers={"z": PGD()})(f=linear([[1.0]]))
    with pytest.raises(SpecError, match="must return a tensor"):
        claim_of(BELOW, samplers=lambda search: None)(f=linear([[1.0]]))


@pytest.mark.parametrize("spec", ["robustness", "l2-robustness"])
@pytest.mark.parametrize("sampler", [PGD, AutoPGD])
def test_no_step_of_a_search_waits_for_the_device(spec, sampler):
    waits = {"item", "tolist", "nonzero", "unique", "equal", "__bool__", "__int__", "__float__"}
    seen = []

    class Watching(TorchFunctionMode):
        def __torch_function__(self, function, types, args=(), kwargs=None):
            seen.append(function.__name__)
            return function(*args, **(kwargs or {}))

    claim = compile_spec(f"dllogic:{spec}")["robust"]
    claim = claim.bind(classifier=mlp(784, 8, 10), epsilon=0.1, **digits(4))
    claim()
    counts = []
    for steps in (2, 20):
        seen.clear()
        with Watching():
            claim.evaluate(samplers=sampler(steps))
        counts.append(sum(name in waits for name in seen))
    assert counts[0] == counts[1] > 0
