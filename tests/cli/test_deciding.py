import csv
import json
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import torch
from torch import nn

from dllogic import verification
from dllogic.cli.main import main
from dllogic.cli.saving import _table
from dllogic.formats.onnx import save_onnx

# With f x = x0 + x1, a row of `below` holds if x0 + x1 + 2 * radius <= 2.
SPEC = """
@network
f : Tensor Real [2] -> Tensor Real [1]
@parameter
radius : Real
@parameter(infer=True)
n : Nat
@dataset
centres : Vector (Tensor Real [2]) n
@dataset
checked : Vector (Index 2) n

@property
below : Vector Bool n
below = foreach k . checked ! k != 0 =>
  (forall x . -radius <= x - centres ! k <= radius => f x ! 0 <= 2)

@property
open : Bool
open = forall x . f x ! 0 <= 5
"""
DATA = ["-d", "centres:rows.csv#a..b", "-d", "checked:rows.csv#checked"]
BELOW = ["s.spec", "-y", "below", "-n", "f:f.onnx", *DATA]
QUERY = "".join(f"(declare-const {name} Real)" for name in ("X_0", "X_1", "Y_0")) + (
    "(assert (<= 0 X_0 1))(assert (<= 0 X_1 1))"
)


@pytest.fixture(autouse=True)
def files(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name, weight in (("f", 1.0), ("nan", torch.nan)):
        module = nn.Linear(2, 1, bias=False)
        nn.init.constant_(module.weight, weight)
        save_onnx(module, (2,), f"{name}.onnx")
    Path("s.spec").write_text(SPEC)
    Path("rows.csv").write_text("a,b,checked\n0,0,1\n0.5,0,1\n1,0.5,1\n9,9,0\n0,0.2,1\n")


@pytest.fixture
def run(capsys):
    def run(*argv):
        try:
            status = main(argv)
        except SystemExit as exit_:
            status = exit_.code
        return status, *capsys.readouterr()

    return run


def test_json_is_all_that_is_printed(run):
    Path("noisy.py").write_text("print('hello')\ndef f(): return lambda x: x.sum(1)")
    status, out, _ = run(
        "verify", "s.spec", "-y", "below", "-n", "noisy.py:f", *DATA, "-p", "1/2", "--json"
    )
    ((key, properties),) = json.loads(out).items()
    assert (status, key, list(properties)) == (1, "properties", ["below"])
    assert properties["below"]["verdicts"] == ["proved", "proved", "violated", "proved", "proved"]
    assert properties["below"]["counts"] == {"proved": 3, "violated": 1, "unknown": 0, "vacuous": 1}


def test_the_summary_counts_vacuous_rows_apart(run):
    _, out, _ = run("verify", *BELOW, "-p", "radius:0.5")
    lines = [line.split() for line in out.splitlines()]
    assert [line[:3] for line in lines[1:3]] == [["proved", "3", "75.0"], ["violated", "1", "25.0"]]
    assert lines[3][:2] == ["vacuous", "1"]
    assert "row 2: x = [" in out


@pytest.mark.parametrize(
    ("command", "network", "options", "status"),
    [
        ("verify", "f", "-p radius:0.1", 0),
        ("falsify", "f", "-p radius:0.1", 0),
        ("falsify", "f", "-p radius:0.5", 1),
        ("falsify", "f", "-p radius:0.5 --min-rate 75%", 0),
        ("verify", "f", "-p radius:0.5 --min-rate 0.75", 0),
        ("verify", "f", "-p radius:0.5 --min-rate 0.76", 1),  # the vacuous row would make it 0.8
        ("falsify", "f", "-p radius:0.5 --min-rate 0.76", 1),
        ("verify", "nan", "-p radius:0.1", 3),
        ("verify", "nan", "-p radius:0.1 --min-rate 0.5", 3),
        ("falsify", "nan", "-p radius:0.1 --min-rate 0.5", 3),
        ("falsify", "f", "-p radius:0.1 --min-rate 0.5 --budget 1e-9", 3),
        ("verify", "f", "-p radius:-1", 2),
        ("verify", "f", "-p radius:-1 --allow-vacuous", 0),
        ("verify", "f", "-p radius:-1 --allow-vacuous --min-rate 0.5", 3),
    ],
)
def test_exit_status(run, command, network, options, status):
    argv = [command, "s.spec", "-y", "below", "-n", f"{network}.onnx", *DATA, *options.split()]
    assert run(*argv)[0] == status


def test_bounds_for_an_open_variable(run):
    argv = "verify", "s.spec", "-y", "open", "-n", "f=f.onnx"
    assert [run(*argv, "--bounds", ends)[0] for ends in ("x:-3,2", "x:-3,3")] == [0, 1]
    assert "--bounds x:0,1" in run(*argv)[2]


def test_saved_witnesses_violate_and_never_outlive_their_run(run):
    run("falsify", *BELOW, "-p", "radius:0.5", "--out", "found")
    with np.load("found/below/witnesses.npz") as saved:
        assert saved["x.rows"].tolist() == [2]
        assert saved["x"].sum() > 2
        assert np.abs(saved["x"] - [1, 0.5]).max() <= 0.5
        table = np.loadtxt("found/below/witnesses.csv", "f4", delimiter=",", skiprows=1)
        assert table.tolist() == [2, *saved["x"][0]]
    run("falsify", *BELOW, "-p", "radius:0.1", "--out", "found")
    assert [path.name for path in Path("found/below").iterdir()] == ["verdicts.csv"]


def test_texts_stay_text_in_a_spreadsheet():
    witnesses = {0: {"t": "=1+1", "x": torch.tensor(-1.0)}, 1: {"t": 'say "a,b"'}}
    rows = list(csv.reader(_table(witnesses).splitlines()))
    assert rows[1:] == [["0", "'=1+1", "-1.0"], ["1", 'say "a,b"', ""]]


def test_a_sweep_gives_a_table_and_a_plot(run):
    status, out, _ = run("verify", *BELOW, "--sweep", "radius:0.1,1/2,3", "--out", "swept")
    assert status == 1
    assert [line.split()[:2] for line in out.splitlines()[2:]] == [
        ["0.1", "4"],
        ["1/2", "3"],
        ["3", "0"],
    ]
    with Path("swept/sweep.csv").open() as file:
        assert [float(row["rate"]) for row in csv.DictReader(file)] == [1, 0.75, 0]
    assert Path("swept/sweep.png").read_bytes().startswith(b"\x89PNG")
    sweep = json.loads(Path("swept/report.json").read_text())["properties"]["below"]["sweep"]
    assert [entry["value"] for entry in sweep] == [0.1, 0.5, 3]


def test_data_binds_by_type_and_witnesses_are_pictured(run):
    save_onnx(nn.Sequential(nn.Flatten(), nn.Linear(784, 10)), (28, 28), "digits.onnx")
    options = "-n", "digits.onnx", "-p", "epsilon:0.3", "--data", "mnist-sample#rows=:3"
    status, out, _ = run("falsify", "dllogic:robustness", *options, "--out", "found", "--json")
    assert (status, json.loads(out)["properties"]["robust"]["verdicts"]) == (1, ["violated"] * 3)
    assert Path("found/robust/witnesses.png").read_bytes().startswith(b"\x89PNG")


def test_a_table_binds_to_records_by_column_name(run):
    Path("r.spec").write_text(
        "record Pair where { b : Real, a : Real }\n@dataset\npairs : Vector Pair 5\n"
        "@property\nordered : Vector Bool 5\nordered = foreach k . (pairs ! k).a >= (pairs ! k).b"
    )
    verdicts = json.loads(run("verify", "r.spec", "-d", "rows.csv", "--json")[1])
    assert verdicts["properties"]["ordered"]["verdicts"] == ["proved"] * 4 + ["violated"]


def test_ctrl_c_keeps_the_verdicts_so_far(run, monkeypatch):
    def interrupt(done, total):
        if done > 1:
            raise KeyboardInterrupt

    real = verification.verify
    monkeypatch.setattr(
        verification, "verify", lambda c, **o: real(c, **o | {"progress": interrupt})
    )
    status, out, _ = run("verify", *BELOW, "--sweep", "radius:0.5,0.1", "--json", "--out", "kept")
    found = json.loads(out)["properties"]["below"]
    assert (status, found["interrupted"], len(found["sweep"])) == (130, True, 1)
    assert found["verdicts"][2] == "violated"
    assert Path("kept/below-radius-0.5/witnesses.npz").exists()


@pytest.mark.parametrize(
    ("assertions", "answer", "status"),
    [
        ("(assert (>= Y_0 1.9))", "sat", 1),
        ("(assert (>= Y_0 2.1))", "unsat", 0),
        ("(assert (>= X_0 2))(assert (>= Y_0 0))", "unsat", 0),
        ("(assert (>= (+ X_0 X_1) 1))", "sat", 1),
    ],
)
def test_a_query_is_violated_where_it_is_sat(run, assertions, answer, status):
    Path("q.vnnlib").write_text(QUERY + assertions)
    found, out, _ = run("verify", "q.vnnlib", "-n", "f.onnx")
    assert (found, out.splitlines()[-1]) == (status, answer)


def test_exported_queries_give_the_same_verdicts(run):
    assert run("export", *BELOW, "-p", "radius:0.5", "--out", "q")[0] == 0
    index = json.loads(Path("q/index.json").read_text())
    statuses = [
        run("verify", f"q/{name}", "-n", f"q/{query['network']}")[0]
        for name, query in index["queries"].items()
    ]
    assert statuses == [0, 0, 1, 0]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ("", "add -p radius:VALUE"),
        ("-p raduis:1", "did you mean `radius`"),
        ("-p radius:0,5", "0.1 or 8/255"),
        ("-p radius:nan", "no value for the parameter"),
        ("-p radius:1 -d radiuses:rows.csv", "-d binds centres, checked"),
        ("-d radius:1", "bind it with -p"),
        ("-p radius:1 -p radius:2", "bound twice"),
        ("-p radius:1 -y belwo", "did you mean `below`"),
        ("-p radius:1 --data mnist-sample", "one unbound data set"),
        ("-p radius:1 --out rows.csv", "rows.csv"),
        ("--sweep radis:1,2", "did you mean `radius`"),
        ("--sweep radius:1,x", "no value for the parameter"),
        ("-p radius:1 --timeout 0", "positive number"),
        ("-p radius:1 --min-rate 95", "0.95 or 95%"),
        ("-p radius:1 --bounds x:1", "NAME:LOW,HIGH"),
    ],
)
def test_bad_input_names_its_cause(run, options, message):
    status, out, err = run("verify", *BELOW, *options.split())
    assert (status, out) == (2, "")
    assert message in err


def test_help_imports_nothing_heavy():
    script = (
        "import sys, dllogic.cli.falsify, dllogic.cli.verify, dllogic.cli.export;"
        "print(sorted({'torch', 'numpy', 'onnx', 'rich', 'lark'} & set(sys.modules)))"
    )
    root = Path(__file__).parents[2]
    assert subprocess.check_output([sys.executable, "-c", script], cwd=root, text=True) == "[]\n"


@pytest.mark.parametrize("device", ["gpu", "cuda:99"])
def test_a_device_that_is_not_there_is_named(run, device):
    status, _, error = run("verify", *BELOW, "-p", "1/2", "--device", device)
    assert status == 2 and f"--device {device}: torch finds only cpu" in error
