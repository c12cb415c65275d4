import pytest
import torch
from torch import nn

from dllogic import train

SPEC = """
type Point = Tensor Real [2]

@network
f : Point -> Tensor Real [2]

@parameter
epsilon : Real

@parameter(infer=True)
n : Nat

@dataset
xs : Vector Point n

@dataset
ys : Vector (Index 2) n

@property
robust : Vector Bool n
robust = foreach k . forall x . -epsilon <= x - xs ! k <= epsilon =>
  (forall j . j != ys ! k => f x ! (ys ! k) > f x ! j)
"""


class Toy:
    """Two classes of points, a gap of 0.4 apart, and quick runs on them."""

    def __init__(self, folder):
        self.folder, self.spec, self.runs = folder, folder / "toy.spec", 0
        self.spec.write_text(SPEC)

    def data(self, rows=45):
        xs = torch.rand(rows, 2, generator=torch.Generator().manual_seed(1)) * 2 - 1
        xs[:, 0] += 0.2 * xs[:, 0].sign()
        return {"xs": xs, "ys": (xs[:, 0] > 0).long()}

    def network(self, *middle):
        torch.manual_seed(0)
        return nn.Sequential(nn.Linear(2, 8), nn.ReLU(), *middle, nn.Linear(8, 2))

    def train(self, spec=None, **options):
        self.runs += 1
        defaults = {
            "network": {"f": self.network()},
            "dataset": self.data(),
            "parameter": {"epsilon": 0.1},
            "epochs": 3,
            "batch_size": 8,
            "learning_rate": 0.05,
            "evaluation_rows": 0,
            "quiet": True,
            "out": self.folder / f"run-{self.runs}",
        }
        if spec is not None:
            self.spec.write_text(spec)
        return train(self.spec, **defaults | options)


@pytest.fixture
def toy(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return Toy(tmp_path)


@pytest.fixture
def no_outputs(monkeypatch):
    """Skip the page and the ONNX file, which take longer than a toy's training."""
    monkeypatch.setattr("dllogic.training.report.render_page", lambda *_, **__: "")
    monkeypatch.setattr("dllogic.training.sections.curves", lambda _: None)
    monkeypatch.setattr("dllogic.formats.onnx.save_onnx", lambda *_: None)
