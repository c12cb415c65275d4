"""The values of a spec's resources, from the references that flags and config files give."""

import json
import math
from collections.abc import Callable, Iterable, Mapping
from pathlib import Path
from typing import Any

from dllogic.errors import BindingError, InputError, did_you_mean
from dllogic.typecheck.signatures import Port, Resource, Sort


def load_resources(
    declared: Mapping[str, Resource],
    references: Mapping[str, Any],
    base: Path = Path(),
    load_text: Callable[[Resource, Any, Path], Any] | None = None,
) -> dict[str, Any]:
    """The value of each reference. `record.field` names one field of a data set of records.

    `load_text` loads the networks, neighbourhoods and data sets that involve `Text`.
    """
    values: dict[str, Any] = {}
    for name, reference in references.items():
        root, *path = name.split(".")
        if root not in declared:
            hint = did_you_mean(root, declared) or f"its resources are {', '.join(declared)}"
            raise InputError(f"the spec has no resource `{root}`: {hint}")
        resource, record = declared[root], values
        if path:
            ports = tuple(
                p._replace(path=()) for p in resource.outputs if field_name(root, p) == name
            )
            if not ports or root in references:
                raise InputError(f"`{name}` is no field of `{root}`, or is bound twice")
            resource = resource._replace(outputs=ports)
        *parents, key = root, *path
        for parent in parents:
            record = record.setdefault(parent, {})
        load = load_text if load_text and involves_text(resource) else load_resource
        record[key] = load(resource, reference, base)
    return values


def load_resource(resource: Resource, reference: Any, base: Path = Path()) -> Any:
    if resource.kind == "parameter":
        return parse_parameter(resource, reference) if isinstance(reference, str) else reference
    if involves_text(resource):
        hint = "load it with dllogic.text.load_resource"
        raise BindingError(f"`{resource.name}` involves text", resource.span, hint)
    if resource.kind == "network":
        from dllogic.formats.networks import load_network

        return load_network(reference, base)
    if any(port.path for port in resource.outputs):
        # Each field of a record is the column, or the array of an archive, with its name.
        fields = {
            field_name(resource.name, port): f"{reference}#{'.'.join(port.path)}"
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
    except KeyError, ValueError, RecursionError:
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
    return fit_rows(port, tensor)


def fit_rows(port: Port, tensor: Any) -> Any:
    """Fold flat rows, such as the 784 columns of a CSV, or flatten rows for a flat declaration."""
    if any(size.names for size in port.dims[1:]) or 2 not in (tensor.ndim, len(port.dims)):
        return tensor
    row = [size.value({}) for size in port.dims[1:]]
    return tensor.reshape(len(tensor), *row) if math.prod(row) == tensor[:1].numel() else tensor


def field_name(name: str, port: Port) -> str:
    return ".".join((name, *port.path))


def involves_text(resource: Resource) -> bool:
    ports = resource.inputs + resource.outputs
    return resource.kind != "parameter" and any(port.sort is Sort.TEXT for port in ports)
