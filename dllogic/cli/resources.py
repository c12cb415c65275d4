"""The flags that bind a spec's resources, shared by the commands that run a spec."""

from __future__ import annotations

import json
import math
from argparse import ArgumentParser, ArgumentTypeError, Namespace
from collections.abc import Iterable, Mapping
from importlib import import_module
from pathlib import Path
from typing import TYPE_CHECKING, Any

from dllogic.errors import BindingError, InputError, did_you_mean
from dllogic.typecheck.signatures import Port, Resource, Sort

if TYPE_CHECKING:
    from dllogic.api import Property, Spec

_FLAGS = {"network": "-n", "neighbourhood": "-n", "dataset": "-d", "parameter": "-p"}


def add_resource_arguments(parser: ArgumentParser) -> None:
    group = parser.add_argument_group("resources")

    def repeated(*flags: str, **options: Any) -> None:
        group.add_argument(*flags, action="append", default=[], **options)

    repeated("-n", "--network", metavar="NAME:FILE", help="an ONNX file, or module:factory")
    repeated(
        "-d",
        "--dataset",
        metavar="NAME:FILE",
        help="an IDX, NumPy, CSV or Parquet file, as in xs:set.npz#images#rows=:100#scale=1/255",
    )
    repeated("-p", "--parameter", metavar="NAME:VALUE", help="such as epsilon:8/255")
    repeated("-y", "--property", metavar="NAME", help="only this property (default: all)")
    repeated(
        "--bounds", type=_bounds, metavar="NAME:LOW,HIGH", help="bounds for a variable left open"
    )
    group.add_argument(
        "--data",
        metavar="NAME|PATH",
        help="test images and labels, bound by type: mnist-sample, mnist, fashion-mnist or an IDX "
        "folder, with an optional #rows=:100",
    )
    group.add_argument(
        "--allow-vacuous", action="store_true", help="accept rows whose region is empty"
    )


def compile_from_arguments(args: Namespace) -> Spec:
    from dllogic.api import compile_spec

    return compile_spec(args.spec, bounds=dict(args.bounds), allow_vacuous=args.allow_vacuous)


def chosen_properties(spec: Mapping[str, Property], names: Iterable[str]) -> list[Property]:
    """The properties that `-y` names, or else all of them."""
    for name in names:
        if name not in spec:
            hint = did_you_mean(name, spec) or f"the properties are {', '.join(spec) or 'none'}"
            raise InputError(f"there is no property `{name}`: {hint}")
    if not spec:
        raise InputError("the spec declares no @property")
    return [spec[name] for name in dict.fromkeys(names or spec)]


def resources_from_arguments(declared: Mapping[str, Resource], args: Namespace) -> dict[str, Any]:
    """Load what -n, -d, -p and --data name."""
    references: dict[str, str] = {}
    for flag, texts in (("-n", args.network), ("-d", args.dataset), ("-p", args.parameter)):
        for text in texts:
            name, reference = split_binding(declared, flag, text)
            if name in references:
                raise InputError(f"`{name}` is bound twice")
            references[name] = reference
    values = load_resources(declared, references)
    if args.data:
        unbound = [resource for name, resource in declared.items() if name not in values]
        values |= _test_images(unbound, args.data)
    return values


def split_binding(declared: Mapping[str, Resource], flag: str, text: str) -> tuple[str, str]:
    """`NAME:VALUE` or `NAME=VALUE`. Where the flag fits one resource only, VALUE alone will do."""
    fitting = [n for n, r in declared.items() if _FLAGS[r.kind] == flag and not r.inferred]
    name, _, value = text.replace("=", ":", 1).partition(":")
    value, root = text[len(name) + 1 :], name.partition(".")[0]
    is_field = root in declared and any(_field(root, p) == name for p in declared[root].outputs)
    if value and (name in declared or is_field):
        if (right := _FLAGS[declared[root].kind]) != flag:
            raise InputError(f"`{root}` is a {declared[root].kind}: bind it with {right}")
        return name, value
    looks_named = name.isidentifier() and value and len(name) > 1
    if len(fitting) == 1 and not looks_named and not (value and flag == "-p"):
        return fitting[0], text
    if not value:
        raise InputError(f"write {flag} {text} as NAME:VALUE, for one of: {', '.join(fitting)}")
    hint = did_you_mean(name, declared) or f"{flag} binds {', '.join(fitting) or 'nothing here'}"
    raise InputError(f"the spec has no resource `{name}`: {hint}")


def load_resources(
    declared: Mapping[str, Resource], references: Mapping[str, Any], base: Path = Path()
) -> dict[str, Any]:
    """The value of each reference. `record.field` names one field of a data set of records."""
    values: dict[str, Any] = {}
    for name, reference in references.items():
        root, *path = name.split(".")
        if root not in declared:
            hint = did_you_mean(root, declared) or f"its resources are {', '.join(declared)}"
            raise InputError(f"the spec has no resource `{root}`: {hint}")
        resource, record = declared[root], values
        if path:
            ports = tuple(p._replace(path=()) for p in resource.outputs if _field(root, p) == name)
            if not ports or root in references:
                raise InputError(f"`{name}` is no field of `{root}`, or is bound twice")
            resource = resource._replace(outputs=ports)
        *parents, key = root, *path
        for parent in parents:
            record = record.setdefault(parent, {})
        record[key] = load_resource(resource, reference, base)
    return values


