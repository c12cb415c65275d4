"""The GPU against the CPU. Where there is a GPU, the trainers' own tests run on it too."""

import json
from copy import deepcopy

import pytest
import torch
from torch import nn

from dllogic import compile_spec, falsify, verify
from dllogic.cli.main import main
from dllogic.errors import InputError
from dllogic.formats.onnx import save_onnx
from dllogic.samplers import PGD, AutoPGD, Bounds, Uniform
from dllogic.vision import build_network
from tests.small import LOGICS, claim_of, digits, linear, mlp

pytestmark = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")


def robustness(model, spec="robustness", epsilon=0.1, rows=8, **options):
    claim = compile_spec(f"dllogic:{spec}", **options)["robust"]
    data = digits(rows)
    data["labels"] = deepcopy(model).cpu()(data["images"].to(next(model.parameters()).dtype))
    data["labels"] = data["labels"].argmax(1)
    return claim.bind(classifier=model, epsilon=epsilon, **data)


def on_both(name):
    torch.manual_seed(0)
    model = build_network(name).double()
    return model, deepcopy(model).cuda()


def loss_and_gradients(model, claim, **options):
    loss = claim.evaluate(**options).loss
    return [x.cpu() for x in (loss, *torch.autograd.grad(loss, list(model.parameters())))]


@pytest.mark.parametrize("logic", LOGICS)
@pytest.mark.parametrize("sampler", [PGD(3), AutoPGD(6), Bounds(), Bounds("crown")], ids=repr)
def test_a_loss_is_that_of_the_cpu(logic, sampler):
    options = {"samplers": sampler, "starts": {"x": digits(8)["images"]}}
    cpu, gpu = (
        loss_and_gradients(model, robustness(model, logic=logic), **options)
        for model in on_both("cnn-tiny")
    )
    torch.testing.assert_close(gpu, cpu)


@pytest.mark.parametrize("spec", ["robustness", "l2-robustness"])
@pytest.mark.parametrize("options", [{}, {"keep": "last"}, {"restarts": 3}], ids=str)
def test_a_graph_finds_the_points_of_a_direct_search(spec, options):
    _, model = on_both("cnn-small")
    for epsilon in 0.05, 0.2, 0.1:  # and the weights change between the searches
        claim = robustness(model, spec, epsilon)
        direct, replayed = (
            claim.evaluate(samplers=PGD(seed=1, cuda_graph=graph, **options))
            for graph in (False, True)
        )
        torch.testing.assert_close(replayed.samples, direct.samples)
        replayed.loss.backward()
        torch.optim.SGD(model.parameters(), 0.01).step()


def test_graphs_share_their_memory():
    claim = robustness(mlp(784, 64, 10).cuda(), samplers=PGD(cuda_graph=True), rows=512)
    reserved = []
    for _ in range(30):
        claim().backward()
        reserved.append(torch.cuda.memory_reserved())
    assert reserved[-1] == reserved[5]


def test_a_network_that_waits_for_the_gpu_cannot_be_a_graph():
    model = mlp(784, 8, 10).cuda()
    claim = robustness(model).bind(classifier=lambda x: model(x) * float(x.detach().max()))
    claim = claim.bind(images=digits(8)["images"].cuda())
    with pytest.raises(InputError, match="leave out `cuda_graph`"):
        claim.evaluate(samplers=PGD(cuda_graph=True))
    assert claim.evaluate(samplers=Uniform()).loss.isfinite()
    assert robustness(model).evaluate(samplers=PGD(cuda_graph=True)).loss.isfinite()


@pytest.mark.parametrize("name", ["mlp32", "cnn-tiny"])
def test_verdicts_are_those_of_the_cpu(name):
    seen = set()
    for epsilon in 0.002, 0.1:
        cpu, gpu = (verify(robustness(m, epsilon=epsilon)).verdicts for m in on_both(name))
        assert gpu == cpu
        seen.update(gpu)
    assert "proved" in seen and "unknown" not in seen


class Mean(nn.Module):
    """The mean of its input, by a convolution that is wide enough for tensor cores."""

    def __init__(self):
        super().__init__()
        self.convolution = nn.Conv2d(64, 64, 3, padding=1, bias=False)
        nn.init.constant_(self.convolution.weight, 1 / 64)

    def forward(self, x):
        return self.convolution(x[:, :, None, None].expand(-1, 64, 16, 16))[:, :1, 8, 8] / 9


@pytest.mark.parametrize("tf32", [True, False])
def test_tf32_fools_no_proof(tf32, monkeypatch):
    """TF32 rounds 1.0007 up to 1.00098, so the network can exceed its exact bound."""
    monkeypatch.setattr(torch.backends.cudnn.conv, "fp32_precision", "tf32" if tf32 else "ieee")
    claim = claim_of("forall x . 0 <= x <= 1.0007 => f x ! 0 <= 1.0008").bind(f=Mean().cuda())
    assert (verify(claim, timeout=2).verdicts == ["proved"]) != tf32
    roomy = claim_of("forall x . 0 <= x <= 1.0007 => f x ! 0 <= 1.01").bind(f=Mean().cuda())
    assert verify(roomy).verdicts == ["proved"]


def test_a_witness_replays():
    model = linear([[1.0, 1.0]]).cuda()
    claim = claim_of("forall x . 0 <= x <= 1 and x ! 0 + 2 * x ! 1 <= 2 => f x ! 0 <= 1.4", 2)
    x = falsify(claim.bind(f=model)).witnesses[0]["x"]
    assert model(x.cuda()) > 1.4 and x[0] + 2 * x[1] <= 2


def test_the_command_line_runs_on_the_device_it_is_given(tmp_path, capsys, monkeypatch):
    monkeypatch.setattr(torch.backends.cudnn.conv, "fp32_precision", "tf32")  # to be restored
    save_onnx(on_both("cnn-tiny")[0].float(), (28, 28), tmp_path / "f.onnx")
    argv = ["verify", "dllogic:robustness", "-n", str(tmp_path / "f.onnx"), "-p", "epsilon:0.002"]
    argv += ["--data", "mnist-sample#rows=:40", "--json", "--out", str(tmp_path)]
    verdicts, allocations = [], []
    for device in "cpu", "cuda":
        main([*argv, "--device", device])
        verdicts.append(json.loads(capsys.readouterr().out)["properties"]["robust"]["verdicts"])
        allocations.append(torch.cuda.memory_stats()["allocation.all.allocated"])
    assert verdicts[0] == verdicts[1] and allocations[0] < allocations[1]
