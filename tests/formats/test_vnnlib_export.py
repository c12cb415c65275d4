import json
import os
import subprocess
from pathlib import Path

import onnxruntime
import pytest
import torch
from torch import nn

from dllogic import SpecError, compile_spec, verify
from dllogic.errors import InputError
from dllogic.formats.onnx import load_onnx
from dllogic.formats.vnnlib.export import export
from dllogic.formats.vnnlib.read import read_query

HEAD = """
@network
f : Tensor Real [2] -> Tensor Real [3]
@parameter(infer=True)
n : Nat
@dataset
cs : Vector Real n
unit : Tensor Real [2] -> Bool
unit x = 0 <= x <= 1
@property
p : Vector Bool n
p = foreach k . let c = cs ! k in
"""
# With f x = (x0 + x1, |x0 - x1|, 1), each formula holds for c above its threshold.
CASES = {
    "output against a number": ("forall x . unit x => f x ! 0 <= c", 2, True),
    "scaled input": ("forall d . -1 <= d <= 0 => f (1 - 2 * d) ! 0 < c", 6, True),
    "union": ("forall x . (unit x or unit (x - 2)) => c > f x ! 0", 6, True),
    "and of ors": ("forall x . unit x => (f x ! 0 < c and f x ! 1 < c) or f x ! 2 < 0", 2, True),
    "exists": ("exists x . unit (x - 1) and f x ! 0 < c and f x ! 1 < c", 2, True),
    "mask": ("forall x . unit x => c > 1 or f x ! 0 < 1", 1, True),
    "input in the goal": ("forall x . unit x => f x ! 0 + 2 * x ! 1 <= c", 4, False),
    "cut": ("forall x . unit x and x ! 0 + 2 * x ! 1 <= 1.5 => f x ! 0 <= c", 1.25, False),
    "equality": ("forall x . unit x and x ! 0 == 2 * x ! 1 => f x ! 0 <= c", 1.5, False),
    "L1 ball": ("forall x . normL1 x <= 1 => f x ! 0 <= c", 1, False),
    "maximum": ("forall x . unit x => max (f x ! 0) (3 * f x ! 1) <= c", 3, False),
    "two inputs": ("forall x y . unit x and unit y => abs (f x ! 0 - f y ! 1) <= c", 2, False),
}


def network():
    module = nn.Sequential(nn.Linear(2, 4, bias=False), nn.ReLU(), nn.Dropout(), nn.Linear(4, 3))
    module[0].weight.data = torch.tensor([[1.0, 1], [-1, -1], [1, -1], [-1, 1]])
    module[3].weight.data = torch.tensor([[1.0, -1, 0, 0], [0, 0, 1, 1], [0, 0, 0, 0]])
    module[3].bias.data = torch.tensor([0.0, 0, 1])
    return module


def holds(tree, answers):
    if isinstance(tree, bool):
        return tree
    ((key, value),) = tree.items()
    if key in ("sat", "unsat"):
        return answers[value] == key
    return {"all": all, "any": any}[key](holds(part, answers) for part in value)


def our_answer(query, onnx):
    report = verify(read_query(query).bind(network=load_onnx(onnx)), timeout=10)
    return {"proved": "unsat", "violated": "sat"}[report.verdicts[0]]


def marabous_answer(query, onnx):
    command = [Path(os.environ["DLLOGIC_PEERS"]) / "bin" / "Marabou", onnx, query]
    lines = subprocess.run(command, capture_output=True, text=True, check=True).stdout.splitlines()
    (answer,) = {"sat", "unsat"} & set(lines)
    return answer


WITH_PEERS = pytest.mark.skipif(
    "DLLOGIC_PEERS" not in os.environ, reason="DLLOGIC_PEERS is not set"
)


