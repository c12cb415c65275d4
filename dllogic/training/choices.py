"""The choices that the options leave to the trainer: the task, the search and the step sizes."""

import os
from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass, field, replace
from math import ceil, prod
from typing import Any

import torch
from torch import Tensor, nn

from dllogic.api import Spec, compile_spec
from dllogic.errors import InputError, did_you_mean
from dllogic.logics import CrossEntropy, Logic
from dllogic.samplers import PGD, Bounds, Uniform
from dllogic.samplers.reals import Keep
from dllogic.source import shipped
from dllogic.training import data, tasks
from dllogic.training.guard import LONG_SEARCH
from dllogic.training.job import Term
from dllogic.training.networks import shape_of
from dllogic.training.options import Options
from dllogic.training.rows import Batch
from dllogic.typecheck.signatures import Resource, Sort
from dllogic.vision import NETWORKS

_FEWEST_STEPS, _FEWEST_EPOCHS = 600, 3


@dataclass(frozen=True)
class Objects:
    """What Python callers give in place of the options' names and files."""

    network: Mapping[str, object] = field(default_factory=dict)
    dataset: Mapping[str, object] = field(default_factory=dict)
    test: object = field(default_factory=dict)
    data: object = None
    task: object = None
    logic: Logic | None = None
    sampler: object = None


def check_names(given: Iterable[str], known: Collection[str], kind: str) -> None:
    for name in given:
        if name not in known:
            listed = ", ".join(f"`{other}`" for other in known) or "none"
            hint = did_you_mean(name, known) or f"there are {listed}"
            raise InputError(f"there is no {kind} `{name}`; {hint}")


def with_task(
    options: Options,
    objects: Objects,
    used: Mapping[str, Resource],
    columns: Batch,
    sizes: Mapping[str, int],
) -> Options:
    """Where the types leave one choice of network, inputs, targets and task, make it."""
    networks = [name for name, resource in used.items() if resource.kind == "network"]
    check_names(filter(None, [options.task_network]), networks, "network")
    check_names(filter(None, [options.inputs, options.targets]), columns, "data set")
    name = options.task_network or _only(n for n in networks if n not in options.frozen)
    if objects.task is not None or options.task == "none" or name is None:
        return options
    takes, gives = (shape_of(ports, sizes) for ports in (used[name].inputs, used[name].outputs))
    ports = {column: used[column].outputs[0] for column in columns if column in used}
    inputs = options.inputs or _only(
        column
        for column, port in ports.items()
        if port.sort is Sort.REAL and columns[column][0].numel() == prod(takes or ())
    )
    targets = options.targets or _only(
        column
        for column, port in ports.items()
        if port.limit and (gives is None or port.limit.value(sizes) == max(prod(gives), 2))
    )
    task = options.task
    if task is None and targets:
        column = columns[targets]
        fits = gives is not None and column[0].numel() == prod(gives)
        is_class = not column.is_floating_point() or (targets in ports and ports[targets].limit)
        task = "regression" if fits and not is_class else "classification"
    chosen = task or ("keep" if options.repair else "none")
    return replace(options, task=chosen, task_network=name, inputs=inputs, targets=targets)


def _only(names: Iterable[str]) -> str | None:
    found = list(names)
    return found[0] if len(found) == 1 else None


def make_task(
    options: Options,
    objects: Objects,
    module: nn.Module,
    networks: Mapping[str, Any],
    columns: Batch,
    shapes: Mapping[str, tuple[int, ...] | None],
) -> tasks.Task | None:
    if callable(objects.task):
        return tasks.Custom(module, objects.task)
    if options.task == "none" or not (options.task or options.targets or options.repair):
        return None
    if options.task is None or options.task_network is None:
        raise InputError("the spec has several networks, so `task_network` must name the task's")
    network = networks[options.task_network]
    if not isinstance(network, nn.Module) or next(network.parameters(), None) is None:
        raise InputError(f"the task's network `{options.task_network}` has no parameters")
    if options.task.startswith("keep"):
        inputs: str | Tensor | None = options.inputs
        if options.input_box:
            shape, (lows, highs) = shapes[options.task_network] or (), options.input_box
            if len(lows) != len(highs) or len(lows) not in (1, prod(shape)):
                raise InputError(f"`input_box` needs 1 or {prod(shape)} lows, and as many highs")
            inputs = torch.tensor([lows, highs]).expand(2, prod(shape)).reshape(2, *shape)
        if inputs is None:
            raise InputError("to keep a network's outputs, say where with `inputs` or `input_box`")
        sign = {"keep": 0, "keep-max": 1, "keep-min": -1}[options.task]
        return tasks.Keep(network, inputs, sign, options.batch_size)
    if not (options.inputs and options.targets):
        raise InputError(f"{options.task} needs `inputs` and `targets`, the names of two data sets")
    kind = tasks.Classification if options.task == "classification" else tasks.Regression
    return kind(network, options.inputs, options.targets)


