"""`verify` on the network and the 500 images of Vehicle's tutorial, beside Vehicle with Marabou."""

import argparse
import csv
import struct
import sys
import tempfile
from pathlib import Path
from time import perf_counter

import numpy as np
from timing import data_folder, peer_program, print_table, timed_command

from dllogic import compile_spec, verify
from dllogic.formats.onnx import load_onnx

FOLDER = data_folder() / "vehicle-tutorial"
NETWORK, IMAGES = FOLDER / "fashion1l32n.onnx", FOLDER / "fashion-first500.npz"


def checked(claim, epsilon, robust_rows):
    started = perf_counter()
    report = verify(claim.bind(epsilon=epsilon))
    seconds = perf_counter() - started
    expected = ["proved" if row in robust_rows else "violated" for row in range(500)]
    right = sum(a == b for a, b in zip(report.verdicts, expected, strict=True))
    return epsilon, report.counts["proved"], f"{right} of 500", f"{seconds:.2f}"


def write_idx(path, array, code):
    path.write_bytes(
        struct.pack(f">4B{array.ndim}I", 0, 0, code, array.ndim, *array.shape) + array.tobytes()
    )


def by_command(images, labels, rows):
    """Seconds per image at 0.05, start-up included: ours on all 500, Vehicle on a sample."""
    data = ["-d", f"images:{IMAGES}#images#scale=1/255", "-d", f"labels:{IMAGES}#labels"]
    common = ["-n", f"classifier:{NETWORK}", "-p", "epsilon:0.05"]
    ours, _, status, output = timed_command(
        [sys.executable, "-m", "dllogic", "verify", "dllogic:robustness", *common, *data]
    )
    assert status == 1, output
    with tempfile.TemporaryDirectory() as name:
        folder, sample = Path(name), slice(0, None, 500 // rows)
        spec = data_folder() / "vehicle-specs/accept/vscode-mnist-robustness.vcl"
        (folder / "spec.vcl").write_text(
            spec.read_text().replace("Vector Real 10", "Tensor Real [10]")
        )
        write_idx(folder / "images.idx", images[sample].astype(">f8"), 0x0E)
        write_idx(folder / "labels.idx", labels[sample].astype("u1"), 0x08)
        data = ["-d", "trainingImages:images.idx", "-d", "trainingLabels:labels.idx"]
        command = [peer_program("vehicle"), "verify", "-s", "spec.vcl", *common, *data]
        theirs, _, status, output = timed_command(
            [*command, "--solver", peer_program("Marabou")], cwd=folder
        )
    assert status == 0, output
    assert output.count("result:") == len(images[sample]), output
    ours, theirs = ours / 500, theirs / len(images[sample])
    print(f"per image: {1000 * ours:.1f} ms, Vehicle {theirs:.1f} s: {theirs / ours:,.0f} times")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--vehicle", type=int, default=0, metavar="ROWS", help="its sample's size")
    args = parser.parse_args()
    with np.load(IMAGES) as arrays:
        images, labels = arrays["images"] / 255, arrays["labels"]
    with (FOLDER / "fashion-robust-rows.csv").open() as file:
        known = [(float(epsilon), int(row)) for epsilon, row in list(csv.reader(file))[1:]]
    robust = compile_spec("dllogic:robustness")["robust"]
    claim = robust.bind(classifier=load_onnx(NETWORK), images=images, labels=labels)
    rows = (
        checked(claim, e, {row for at, row in known if at == e}) for e in (0.01, 0.05, 0.1, 0.5)
    )
    print_table(["Epsilon", "Proved", "Verdicts as expected", "Seconds"], rows)
    if args.vehicle:
        by_command(images, labels, args.vehicle)


if __name__ == "__main__":
    main()
