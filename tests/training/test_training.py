"""Any spec, any data."""

import json
from itertools import pairwise

import numpy as np
import onnxruntime
import pytest
import torch
from torch import nn
from torch.utils.data import DataLoader, IterableDataset, TensorDataset

from dllogic import compile_spec, train, verify
from dllogic.cli.main import main
from dllogic.errors import InputError
from dllogic.training import balance, guard
from dllogic.training.evaluation import clashing_rows
from dllogic.training.optimiser import _orthogonalised
from dllogic.training.report import table_of

quick = pytest.mark.usefixtures("no_outputs")

HEADER = """
@network
f : Tensor Real [2] -> Tensor Real [2]
@parameter(infer=True)
n : Nat
@dataset
xs : Vector (Tensor Real [2]) n
"""


def test_a_run_from_files_writes_its_files_and_repeats_from_its_config(toy, capsys):
    xs, ys = toy.data(200).values()
    np.savetxt("t.csv", torch.cat([xs, ys[:, None]], 1), delimiter=",", header="a,b,y", comments="")
    toy.spec.write_text("-- <script>alert(1)</script>\n" + toy.spec.read_text())
    flags = "train toy.spec -n f:mlp32 -d xs:t.csv#a,b -d ys:t.csv#y -p epsilon:1/10 --epochs 15"
    assert main([*flags.split(), "--learning-rate", "0.03", "--tracker", "tensorboard"]) == 0
    folder = toy.folder / "runs/toy-1"
    after = json.loads((folder / "metrics.json").read_text())["after"]
    assert after == {"clean": 1, "robust/attacked": 1, "robust/proved": 1}
    assert "On 20 test rows" in capsys.readouterr().out
    scores = (session := onnxruntime.InferenceSession(folder / "model.onnx")).run(
        None, {session.get_inputs()[0].name: xs.numpy()}
    )
    assert scores[0].argmax(1).tolist() == ys.tolist()
    page = (folder / "report.html").read_text()
    assert "&lt;script&gt;" in page and "<script" not in page and "robust against epsilon" in page
    assert list(folder.glob("trackers/events.*"))
    assert main(["train", "--config", str(folder / "config.toml"), "--no-sweep"]) == 0
    first, second = (toy.folder / f"runs/toy-{i}/model.safetensors" for i in (1, 2))
    assert first.read_bytes() == second.read_bytes()


@quick
@pytest.mark.parametrize(
    "options",
    [
        {"sampler": "uniform", "restarts": 4},
        {"sampler": "bounds", "bound_method": "interval", "schedule": {"mix": [[0, 0], [1, 1]]}},
        {"logic": "dl2(margin=1)", "warm_start": False, "balance": "gradnorm"},
        {"precision": "bfloat16", "optimiser": "muon", "clip": 1, "average": 0.5},
    ],
    ids=str,
)
def test_each_method_learns(toy, options):
    result = toy.train(evaluation_rows=45, epochs=6, sweep=False, **options)
    assert result.before["robust/proved"] < 0.7 < 0.9 < result.after["robust/proved"]


class Endless(IterableDataset):
    def __init__(self, columns):
        self.columns = columns

    def __iter__(self):
        while True:
            yield from ({"xs": x, "ys": y} for x, y in zip(*self.columns.values(), strict=True))


@quick
def test_datasets_and_loaders_train_like_tensors(toy):
    dataset, expected = TensorDataset(*toy.data().values()), toy.train().module.state_dict()
    for data in dataset, DataLoader(dataset, 8, shuffle=True):
        torch.testing.assert_close(toy.train(dataset={}, data=data).module.state_dict(), expected)
    with pytest.raises(InputError, match="steps_per_epoch"):
        toy.train(dataset={}, data=Endless(toy.data()))
    result = toy.train(dataset={}, data=Endless(toy.data()), steps_per_epoch=9, test=dataset)
    assert result.history[-1]["robust/satisfied"] > 0.9


@quick
def test_a_data_set_read_whole_stays_whole_unless_per_batch(toy):
    spec = HEADER + (
        "@property\nrow : Vector Bool n\nrow = foreach k . f (xs ! k) ! 0 > 0\n"
        "@property\nlevel : Bool\nlevel = reduceAdd (foreach k . f (xs ! k) ! 1) > 0\n"
    )
    sizes, model = set(), toy.network()
    model.register_forward_pre_hook(lambda m, x: sizes.add(len(x[0])) if m.training else None)
    given = {"network": {"f": model}, "dataset": {"xs": toy.data()["xs"]}, "parameter": {}}
    toy.train(spec, **given)
    assert sizes == {8, 5, 45}
    sizes.clear()
    toy.train(spec, per_batch="level", **given)
    assert sizes == {8, 5}
    with pytest.raises(InputError, match="`level` reads `xs` whole"):
        toy.train(spec, **given | {"dataset": {}, "data": TensorDataset(toy.data()["xs"])})