def load_resource(resource: Resource, reference: Any, base: Path = Path()) -> Any:
    if resource.kind == "parameter":
        return parse_parameter(resource, reference) if isinstance(reference, str) else reference
    if any(port.sort is Sort.TEXT for port in resource.inputs + resource.outputs):
        return import_module("dllogic.text").load_resource(resource, reference, base)
    if resource.kind == "network":
        from dllogic.formats.networks import load_network

        return load_network(reference, base)
    if any(port.path for port in resource.outputs):
        # Each field of a record is the column, or the array of an archive, with its name.
        fields = {
            _field(resource.name, port): f"{reference}#{'.'.join(port.path)}"
            for port in resource.outputs
        }
        return load_resources({resource.name: resource}, fields, base)[resource.name]
    return _load_tensor(resource.outputs[0], reference, base)


def parse_parameter(resource: Resource, text: str) -> Any:
    """A number or a ratio, True or False, or a tensor as a nested list."""
    port = resource.outputs[0]
    try:
        if port.sort is Sort.TEXT:
            return text
        if port.dims or port.path:
            return json.loads(text)
        if port.sort is Sort.BOOL:
            return {"true": True, "false": False}[text.strip().casefold()]
        return int(text) if port.sort is Sort.INDEX else parse_real(text)
    except (KeyError, ValueError, RecursionError):
        example = {Sort.REAL: "0.1 or 8/255", Sort.INDEX: "3", Sort.BOOL: "True"}[port.sort]
        raise BindingError(
            f"`{text}` is no value for the parameter `{resource.name}`",
            resource.span,
            f"write it like {'[1, 2]' if port.dims else example}",
        ) from None


def parse_real(text: str) -> float:
    above, slash, below = text.partition("/")
    divisor = float(below) if slash else 1.0
    if not divisor or not math.isfinite(value := float(above) / divisor):
        raise ValueError(text)
    return value


def image_resources(resources: Iterable[Resource]) -> tuple[Resource, Resource | None]:
    """The one data set of real tensors, and the one of indices if there is one."""
    plain = [r for r in resources if r.kind == "dataset" and len(r.outputs) == 1]
    images = [r for r in plain if r.outputs[0].sort is Sort.REAL and len(r.outputs[0].dims) > 1]
    labels = [r for r in plain if r.outputs[0].sort is Sort.INDEX and len(r.outputs[0].dims) == 1]
    if len(images) != 1 or len(labels) > 1:
        found = ", ".join(f"`{resource.name}`" for resource in images + labels) or "none"
        raise InputError(
            "--data needs one unbound data set of images and at most one of labels; "
            f"the spec has {found}. Bind the others with -d."
        )
    return images[0], labels[0] if labels else None


def _test_images(unbound: list[Resource], reference: str) -> dict[str, Any]:
    from dllogic.formats.data import parse_reference
    from dllogic.vision import load_images

    images, labels = image_resources(unbound)
    source = parse_reference(reference)
    if source._replace(rows=slice(None)) != type(source)(source.path):
        raise InputError(f"--data {reference}: the only option here is #rows=START:STOP")
    loaded = load_images(str(source.path))
    values = {images.name: _fitted(images.outputs[0], loaded.test_images[source.rows])}
    if not len(values[images.name]):
        raise InputError(f"--data {reference} picks none of the {len(loaded.test_images)} rows")
    return values | ({labels.name: loaded.test_labels[source.rows]} if labels else {})


def _load_tensor(port: Port, reference: str, base: Path) -> Any:
    import torch

    from dllogic.formats.data import load_dataset

    array = load_dataset(reference, base)
    if array.dtype.kind in "iu":
        array = array.astype(
            "float32" if port.sort is Sort.REAL and array.itemsize < 4 else "int64"
        )
    tensor = torch.from_numpy(array)
    # Tables hold only floats. What is not a whole number stays, for the binding to report.
    if port.sort is Sort.INDEX and tensor.is_floating_point() and not tensor.frac().any():
        tensor = tensor.long()
    if port.sort is Sort.BOOL and ((tensor == 0) | (tensor == 1)).all():
        tensor = tensor.bool()
    return _fitted(port, tensor)


def _fitted(port: Port, tensor: Any) -> Any:
    """Fold flat rows, such as the 784 columns of a CSV, or flatten rows for a flat declaration."""
    if any(size.names for size in port.dims[1:]) or 2 not in (tensor.ndim, len(port.dims)):
        return tensor
    row = [size.value({}) for size in port.dims[1:]]
    return tensor.reshape(len(tensor), *row) if math.prod(row) == tensor[:1].numel() else tensor


def _field(name: str, port: Port) -> str:
    return ".".join((name, *port.path))


def _bounds(text: str) -> tuple[str, tuple[float, float]]:
    name, _, ends = text.replace("=", ":", 1).partition(":")
    try:
        low, high = map(parse_real, ends.split(","))
    except ValueError:
        raise ArgumentTypeError(f"write `{text}` as NAME:LOW,HIGH, such as x:0,1") from None
    return name, (low, high)
