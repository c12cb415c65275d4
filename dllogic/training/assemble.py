"""Make the job for a spec over tensors: bind its resources and settle every open option."""

from collections.abc import Collection, Mapping
from copy import deepcopy
from dataclasses import replace
from typing import Any

import torch
from torch import Tensor, nn
from torch.utils.data import DataLoader

from dllogic.api import Property, Spec, compile_spec
from dllogic.errors import BindingError, InputError
from dllogic.formats.resources import parse_parameter
from dllogic.training import data
from dllogic.training.choices import (
    Objects,
    check_names,
    make_task,
    make_term,
    search_steps,
    settled,
    with_task,
)
from dllogic.training.guard import LONG_SEARCH
from dllogic.training.job import Term
from dllogic.training.networks import fitted, initialise_for_bounds, make_network, shape_of
from dllogic.training.options import Options
from dllogic.training.rows import Batch, Stream, check_lengths
from dllogic.training.schedules import RADIUS
from dllogic.training.tensor_job import TensorJob
from dllogic.typecheck.signatures import Resource
from dllogic.vision import NETWORKS, SAMPLE

_IMAGE_RADIUS = 0.1


def build_job(options: Options, objects: Objects | None = None) -> TensorJob:
    objects = objects or Objects()
    torch.manual_seed(options.seed)
    spec = compile_spec(options.spec)
    properties = _chosen(spec, options)
    used = {name: resource for p in properties for name, resource in p.resources.items()}
    datasets = {
        name: r for name, r in spec.resources.items() if name in used and r.kind == "dataset"
    }
    options, columns, test = _columns(spec, datasets, options, objects)
    split = _split(columns, test, properties, datasets, options, objects)
    if isinstance(objects.data, DataLoader) and objects.data.batch_size:
        options = replace(options, batch_size=objects.data.batch_size)
    if options.data is not None and RADIUS in used:
        options = replace(options, parameter={RADIUS: _IMAGE_RADIUS} | options.parameter)

    parameters = _parameters(spec, options)
    sizes = data.sizes_in({**columns, **split.seen}, datasets)
    sizes |= {name: value for name, value in parameters.items() if type(value) is int}
    originals = _networks(spec, used, options, objects, sizes, parameters)
    shapes = {name: shape_of(used[name].inputs, sizes) for name in originals}
    networks = {
        name: fitted(network, shapes[name], shape_of(used[name].outputs, sizes))
        for name, network in originals.items()
    }
    trained = {
        name: network
        for name, network in originals.items()
        if isinstance(network, nn.Module) and name not in options.frozen
    }
    module = next(iter(trained.values())) if len(trained) == 1 else nn.ModuleList(trained.values())
    if not any(p.requires_grad for p in module.parameters()):
        raise InputError("there is nothing to train: no network has a trainable parameter")
    whole = {name: column for name, column in columns.items() if name not in split.seen}
    resources = {**parameters, **networks, **whole}
    _check_bound(used, {*resources, *split.seen})

    options = with_task(options, objects, used, split.seen, sizes)
    task = make_task(options, objects, module, networks, split.seen, shapes)
    options = settled(options, objects, spec, split, task)
    terms = [_term(p, options, objects, columns, split) for p in properties]
    for term in terms:  # so that a fault is named by its row in the data, and not in a batch
        term.bind({**resources, **split.seen, **columns})
    return TensorJob(
        options=options,
        source=spec.source.text,
        module=module,
        terms=terms,
        resources=resources,
        rows=split.rows,
        held_out=split.held_out,
        test=split.test,
        seen=split.seen,
        datasets=datasets,
        shapes=shapes,
        trained=trained,
        task=task,
    )


def _task_columns(options: Options) -> list[str]:
    return [name for name in (options.inputs, options.targets) if name]


def _columns(
    spec: Spec, datasets: Mapping[str, Resource], options: Options, objects: Objects
) -> tuple[Options, Batch, Batch]:
    """The data sets in memory, any test images, and the options that name those as the task's."""
    given = {**options.dataset, **objects.dataset}
    if objects.task is None:
        check_names(given, [*_of_kind(spec, "dataset"), *_task_columns(options)], "data set")
    columns = {name: data.as_column(value, datasets.get(name)) for name, value in given.items()}
    source = options.data or (SAMPLE if datasets and not columns else None)
    if source is None or objects.data is not None:
        return options, columns, {}
    images, test = data.image_columns(
        source, {k: r for k, r in datasets.items() if k not in columns}
    )
    inputs, targets = images
    named = {"inputs": options.inputs or inputs, "targets": options.targets or targets}
    return options.updated(named | {"data": source}), {**images, **columns}, test