def test_several_networks_train_with_no_data(toy):
    spec = "".join(f"@network\n{name} : Tensor Real [1] -> Tensor Real [1]\n" for name in "fg")
    spec += "@property\nhigh : Bool\nhigh = f [0] ! 0 > 2 and g [0] ! 0 > f [0] ! 0\n"
    given = {"network": {"f": "mlp32", "g": nn.Linear(1, 1)}, "dataset": {}, "parameter": {}}
    result = toy.train(spec, **given, epochs=1, evaluation_rows=1, learning_rate=0.2)
    assert (result.before["high/proved"], result.after["high/proved"]) == (0, 1)
    names = sorted(path.name for path in result.folder.glob("model*"))
    assert names == [f"model-{n}.{kind}" for n in "fg" for kind in ("onnx", "safetensors")]


@quick
def test_a_frozen_network_is_only_read(toy):
    spec = HEADER + "@network\nforward : Tensor Real [2] -> Tensor Real [2]\n"
    spec += "@property\nnear : Vector Bool n\n"
    spec += "near = foreach k . -0.2 <= f (xs ! k) - forward (xs ! k) <= 0.2\n"
    teacher = nn.Linear(2, 2)
    weights = teacher.weight.clone()
    given = {"network": {"f": toy.network(), "forward": teacher}, "parameter": {}, "epochs": 8}
    given |= {"dataset": {"xs": toy.data()["xs"]}, "logic": "dl2(margin=0.15)"}
    result = toy.train(spec, frozen="forward", **given)
    assert result.history[-1]["near/satisfied"] == 1 and torch.equal(teacher.weight, weights)
    assert toy.train(spec, **given).module[1] is teacher


@quick
def test_regression_and_a_task_of_ones_own_agree(toy):
    spec = HEADER + "@property\nlow : Vector Bool n\nlow = foreach k . f (xs ! k) <= 5\n"
    xs = toy.data()["xs"]
    given = {"dataset": {"xs": xs, "wanted": -xs}, "parameter": {}, "logic": "dl2", "epochs": 8}
    built_in = toy.train(spec, targets="wanted", **given)
    assert built_in.after["rms error"] < 0.2 < built_in.before["rms error"]
    model = toy.network()
    task = lambda batch: (model(batch["xs"]) - batch["wanted"]).square().mean()  # noqa: E731
    toy.train(spec, task=task, network={"f": model}, **given)
    torch.testing.assert_close(model.state_dict(), built_in.module.state_dict())


def test_a_cnn_that_wants_a_channel_axis_trains_on_the_sample(toy):
    model = nn.Sequential(nn.Conv2d(1, 2, 7, 7), nn.ReLU(), nn.Flatten(), nn.Linear(32, 10))
    options = {"epochs": 1, "batch_size": 500, "evaluation_rows": 8, "prove_seconds": 0}
    result = train(network={"classifier": model}, quiet=True, sweep=False, **options)
    session = onnxruntime.InferenceSession(result.folder / "model.onnx")
    assert session.get_inputs()[0].shape[1:] == [28, 28]
    assert "Witnesses against robust" in (result.folder / "report.html").read_text()


@quick
def test_vehicles_mnist_spec_trains_unchanged(toy, public_data):
    spec = public_data / "vehicle-specs/accept/vscode-mnist-robustness.vcl"
    result = train(spec, model="mlp32", epochs=1, evaluation_rows=0, quiet=True)
    assert result.after["clean"] > 0.7


@quick
def test_repair_learns_from_witnesses_that_no_search_finds(toy):
    """The network is 0 but for one narrow spike, so a search has no gradient to follow."""
    spike = nn.Sequential(nn.Linear(1, 2), nn.ReLU(), nn.Linear(2, 1), nn.ReLU(), nn.Linear(1, 1))
    values = ([[1e3], [-1e3]], [-300, 300], [[-9, -9]], [2], [[1]], [0])
    for parameter, value in zip(spike.parameters(), values, strict=True):
        parameter.data = torch.tensor(value).float()
    spike.requires_grad_(False)[2].requires_grad_(True)
    spec = "@network\nf : Tensor Real [1] -> Tensor Real [1]\n"
    spec += "@property\nlow : Bool\nlow = forall x . 0 <= x <= 1 => f x ! 0 <= 1\n"
    given = {"network": {"f": spike}, "dataset": {}, "parameter": {}, "input_box": [[0], [1]]}
    given |= {"logic": "dl2(margin=0.2)", "search_steps": 1, "steps_per_epoch": 20, "epochs": 9}
    result = toy.train(spec, repair=True, **given)
    shares = [record["proved share"] for record in result.history if "proved share" in record]
    assert shares[0] == 0 and shares[-1] == 1 and len(shares) < 9
    assert list(verify(compile_spec(source=spec)["low"].bind(f=spike)).verdicts) == ["proved"]
    assert result.after["rms error"] < 0.1