@pytest.mark.parametrize("case", CASES)
@pytest.mark.parametrize(
    ("answer", "version"),
    [(our_answer, 1), (our_answer, 2), pytest.param(marabous_answer, 1, marks=WITH_PEERS)],
)
def test_the_queries_decide_the_property(tmp_path, case, answer, version):
    formula, threshold, direct = CASES[case]
    module, cs = network(), [threshold - 0.05, threshold + 0.05]
    claim = compile_spec(source=f"{HEAD}  {formula}")["p"].bind(f=module, cs=cs)
    index = export([claim], tmp_path, version=version)
    assert module.training
    assert index == json.loads((tmp_path / "index.json").read_text())
    assert {"variables" not in query for query in index["queries"].values()} == {direct}
    answers = {
        name: answer(tmp_path / name, tmp_path / query["network"])
        for name, query in index["queries"].items()
    }
    assert [holds(row, answers) for row in index["properties"]["p"]["rows"]] == [False, True]


def test_a_tie_is_satisfiable_in_format_1_only(tmp_path):
    source = f"{HEAD}  forall x . unit x => f x ! 0 <= c"
    claim = compile_spec(source=source)["p"].bind(f=network(), cs=[2])
    for version, assertion in ((1, "(assert (>= Y_0 2.0))"), (2, "(assert (> Y[0, 0] 2.0))")):
        export([claim], tmp_path, version=version)
        assert (tmp_path / "p-0.vnnlib").read_text().splitlines()[-1] == assertion


def test_robustness_rows_share_the_users_network(tmp_path):
    module = nn.Sequential(nn.Conv2d(1, 2, 5, 4), nn.MaxPool2d(2), nn.Flatten(), nn.Linear(18, 10))
    images = torch.rand(3, 1, 28, 28)
    robust = compile_spec("dllogic:robustness")["robust"]
    export([robust.bind(classifier=module, epsilon=0.1, images=images, labels=[7, 0, 9])], tmp_path)
    (onnx,) = tmp_path.glob("*.onnx")
    torch.testing.assert_close(load_onnx(onnx)(images), module(images))
    text = (tmp_path / "robust-0.vnnlib").read_text()
    assert [f"(and (>= Y_{j} Y_7))" in text for j in range(10)] == [j != 7 for j in range(10)]
    assert (tmp_path / "instances.csv").read_text().count(f"{onnx.name},robust-") == 3


def test_a_composed_network_keeps_convolutions_pooling_and_balls(tmp_path):
    source = """
@network
f : Tensor Real [1, 6, 6] -> Tensor Real [2]
@property
p : Bool
p = forall x . normL2 x <= 2 => f x ! 0 <= 3 * f x ! 1
"""
    module = nn.Sequential(nn.Conv2d(1, 2, 3), nn.MaxPool2d(2), nn.Flatten(), nn.Linear(8, 2))
    index = export([compile_spec(source=source)["p"].bind(f=module)], tmp_path)
    session = onnxruntime.InferenceSession(tmp_path / index["queries"]["p-0.vnnlib"]["network"])
    x = torch.randn(5, 36)
    y = module(x.view(5, 1, 6, 6)).detach()
    expected = torch.stack([y[:, 0] - 3 * y[:, 1], x.square().sum(1) - 4], 1)
    actual = torch.from_numpy(session.run(None, {"input": x.numpy()})[0])
    torch.testing.assert_close(actual, expected, rtol=1e-4, atol=1e-5)


def test_someone_elses_instance_list_is_kept(tmp_path):
    (tmp_path / "instances.csv").write_text("theirs")
    with pytest.raises(InputError, match="another folder"):
        export([], tmp_path)
    assert (tmp_path / "instances.csv").read_text() == "theirs"


def test_alternating_quantifiers_are_refused_at_the_property(tmp_path):
    source = f"{HEAD}  forall x . unit x => (exists y . unit y and f x ! 0 < f y ! 0 + c)"
    with pytest.raises(SpecError, match="`p` cannot be exported"):
        export([compile_spec(source=source)["p"].bind(f=network(), cs=[1])], tmp_path)
    assert not list(tmp_path.iterdir())
