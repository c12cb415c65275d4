"""The GPU against the CPU. Where there is a GPU, the trainers' own tests run on it too."""

import json
from copy import deepcopy

import pytest
import torch
from torch import nn

from dllogic import compile_spec, falsify, verify
from dllogic.cli.main import main
from dllogic.formats.onnx import save_onnx
from dllogic.samplers import PGD, AutoPGD, Bounds
from dllogic.vision import build_network
from tests.small import LOGICS, claim_of, digits, linear

pytestmark = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")


@pytest.fixture
def convolutions():
    """Their backend, whose precision is put back afterwards."""
    backend = torch.backends.cudnn.conv
    before = backend.fp32_precision
    yield backend
    backend.fp32_precision = before


def robustness(model, epsilon=0.1, **options):
    claim = compile_spec("dllogic:robustness", **options)["robust"]
    data = digits(8)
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


@pytest.mark.parametrize(
    ("logic", "sampler"),
    [
        *((logic, PGD(3)) for logic in LOGICS),
        *(("dl2", sampler) for sampler in (AutoPGD(6), Bounds(), Bounds("crown"))),
    ],
    ids=str,
)
def test_a_loss_is_that_of_the_cpu(logic, sampler):
    options = {"samplers": sampler, "starts": {"x": digits(8)["images"]}}
    cpu, gpu = (
        loss_and_gradients(model, robustness(model, logic=logic), **options)
        for model in on_both("cnn-tiny")
    )
    torch.testing.assert_close(gpu, cpu)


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
def test_tf32_fools_no_proof(tf32, convolutions):
    """TF32 rounds 1.0007 up to 1.00098, so the network can exceed its exact bound."""
    convolutions.fp32_precision = "tf32" if tf32 else "ieee"
    claim = claim_of("forall x . 0 <= x <= 1.0007 => f x ! 0 <= 1.0008").bind(f=Mean().cuda())
    assert (verify(claim, timeout=20).verdicts == ["proved"]) != tf32
    roomy = claim_of("forall x . 0 <= x <= 1.0007 => f x ! 0 <= 1.01").bind(f=Mean().cuda())
    assert verify(roomy).verdicts == ["proved"]


def test_a_witness_replays():
    model = linear([[1.0, 1.0]]).cuda()
    claim = claim_of("forall x . 0 <= x <= 1 and x ! 0 + 2 * x ! 1 <= 2 => f x ! 0 <= 1.4", 2)
    x = falsify(claim.bind(f=model)).witnesses[0]["x"]
    assert model(x.cuda()) > 1.4 and x[0] + 2 * x[1] <= 2


def test_the_command_line_runs_on_the_device_it_is_given(tmp_path, capsys, convolutions):
    save_onnx(on_both("cnn-tiny")[0].float(), (28, 28), tmp_path / "f.onnx")
    argv = ["verify", "dllogic:robustness", "-n", str(tmp_path / "f.onnx"), "-p", "epsilon:0.002"]
    argv += ["--data", "mnist-sample#rows=:40", "--json", "--out", str(tmp_path)]
    verdicts, allocations = [], []
    for device in "cpu", "cuda":
        main([*argv, "--device", device])
        verdicts.append(json.loads(capsys.readouterr().out)["properties"]["robust"]["verdicts"])
        allocations.append(torch.cuda.memory_stats().get("allocation.all.allocated", 0))
    assert verdicts[0] == verdicts[1] and allocations[0] < allocations[1]
    assert convolutions.fp32_precision == "ieee"