@quick
def test_the_guard_turns_back_until_the_search_is_long(toy, monkeypatch):
    data = {"dataset": toy.data(2000), "batch_size": 250}
    assert toy.train(**data).history[-1]["robust/held out"] > 0.9
    lengths = []

    def broken_under_short_searches(job, resources):
        lengths.append(job.terms[0].samplers[0].steps)
        return {"robust": float(lengths[-1] >= 4)}

    monkeypatch.setattr(guard, "held_out_rates", broken_under_short_searches)
    result = toy.train(**data)
    assert lengths == [1, 1, 2, 4, 4]
    assert all(a["step"] < b["step"] for a, b in pairwise(result.history))
    assert json.loads((result.folder / "metrics.json").read_text())["collapses"] == ["robust"] * 2


def test_balancing_rules():
    factors = {"steep": 1.0, "met": 1.0}
    for _ in range(40):
        factors = balance.gradnorm(factors, {balance.TASK: 2.0, "steep": 50.0, "met": 0.0})
    assert factors == pytest.approx({"steep": 0.04, "met": 1}, rel=1e-3)
    factors = balance.lagrangian({"broken": 1.0, "met": 1.0}, {"broken": 0.5, "met": 0.0})
    assert factors["met"] < 1 < factors["broken"]


@pytest.mark.parametrize(
    ("shape", "rank"), [((8, 50), 8), ((50, 8), 8), ((30, 40), 2), ((3, 3), 0)]
)
def test_muon_evens_out_singular_values(shape, rank):
    torch.manual_seed(0)
    values = torch.linalg.svdvals(
        _orthogonalised(torch.randn(shape[0], rank) @ torch.randn(rank, shape[1]))
    )
    assert ((values[:rank] > 0.6) & (values[:rank] < 1.3)).all() and (values[rank:] < 0.01).all()


def test_overlapping_regions_with_other_labels_are_counted():
    centres = torch.tensor([[0.0, 0], [0.1, 0.1], [0.1, 5], [5, 5], [5, 5.1]])
    assert clashing_rows(centres - 0.1, centres + 0.1, torch.tensor([0, 1, 2, 3, 3])) == 2


def test_no_rate_is_rounded_up_to_all():
    assert table_of({"after": {"proved": 0.9999}})[1] == ["proved", "99.9 %"]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"property": "robst"}, "did you mean `robust`"),
        ({"parameter": {}}, "`epsilon` is not bound"),
        ({"network": {}}, "`f` is not bound"),
        ({"network": {"f": "cnn-small"}}, "takes images"),
        ({"network": {"f": nn.ReLU()}}, "nothing to train"),
        ({"dataset": {"xs": torch.zeros(3, 2), "ys": torch.zeros(4)}}, "`xs` has 3, `ys` has 4"),
        ({"dataset": {"xs": torch.zeros(3, 2), "ys": torch.full((3,), 2)}}, "`ys`"),
        ({"test": {"xs": torch.zeros(3, 2)}}, "no rows for `ys`"),
        ({"schedule": {"epsilom": [[0, 1]]}}, "did you mean `epsilon`"),
        ({"task": "none", "task_weight": 0.5}, "there is no task"),
        ({"tracker": "tensorbored"}, "unknown tracker"),
    ],
)
def test_mistakes_are_explained_before_anything_is_written(toy, options, message):
    with pytest.raises(InputError, match=message):
        toy.train(**options)
    assert list(toy.folder.iterdir()) == [toy.spec]


def test_compare_gives_a_table_and_a_plot(toy, capsys, monkeypatch):
    monkeypatch.setattr("dllogic.formats.onnx.save_onnx", lambda *_: None)
    np.savez("d.npz", **toy.data())
    flags = "compare toy.spec -n f:mlp32 -d xs:d.npz#xs -d ys:d.npz#ys -p epsilon:0.1 --epochs 2"
    names = ["plain", "qll(p=2)", "certified"]
    assert main([*flags.split(), "--out", "all", *(f"--method={name}" for name in names)]) == 0
    assert list(json.loads((toy.folder / "all/comparison.json").read_text())) == names
    assert (toy.folder / "all/comparison.png").read_bytes().startswith(b"\x89PNG")
    assert "certified" in capsys.readouterr().out
