import os
import subprocess
from pathlib import Path

import onnx
import onnxruntime
import pytest
import torch
from torch import nn

from dllogic.formats.onnx import load_onnx, save_onnx

MARABOU_READS = {"BatchNormalization", "Conv", "Flatten", "Gemm", "MaxPool", "Relu", "Reshape"}


class Normalise(nn.Module):
    def __init__(self, *shape):
        super().__init__()
        self.register_buffer("mean", torch.rand(shape))
        self.register_buffer("deviation", torch.rand(shape) + 0.5)

    def forward(self, x):
        return (x - self.mean) / self.deviation


class Residual(nn.Module):
    def __init__(self):
        super().__init__()
        self.convolution, self.norm = nn.Conv2d(2, 2, 3, padding="same"), nn.BatchNorm2d(2)
        self.norm.running_mean.fill_(0.3)

    def forward(self, x):
        y = self.norm(self.convolution(x))
        y += x
        y = nn.functional.avg_pool2d(nn.functional.pad(y.relu_(), (1, 0, 0, 2)), 2)
        return torch.cat([1 - y, y * y], 1).permute(0, 2, 3, 1).reshape(x.size(0), -1).softmax(-1)


class WritesThroughAView(nn.Module):
    def forward(self, x):
        y = x * 2
        y[:, 0] = 1
        return y


def normalised_mlp():
    return nn.Sequential(Normalise(2, 3), nn.Flatten(), nn.Linear(6, 5), nn.ReLU(), nn.Linear(5, 2))


def normalised_cnn():
    features = Normalise(2, 1, 1), nn.Conv2d(2, 3, 3, 1, 1), nn.ReLU(inplace=True), nn.MaxPool2d(2)
    return nn.Sequential(*features, nn.Dropout(), nn.Flatten(), nn.Linear(12, 2, bias=False))


@pytest.mark.parametrize(
    ("build", "shape", "producer"),
    [
        (normalised_mlp, (2, 3), "dllogic"),
        (normalised_cnn, (2, 4, 4), "dllogic"),
        (Residual, (2, 4, 4), "dllogic"),
        (nn.Identity, (3,), "dllogic"),
        (lambda: nn.Sequential(nn.Linear(3, 3), nn.LeakyReLU(0.2), nn.Tanh()), (2, 3), "dllogic"),
        (lambda: nn.Sequential(nn.Linear(3, 4), nn.LayerNorm(4), nn.GELU()), (3,), "pytorch"),
        (lambda: nn.Sequential(nn.Conv2d(2, 2, 1), nn.AdaptiveAvgPool2d(1)), (2, 4, 4), "pytorch"),
    ],
)
def test_a_saved_network_matches_torch_at_any_batch_size(tmp_path, build, shape, producer):
    torch.manual_seed(0)
    module, path = build().train(), tmp_path / "model.onnx"
    save_onnx(module, shape, path)
    assert all(part.training for part in module.modules())
    assert list(tmp_path.iterdir()) == [path]
    onnx.checker.check_model(path, full_check=True)
    assert onnx.load(path).producer_name == producer
    for batch in (1, 7):
        x = torch.randn(batch, *shape)
        expected = module.eval()(x).detach()
        (by_runtime,) = onnxruntime.InferenceSession(path).run(None, {"input": x.numpy()})
        torch.testing.assert_close(torch.from_numpy(by_runtime), expected, rtol=0, atol=1e-5)
        torch.testing.assert_close(load_onnx(path)(x).detach(), expected, rtol=0, atol=1e-5)


def test_a_write_through_a_view_is_not_lost(tmp_path):
    save_onnx(WritesThroughAView(), (3,), tmp_path / "model.onnx")
    x = torch.full((5, 3), 3.0).numpy()
    (y,) = onnxruntime.InferenceSession(tmp_path / "model.onnx").run(None, {"input": x})
    assert y.tolist() == [[1, 6, 6]] * 5


@pytest.mark.parametrize(
    ("build", "shape"), [(normalised_mlp, (2, 3)), (normalised_cnn, (2, 4, 4))]
)
def test_normalisation_uses_operators_that_marabou_reads(tmp_path, build, shape):
    save_onnx(build(), shape, tmp_path / "model.onnx")
    assert {node.op_type for node in onnx.load(tmp_path / "model.onnx").graph.node} <= MARABOU_READS


def test_normalisation_is_still_fixed_after_a_round_trip(tmp_path):
    module = normalised_mlp()
    save_onnx(module, (2, 3), tmp_path / "model.onnx")
    sizes = [weight.shape for weight in load_onnx(tmp_path / "model.onnx").parameters()]
    assert sizes == [weight.shape for weight in module.parameters()]


@pytest.mark.skipif("DLLOGIC_PEERS" not in os.environ, reason="DLLOGIC_PEERS is not set")
@pytest.mark.parametrize(
    ("build", "shape"), [(normalised_mlp, (2, 3)), (normalised_cnn, (2, 4, 4))]
)
def test_marabou_computes_what_torch_does(tmp_path, build, shape):
    torch.manual_seed(0)
    module, x = build().eval(), torch.rand(1, *shape)
    save_onnx(module, shape, tmp_path / "model.onnx")
    point, y = x.flatten().tolist(), module(x)[0, 0].item()
    lines = [f"(declare-const X_{i} Real)" for i in range(len(point))]
    lines += [f"(declare-const Y_{i} Real)" for i in range(2)]
    lines += [f"(assert ({r} X_{i} {v:.12f}))" for i, v in enumerate(point) for r in ("<=", ">=")]
    marabou = Path(os.environ["DLLOGIC_PEERS"]) / "bin" / "Marabou"
    for offset, answer in ((-1e-4, "sat"), (1e-4, "unsat")):
        query = "\n".join([*lines, f"(assert (>= Y_0 {y + offset:.9f}))\n"])
        (tmp_path / "query.vnnlib").write_text(query)
        command = [marabou, "model.onnx", "query.vnnlib"]
        run = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, check=True)
        assert answer in run.stdout.splitlines()
