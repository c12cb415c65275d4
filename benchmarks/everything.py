"""Every feature through Python and through the command line, small and ten times larger.

The inputs are made here, and no default was tuned to them. Each figure is one fresh process. The
command line's time is the whole process; Python's is the call alone, with its imports done.
"""

import argparse
import csv
import random
import sys
import tempfile
from pathlib import Path

import numpy as np
import torch
from check import generated
from timing import print_table, timed_command
from torch import nn

from dllogic.formats.onnx import save_onnx

SPEC = """
@network
f : Tensor Real [12] -> Tensor Real [3]
@parameter(infer=True)
n : Nat
@dataset
xs : Tensor Real [n, 12]
@dataset
ys : Vector (Index 3) n
@property
steady = foreach k . forall x . -0.03 <= x - xs ! k <= 0.03 =>
  forall j . j != ys ! k => f x ! (ys ! k) > f x ! j
"""
BIND = "a.spec -n f:f.onnx -d xs:xs.npy -d ys:ys.npy"
CLAIM = """
import numpy, dllogic.api, dllogic.verification
from dllogic.formats.onnx import load_onnx
def claim():
    data = {"xs": numpy.load("xs.npy"), "ys": numpy.load("ys.npy")}
    return dllogic.compile_spec("a.spec")["steady"].bind(f=load_onnx("f.onnx"), **data)
"""
TEXT = "dllogic:text/noise --data texts.csv --text model:bow --epochs 2 --evaluation-rows 20"
# By feature: what its size counts, how many at first, its command, Python's imports and its call.
FEATURES = {
    "check": (
        "properties", 20, "check many.spec",
        "import dllogic.api", "dllogic.compile_spec('many.spec')",
    ),
    "explain": ("properties", 20, "explain many.spec", None, None),
    "loss step": ("rows", 200, None, CLAIM, "claim()().backward()"),
    "train": (
        "rows", 200, f"train {BIND} --epochs 5 --out by-command --quiet", "import dllogic.jobs",
        "dllogic.train('a.spec', network={'f': 'f.onnx'}, dataset={'xs': 'xs.npy', 'ys': 'ys.npy'},"
        " epochs=5, out='by-python', quiet=True)",
    ),
    "falsify": ("rows", 200, f"falsify {BIND}", CLAIM, "dllogic.falsify(claim())"),
    "verify": ("rows", 200, f"verify {BIND}", CLAIM, "dllogic.verify(claim())"),
    "export": (
        "rows", 200, f"export {BIND} --out queries",
        CLAIM + "from dllogic.formats.vnnlib.export import export",
        "export([claim()], 'more-queries')",
    ),
    "verify VNN-LIB": (
        "inputs", 200, "verify wide.vnnlib -n wide.onnx",
        CLAIM + "from dllogic.formats.vnnlib.read import read_query",
        "query = read_query('wide.vnnlib'); (name,) = query.resources\n"
        "dllogic.verify(query.bind(**{name: load_onnx('wide.onnx')}))",
    ),
    "train, text": (
        "rows", 200, f"train {TEXT} --out text --quiet", "import dllogic.jobs, dllogic.text.job",
        "dllogic.train('dllogic:text/noise', data='texts.csv', text={'model': 'bow'}, epochs=2,"
        " evaluation_rows=20, out='more-text', quiet=True)",
    ),
    "falsify, text": (
        "rows", 200,
        "falsify dllogic:text/robustness -y typoRobust -n classifier:text --data texts.csv",
        "import csv, dllogic.text.attacks, dllogic.text.loading\nfrom dllogic import text",
        "texts, labels = zip(*list(csv.reader(open('texts.csv')))[1:])\n"
        "text.attack(text.load_model('text'), texts, list(map(int, labels)), text.Typos())",
    ),
}  # fmt: skip


def write_inputs(folder, scale):
    torch.manual_seed(scale)
    rows, chance = 200 * scale, random.Random(scale)
    network = nn.Sequential(
        nn.Linear(12, 48), nn.ReLU(), nn.Linear(48, 48), nn.ReLU(), nn.Linear(48, 3)
    )
    network[-1].bias.data.zero_()
    xs = torch.randn(rows, 12)
    np.save(folder / "xs.npy", xs.numpy())
    np.save(folder / "ys.npy", network(xs).argmax(1).numpy())
    save_onnx(network, (12,), folder / "f.onnx")
    save_onnx(
        nn.Sequential(nn.Linear(rows, 20), nn.ReLU(), nn.Linear(20, 1)),
        (rows,),
        folder / "wide.onnx",
    )
    lines = [f"(declare-const {name} Real)" for name in [*(f"X_{i}" for i in range(rows)), "Y_0"]]
    lines += [f"(assert (>= X_{i} 0))\n(assert (<= X_{i} 0.01))" for i in range(rows)]
    (folder / "wide.vnnlib").write_text("\n".join([*lines, "(assert (>= Y_0 1))"]))
    (folder / "a.spec").write_text(SPEC)
    (folder / "many.spec").write_text(generated(20 * scale))
    filler = ["parcel", "arrived", "after", "several", "days", "packed", "inside", "another", "box"]
    moods = [["broken", "late", "useless"], ["perfect", "quick", "sturdy"]]
    with (folder / "texts.csv").open("w", newline="") as file:
        writer = csv.writer(file)
        writer.writerow(["text", "label"])
        for row in range(rows):
            words = chance.choices(filler, k=10) + chance.choices(moods[row % 2], k=2)
            writer.writerow([" ".join(chance.sample(words, len(words))), row % 2])


def measured(folder, command, imports, call):
    cells = ["", ""]
    if command:
        seconds, peak, status, output = timed_command(
            [sys.executable, "-m", "dllogic", *command.split()], cwd=folder
        )
        assert status in (0, 1), output
        cells[0] = f"{seconds:.2f} s, {peak:,.0f} MB"
    if call:
        lines = imports, "import time", "started = time.perf_counter()", call
        script = "\n".join([*lines, "print(time.perf_counter() - started)"])
        _, peak, status, output = timed_command([sys.executable, "-c", script], cwd=folder)
        assert status == 0, output
        cells[1] = f"{float(output.split()[-1]):.2f} s, {peak:,.0f} MB"
    return cells


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("features", nargs="*", default=list(FEATURES), metavar="FEATURE")
    args = parser.parse_args()
    with tempfile.TemporaryDirectory() as root:
        folders = {scale: Path(root, str(scale)) for scale in (1, 10)}
        for scale, folder in folders.items():
            folder.mkdir()
            write_inputs(folder, scale)
        rows = (
            (name, f"{count * scale:,} {unit}", *measured(folder, *ways))
            for name, (unit, count, *ways) in FEATURES.items()
            if name in args.features
            for scale, folder in folders.items()
        )
        print_table(["Feature", "Size", "Command line", "Python"], rows)
    for title, arguments in (
        ("--help", ["-m", "dllogic", "--help"]),
        ("import torch", ["-c", "import torch"]),
    ):
        print(f"{title}: {timed_command([sys.executable, *arguments])[0]:.2f} s")


if __name__ == "__main__":
    main()
