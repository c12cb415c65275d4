"""Vehicle's public specifications run as they are."""

import csv
import re
from math import prod

import pytest
import torch
from torch import nn

from dllogic import compile_spec
from dllogic.errors import RegionError
from dllogic.samplers import PGD
from dllogic.typecheck.signatures import Sort
from tests.small import LOGICS, digits, mlp


class Sizes(dict):
    def __missing__(self, name):
        return 3


def made_up(spec):
    """A value for every resource of a spec."""
    torch.manual_seed(0)
    values = {}
    for name, resource in spec.resources.items():
        shape, port = [d.value(Sizes()) for d in resource.outputs[0].dims], resource.outputs[0]
        if resource.kind == "network":
            inputs = prod(d.value(Sizes()) for d in resource.inputs[0].dims)
            values[name] = nn.Sequential(
                nn.Unflatten(0, (-1, 1)), mlp(inputs, 8, prod(shape)), nn.Unflatten(1, shape or [1])
            )
        elif port.sort is Sort.REAL:
            values[name] = 0.1 + 0.8 * torch.rand(shape)
        elif not resource.inferred:
            values[name] = torch.randint(port.limit.value(Sizes()) if port.limit else 2, shape)
    return values


def realistic(public_data):
    with (public_data / "vehicle-specs/index.tsv").open() as index:
        rows = list(csv.reader(index, delimiter="\t"))
    return [public_data / "vehicle-specs" / row[0] for row in rows if row[1] == "realistic"]


def loss_of(path, name, logic):
    """The loss, once each error's own advice has been taken, and what that advice was."""
    options = {"bounds": {}}
    while True:
        spec = compile_spec(path, logic=logic, samplers=PGD(2), **options)
        resources = made_up(spec)
        try:
            return spec[name](**resources), resources, options
        except RegionError as error:
            before = repr(options)
            for variable in re.findall(r"the variable `(\w+)` is unbounded", error.message):
                options["bounds"][variable] = (0, 1)
            if "is empty" in error.message:
                options["allow_vacuous"] = True
            assert repr(options) != before


@pytest.mark.parametrize("logic", LOGICS)
def test_every_realistic_property_has_a_finite_loss_and_gradients(public_data, logic):
    paths, contradictory = realistic(public_data), set()
    assert len(paths) == 21
    for path in paths:
        for name, claim in compile_spec(path).items():
            loss, resources, options = loss_of(path, name, logic)
            loss.backward()
            networks = [resources[n] for n, r in claim.resources.items() if r.kind == "network"]
            assert loss.isfinite(), (path, name)
            assert all(w.grad.isfinite().all() for n in networks for w in n.parameters())
            if "allow_vacuous" in options:
                contradictory.add(path.name)
    # That file asks for negative angles of inputs that it has declared to be at least 0.
    assert contradictory == {"vscode-acasXu.vcl"}


def test_every_accepted_property_has_a_finite_loss(public_data):
    paths = sorted((public_data / "vehicle-specs/accept").glob("*.vcl"))
    assert len(paths) == 104
    for path in paths:
        for name in compile_spec(path):
            assert loss_of(path, name, "dl2")[0].isfinite(), (path, name)


def test_vehicles_own_mnist_spec_trains(public_data):
    robust = compile_spec(public_data / "vehicle-specs/accept/vscode-mnist-robustness.vcl")[
        "robust"
    ]
    network, data = mlp(784, 32, 10), digits(8)
    claim = robust.bind(
        classifier=network,
        epsilon=0.02,
        trainingImages=data["images"],
        trainingLabels=data["labels"],
    )
    assert not claim.evaluate().satisfied.all()
    optimiser = torch.optim.Adam(network.parameters(), 3e-3)
    for _ in range(100):
        optimiser.zero_grad()
        claim().backward()
        optimiser.step()
    assert claim.evaluate().satisfied.all()