def _split(
    columns: Batch,
    test: Batch,
    properties: list[Property],
    datasets: Mapping[str, Resource],
    options: Options,
    objects: Objects,
) -> data.Split:
    loaded = [n for n in dict.fromkeys([*datasets, *_task_columns(options)]) if n not in columns]
    if isinstance(objects.test, Mapping):
        given = {**options.test, **objects.test}
        check_names(given, [*columns, *loaded], "data set")
        test = {**test, **{k: data.as_column(v, datasets.get(k)) for k, v in given.items()}}
    else:
        test = data.first_rows(objects.test, loaded, max(options.evaluation_rows, 1))
    guarded = options.guard and options.sampler == "pgd" and objects.sampler is None
    guarded &= 0 < search_steps(options, options.warm_start) < LONG_SEARCH
    if objects.data is None:
        by_row = _by_row(columns, properties, datasets, options, objects.task is not None)
        split = data.split_columns({name: columns[name] for name in by_row}, test, options, guarded)
    else:
        split = data.split_loader(objects.data, loaded, test, options, guarded)
    if test and (missing := [name for name in split.seen if name not in test]):
        raise InputError(f"`test` gives no rows for `{missing[0]}`")
    seen, held_out, test = (
        {k: data.squeezed(v, datasets.get(k)) for k, v in part.items() if k in split.seen}
        for part in split[1:]
    )
    check_lengths(test)
    return data.Split(split.rows, seen, held_out, test)


def _check_bound(used: Mapping[str, Resource], bound: Collection[str]) -> None:
    for name, resource in used.items():
        if name not in bound and not resource.inferred:
            flag = f"-p {name}:VALUE" if resource.kind == "parameter" else f"-d {name}:FILE"
            message = f"the {resource.kind} `{name}` is not bound"
            raise BindingError(message, resource.span, f"give it with {flag}")


def _term(
    p: Property, options: Options, objects: Objects, columns: Batch, split: data.Split
) -> Term:
    in_batches = [name for name in p.resources if name in split.seen]
    cut = in_batches if p.name in options.per_batch else p.batched
    can_cut = all(name in split.seen for name in cut)
    whole = [name for name in in_batches if name not in cut or not can_cut]
    if absent := [name for name in whole if name not in columns]:
        raise BindingError(
            f"`{p.name}` reads `{absent[0]}` whole, so it cannot come in batches",
            p.resources[absent[0]].span,
            f"bind it as a tensor, or to relate each batch's rows set per_batch={p.name!r}",
        )
    has_ids = len(in_batches) > len(whole) and not isinstance(split.rows, Stream)
    return make_term(p.name, options, objects, has_ids, {name: columns[name] for name in whole})


def _of_kind(spec: Spec, kind: str) -> list[str]:
    return [name for name, resource in spec.resources.items() if resource.kind == kind]


def _chosen(spec: Spec, options: Options) -> list[Property]:
    named = [*options.property, *options.weight, *options.start, *options.per_batch]
    check_names(named, spec, "property")
    if not spec:
        raise InputError(f"{options.spec} declares no property")
    return [spec[name] for name in dict.fromkeys(options.property or spec)]


def _by_row(
    columns: Batch,
    properties: list[Property],
    datasets: Collection[str],
    options: Options,
    custom_task: bool,
) -> list[str]:
    """The columns to cut into batches. Any of another length than the task's stay whole."""
    names = [name for name in _task_columns(options) if name in columns]
    names += [name for name in columns if custom_task and name not in datasets]
    tied = set(names)
    for p in properties:
        read = p.resources if p.name in options.per_batch else p.batched
        cut = sorted(name for name in read if name in columns)
        if not all(isinstance(columns[name], Tensor) for name in cut):
            continue  # records stay whole
        check_lengths({name: columns[name] for name in cut})
        names += cut
    if not names:
        return []
    count = len(columns[names[0]]) if tied else max(len(columns[name]) for name in names)
    return [name for name in dict.fromkeys(names) if name in tied or len(columns[name]) == count]


def _parameters(spec: Spec, options: Options) -> dict[str, Any]:
    given = options.parameter
    check_names(given, _of_kind(spec, "parameter"), "parameter")
    return {name: parse_parameter(spec.resources[name], str(v)) for name, v in given.items()}


def _networks(
    spec: Spec,
    used: Mapping[str, Resource],
    options: Options,
    objects: Objects,
    sizes: Mapping[str, int],
    parameters: Mapping[str, Any],
) -> dict[str, Any]:
    given = {**options.network, **objects.network}
    check_names([*given, *options.frozen], _of_kind(spec, "network"), "network")
    check_names([options.model], NETWORKS, "built-in network")
    networks = {}
    for name, resource in used.items():
        if resource.kind == "network":
            if name not in given and options.data is None:
                hint = f"give it with -n {name}:FILE.onnx, module:factory or a name such as mlp32"
                raise BindingError(f"the network `{name}` is not bound", resource.span, hint)
            network = given.get(name, options.model)
            networks[name] = make_network(resource, network, sizes)
            if options.init == "certified" and isinstance(network, str) and network in NETWORKS:
                initialise_for_bounds(networks[name], parameters.get(RADIUS, 0.0))
            if name in options.frozen and isinstance(networks[name], nn.Module):
                networks[name] = deepcopy(networks[name]).eval().requires_grad_(False)
    return networks