def settled(
    options: Options, objects: Objects, spec: Spec, split: data.Split, task: tasks.Task | None
) -> Options:
    """Fill in the defaults. A given network is fine-tuned more gently than a new one is trained."""
    task_weight = options.task_weight
    if task is None and (task_weight or "task_weight" in options.schedule):
        raise InputError("`task_weight` is set, but there is no task: name its `targets`")
    if task_weight is None:
        # Under this spec and logic the property's loss already is the classification loss.
        implied = spec.source.text == (shipped("specs") / "robustness.spec").read_text("utf-8")
        implied &= options.logic == CrossEntropy.name and objects.logic is None
        implied &= options.task == "classification" and options.sampler != "bounds"
        task_weight = 0.0 if task is None or implied else 0.5
    new = not objects.network and all(name in NETWORKS for name in options.network.values())
    # Beside a convolution's passes Muon's matrix products cost little. Under bounds it can
    # switch off most of a wide layer.
    new_cnn = new and all(NETWORKS[n].channels for n in options.network.values() or [options.model])
    optimiser = options.optimiser or (
        "muon" if new_cnn and options.sampler != "bounds" else "adamw"
    )
    rate = (8e-3 if optimiser == "muon" else 5e-3) if new else 1e-3
    steps = split.rows.steps(options.batch_size)
    return replace(
        options,
        task_weight=task_weight,
        epochs=options.epochs or max(_FEWEST_EPOCHS, min(ceil(_FEWEST_STEPS / steps), 100)),
        optimiser=optimiser,
        learning_rate=options.learning_rate or rate,
        weight_decay=(0.05 * new) if options.weight_decay is None else options.weight_decay,
    )


def search_steps(options: Options, warm: bool) -> int:
    return (1 if warm else LONG_SEARCH) if options.search_steps is None else options.search_steps


def make_term(name: str, options: Options, objects: Objects, by_row: bool, whole: Batch) -> Term:
    warm = options.warm_start and by_row
    steps = search_steps(options, warm)
    step_size = options.step_size or (max(1 / max(steps, 1), 0.5) if warm and steps < 5 else None)
    # A warm search goes on at the next visit, so its last point is not worth a pass to rank.
    keep: Keep = "last" if warm and steps < 5 else "best"
    seed = options.seed + int(os.environ.get("RANK", "0"))
    search = PGD(steps, options.restarts, step_size, warm_start=warm, seed=seed, keep=keep)
    sampler: Any = objects.sampler or search
    samplers = list(sampler.values()) if isinstance(sampler, Mapping) else [sampler]
    if objects.sampler is None and options.sampler == "uniform":
        samplers = [sampler := Uniform(options.restarts, seed=seed)]
    elif objects.sampler is None and options.sampler == "bounds":
        mixed = options.mix < 1 or "mix" in options.schedule
        attack = search if mixed else None
        samplers = [sampler := Bounds(options.bound_method, attack=attack, mix=options.mix)]
    logic = objects.logic or options.logic
    compiled = compile_spec(
        options.spec,
        logic=logic,
        samplers=sampler,
        bounds=options.bounds,
        allow_vacuous=options.allow_vacuous,
    )
    weight, start = options.weight.get(name, 1.0), options.start.get(name, 0.0)
    return Term(compiled[name], samplers, weight, start, whole)
