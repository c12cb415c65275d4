"""Make the job for a spec over tensors: bind its resources and settle every open option."""

from __future__ import annotations

from collections.abc import Collection, Mapping
from dataclasses import replace
from typing import Any

import torch
from torch import Tensor, nn

from dllogic.api import Property, Spec, compile_spec
from dllogic.errors import BindingError, InputError
from dllogic.formats.resources import parse_parameter
from dllogic.training import data
from dllogic.training.choices import Objects, check_names, make_task, make_term, settled, with_task
from dllogic.training.guard import LONG_SEARCH
from dllogic.training.networks import fitted, initialise_for_bounds, make_network, shape_of
from dllogic.training.options import Options
from dllogic.training.rows import Batch, Stream, Table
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
    used = {name: spec.resources[name] for p in properties for name in p.resources}
    datasets = {name: r for name, r in used.items() if r.kind == "dataset"}
    given = {**options.dataset, **objects.dataset}
    task_columns = [name for name in (options.inputs, options.targets) if name]
    if objects.task is None:
        check_names(given, [*_of_kind(spec, "dataset"), *task_columns], "data set")
    columns = {name: data.as_column(value, datasets.get(name)) for name, value in given.items()}

    test: Batch = {}
    unbound = {name: r for name, r in datasets.items() if name not in columns}
    if options.data is None and objects.data is None and unbound and not columns:
        options = replace(options, data=SAMPLE)
    if options.data is not None and objects.data is None:
        images, test = data.image_columns(options.data, unbound)
        columns = {**images, **columns}
        inputs, targets = images
        options = replace(
            options, inputs=options.inputs or inputs, targets=options.targets or targets
        )
        if RADIUS in used:
            options = replace(options, parameter={RADIUS: _IMAGE_RADIUS} | options.parameter)
    task_columns = [name for name in (options.inputs, options.targets) if name]
    streamed = list(dict.fromkeys([*unbound, *task_columns]))
    streamed = [name for name in streamed if name not in columns]
    if isinstance(objects.test, Mapping):
        given_test = {**options.test, **objects.test}
        check_names(given_test, [*columns, *streamed], "data set")
        test = {**test, **{k: data.as_column(v, datasets.get(k)) for k, v in given_test.items()}}
    else:
        test = data.first_rows(objects.test, streamed, max(options.evaluation_rows, 1))

    guarded = options.guard and options.sampler == "pgd" and objects.sampler is None
    guarded &= (options.search_steps or (1 if options.warm_start else LONG_SEARCH)) < LONG_SEARCH
    if objects.data is None:
        by_row = _by_row(columns, properties, datasets, options, objects.task is not None)
        split = data.split_columns({name: columns[name] for name in by_row}, test, options, guarded)
    else:
        split = data.split_loader(objects.data, streamed, test, options, guarded)
        if isinstance(objects.data, torch.utils.data.DataLoader) and objects.data.batch_size:
            options = replace(options, batch_size=objects.data.batch_size)
    seen = {name: data.squeezed(column, datasets.get(name)) for name, column in split.seen.items()}
    if test and (missing := [name for name in seen if name not in test]):
        raise InputError(f"`test` gives no rows for `{missing[0]}`")
    if test:
        Table(test)

    parameters = _parameters(spec, options)
    sizes = data.sizes_in({**columns, **seen}, datasets)
    sizes |= {name: value for name, value in parameters.items() if type(value) is int}
    originals = _networks(spec, used, options, objects, sizes, parameters)
    shapes = {name: shape_of(used[name].inputs, sizes) for name in originals}
    networks = {
        name: fitted(network, shapes[name], shape_of(used[name].outputs, sizes))
        for name, network in originals.items()
    }
    whole = {name: column for name, column in columns.items() if name not in seen}
    resources = {**parameters, **networks, **whole}
    for name, resource in used.items():
        if name not in resources and name not in seen and not resource.inferred:
            flag = "-p" if resource.kind == "parameter" else "-d"
            hint = f"give it with {flag} {name}:{'VALUE' if flag == '-p' else 'FILE'}"
            raise BindingError(f"the {resource.kind} `{name}` is not bound", resource.span, hint)

    modules = {name: net for name, net in originals.items() if isinstance(net, nn.Module)}
    module = next(iter(modules.values())) if len(modules) == 1 else nn.ModuleDict(modules)
    if not any(p.requires_grad for p in module.parameters()):
        raise InputError("there is nothing to train: no network has a trainable parameter")
    options = with_task(options, objects, used, seen, sizes)
    task = make_task(options, objects, module, networks, seen, shapes)
    options = settled(options, objects, spec, split, task)
    terms = []
    for name in (p.name for p in properties):
        by_row = [column for column in spec[name].resources if column in seen]
        cut = by_row if name in options.per_batch else spec[name].batched
        stays = [c for c in by_row if c not in cut or any(o not in seen for o in cut)]
        if absent := [column for column in stays if column not in columns]:
            raise BindingError(
                f"`{name}` reads `{absent[0]}` whole, so it cannot come in batches",
                datasets[absent[0]].span,
                f"bind it as a tensor, or to relate each batch's rows set per_batch={name!r}",
            )
        warm = len(by_row) > len(stays) and not isinstance(split.rows, Stream)
        terms.append(make_term(name, options, objects, warm, {c: columns[c] for c in stays}))
    return TensorJob(
        options=options,
        source=spec.source.text,
        module=module,
        terms=terms,
        resources=resources,
        rows=split.rows,
        held_out={k: data.squeezed(c, datasets.get(k)) for k, c in split.held_out.items()},
        test={k: data.squeezed(c, datasets.get(k)) for k, c in split.test.items() if k in seen},
        seen=seen,
        datasets=datasets,
        shapes=shapes,
        task=task,
    )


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
    names = [name for name in (options.inputs, options.targets) if name in columns]
    names += [name for name in columns if custom_task and name not in datasets]
    tied = set(names)
    for p in properties:
        read = p.resources if p.name in options.per_batch else p.batched
        cut = sorted(name for name in read if name in columns)
        if not all(isinstance(columns[name], Tensor) for name in cut):
            continue  # records stay whole
        Table({name: columns[name] for name in cut})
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
    check_names(given, _of_kind(spec, "network"), "network")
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
    return networks
