"""Verdicts on published networks, against published answers."""

import csv

import numpy as np
import pytest
import torch

from dllogic import compile_spec, verify
from dllogic.cli.main import main
from dllogic.formats.onnx import load_onnx


@pytest.mark.parametrize("epsilon", [0.01, 0.05, 0.1, 0.5])
def test_the_tutorial_network_is_robust_on_exactly_the_known_rows(public_data, epsilon):
    folder = public_data / "vehicle-tutorial"
    images, labels = map(torch.tensor, np.load(folder / "fashion-first500.npz").values())
    with (folder / "fashion-robust-rows.csv").open(newline="") as file:
        robust = {int(r["row"]) for r in csv.DictReader(file) if float(r["epsilon"]) == epsilon}
    claim = compile_spec("dllogic:robustness")["robust"].bind(
        classifier=load_onnx(folder / "fashion1l32n.onnx"),
        epsilon=epsilon,
        images=images.reshape(-1, 28, 28) / 255,
        labels=labels.long(),
    )
    expected = ["proved" if row in robust else "violated" for row in range(500)]
    assert list(verify(claim, timeout=60).verdicts) == expected


@pytest.mark.parametrize(
    ("name", "index"),
    [
        *(("acasxu", index) for index in (0, 48, 64, 96, 112, 144, 180)),
        *(("mnistfc", index) for index in (5, 15)),
        *(("eran_sigmoid", index) for index in (1, 5)),
        ("verivital_maxpool", 0),
        ("cifar10_resnet", 0),
    ],
)
def test_competition_instances_get_the_published_answer(public_data, name, index):
    folder = public_data / "vnncomp" / name
    with (folder / "expected.csv").open(newline="") as file:
        instance = list(csv.DictReader(file))[index]
    status = main(
        ["verify", str(folder / instance["vnnlib"]), "-n", str(folder / instance["onnx"])]
    )
    assert status == {"unsat": 0, "sat": 1}[instance["expected"]]
