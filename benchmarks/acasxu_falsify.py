"""How many of the known ACAS Xu violations `falsify` finds with the shipped spec.

    DLLOGIC_DATA=... python benchmarks/acasxu_falsify.py [--all] [--seed N]

Each witness is replayed in onnxruntime, on the competition's own query.
"""

import argparse
import csv
import os
import time
from pathlib import Path

import onnxruntime
import torch

from dllogic import compile_spec, falsify
from dllogic.formats.onnx import load_onnx
from dllogic.formats.vnnlib.read import read_query
from dllogic.samplers import PGD


def replays(query, network, witness):
    session = onnxruntime.InferenceSession(network)
    (port,) = session.get_inputs()
    scores = torch.from_numpy(session.run(None, {port.name: witness.view(port.shape).numpy()})[0])
    claim = read_query(query).bind(network=lambda x: scores + 0 * x)
    boxes = [(patch.region.lower, patch.region.upper) for patch in claim.regions()]
    # The queries round their bounds to nine digits.
    inside = any(((low - 1e-7 <= witness) & (witness <= high + 1e-7)).all() for low, high in boxes)
    return inside and not claim.evaluate(samplers=PGD(steps=0)).satisfied.item()


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--all", action="store_true", help="also search the instances that hold")
    parser.add_argument("--seed", type=int, default=0)
    args = parser.parse_args()
    onnxruntime.set_default_logger_severity(3)
    folder = Path(os.environ["DLLOGIC_DATA"]) / "vnncomp" / "acasxu"
    with (folder / "expected.csv").open() as file:
        instances = [row for row in csv.DictReader(file) if args.all or row["expected"] == "sat"]
    spec = compile_spec("dllogic:acasxu")
    found, wrong, seconds = 0, 0, 0.0
    for instance in instances:
        network, query = folder / instance["onnx"], folder / instance["vnnlib"]
        claim = spec[query.stem.replace("prop_", "property")].bind(acasXu=load_onnx(network))
        started = time.perf_counter()
        report = falsify(claim, timeout=float(instance["timeout_s"]), seed=args.seed)
        seconds += time.perf_counter() - started
        violated = instance["expected"] == "sat"
        if not report.witnesses:
            if violated:
                print(f"missed: {network.stem} {query.stem}")
        elif violated and replays(query, network, report.witnesses[0]["x"]):
            found += 1
        else:
            wrong += 1
            print(f"WRONG: {network.stem} {query.stem}")
    known = sum(instance["expected"] == "sat" for instance in instances)
    print(f"{found} of {known} known violations found, {wrong} wrong witnesses")
    print(f"{seconds:.1f} s for {len(instances)} instances")
    return int(wrong > 0)


if __name__ == "__main__":
    raise SystemExit(main())
