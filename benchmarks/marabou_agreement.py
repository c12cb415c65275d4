"""Whether Marabou, on exported queries, reaches the verdicts of `verify`.

    DLLOGIC_DATA=... DLLOGIC_PEERS=... python benchmarks/marabou_agreement.py [--rows N]

It covers Fashion-MNIST robustness, a sample of ACAS Xu, and the wind controller.
"""

import argparse
import os
import subprocess
from collections import Counter
from functools import cache, partial
from pathlib import Path
from tempfile import TemporaryDirectory

from dllogic import compile_spec, verify
from dllogic.formats.data import load_dataset
from dllogic.formats.onnx import load_onnx
from dllogic.formats.vnnlib.export import export

ACAS_XU = [("1_1", 1), ("2_1", 2), ("1_7", 3), ("2_4", 3), ("1_8", 4), ("3_3", 4), ("4_5", 4)]


def claims(data, rows):
    tutorial, public_specs = data / "vehicle-tutorial", data / "vehicle-specs" / "accept"
    robust = compile_spec("dllogic:robustness")["robust"].bind(
        classifier=load_onnx(tutorial / "fashion1l32n.onnx"),
        images=load_dataset(f"fashion-first500.npz#images#rows=:{rows}#scale=1/255", tutorial),
        labels=load_dataset(f"fashion-first500.npz#labels#rows=:{rows}", tutorial),
    )
    for epsilon in (0.01, 0.05):
        yield f"robustness at {epsilon}", robust.bind(epsilon=epsilon)
    acas_xu = compile_spec("dllogic:acasxu")
    for name, number in ACAS_XU:
        path = data / "vnncomp" / "acasxu" / "onnx" / f"ACASXU_run2a_{name}_batch_2000.onnx"
        yield "ACAS Xu", acas_xu[f"property{number}"].bind(acasXu=load_onnx(path))
    wind = (public_specs / "vehicle-old-windController.vcl").read_text()
    controller = load_onnx(tutorial / "controller.onnx")
    for source in (wind, wind.replace("2 * (x", "3 * (x")):  # as published, and made to fail
        safe = compile_spec(source=source)["safe"]
        yield "wind controller", safe.bind(controller=controller)


def marabou(folder, index, timeout, query):
    program = Path(os.environ["DLLOGIC_PEERS"]) / "bin" / "Marabou"
    files = folder / index["queries"][query]["network"], folder / query
    command = [program, *files, "--verbosity", "0", "--timeout", str(timeout)]
    lines = subprocess.run(command, capture_output=True, text=True, check=True).stdout.splitlines()
    return next((line for line in lines if line in ("sat", "unsat")), None)


def holds(tree, answer):
    """True, False, or None where the answers leave it open."""
    if isinstance(tree, bool):
        return tree
    ((key, value),) = tree.items()
    if key in ("sat", "unsat"):
        return answer(value) and answer(value) == key
    decisive, parts = key == "any", [holds(part, answer) for part in value]
    return decisive if decisive in parts else None if None in parts else not decisive


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=10, help="images for each epsilon")
    parser.add_argument("--timeout", type=int, default=60, help="seconds per query")
    args = parser.parse_args()
    tallies = {}
    for title, claim in claims(Path(os.environ["DLLOGIC_DATA"]), args.rows):
        tally = tallies.setdefault(title, Counter())
        with TemporaryDirectory() as folder:
            index = export([claim], folder)
            answer = cache(partial(marabou, Path(folder), index, args.timeout))
            rows = index["properties"][claim.name]["rows"]
            for tree, ours in zip(rows, verify(claim, timeout=args.timeout).verdicts, strict=True):
                theirs = {True: "proved", False: "violated", None: "unknown"}[holds(tree, answer)]
                undecided = "unknown" in (ours, theirs)
                tally["undecided" if undecided else ours if ours == theirs else "disagree"] += 1
    print(
        "| Property | Both prove | Both refute | One undecided | Disagree |\n|---|---|---|---|---|"
    )
    for title, tally in tallies.items():
        counts = (tally[kind] for kind in ("proved", "violated", "undecided", "disagree"))
        print(f"| {title} | {' | '.join(map(str, counts))} |")
    return int(any(tally["disagree"] for tally in tallies.values()))


if __name__ == "__main__":
    raise SystemExit(main())
