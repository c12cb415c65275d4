"""Bind data sets and parameters: convert them to tensors, and check them against their types."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor

from dllogic.api.shapes import described, fit
from dllogic.core.graph import Shape
from dllogic.errors import BindingError
from dllogic.lowering.context import Texts
from dllogic.typecheck.signatures import Port, Resource, Sort


def read_port(declared: Resource, port: Port, given: Any, texts: Texts) -> Tensor:
    """One port of a bound value, in its own shape and precision."""
    try:
        for field in port.path:
            given = given[field] if isinstance(given, Mapping) else getattr(given, field)
    except (KeyError, AttributeError) as error:
        raise _misfit(
            declared, f"has no field `{'.'.join(port.path)}`", "give a dict of its fields"
        ) from error
    try:
        is_text = port.sort is Sort.TEXT
        tensor = _text_numbers(given, len(port.dims), texts) if is_text else _tensor(given)
    except (TypeError, ValueError, RuntimeError) as error:
        wanted = "strings" if port.sort is Sort.TEXT else "numbers"
        raise _misfit(declared, f"must hold {wanted}, of one shape: {error}") from error
    # A search differentiates through its data, which tensors made in inference mode forbid.
    return tensor.clone() if tensor.is_inference() else tensor


def _tensor(given: Any) -> Tensor:
    if isinstance(given, Tensor):
        return given
    if isinstance(given, float):
        return torch.scalar_tensor(given, dtype=torch.float64)
    if isinstance(given, Sequence) and given and isinstance(given[0], Tensor):
        return torch.stack(list(given))
    array = np.asarray(given)
    if array.dtype.kind not in "biuf":
        raise TypeError(f"it is a {type(given).__name__}")
    # Always a copy: torch takes neither a read-only array, nor a big-endian or a reversed one.
    return torch.from_numpy(
        array.astype(array.dtype.newbyteorder("=") if array.dtype.kind in "bf" else np.int64)
    )


def _text_numbers(given: Any, rank: int, texts: Texts) -> Tensor:
    def numbers(value: Any, depth: int) -> Any:
        if depth and not isinstance(value, str):
            return [numbers(part, depth - 1) for part in value]
        item = tuple(value) if isinstance(value, list) else value
        if depth or not all(
            isinstance(s, str) for s in (item if isinstance(item, tuple) else [item])
        ):
            raise TypeError(
                f"found {value!r:.40} where {'a sequence' if depth else 'a string'} belongs"
            )
        return texts.number(item)

    return torch.tensor(numbers(given, rank), dtype=torch.long)


def natural(declared: Resource, given: Any) -> int:
    tensor = read_port(declared, declared.outputs[0], given, Texts())
    if tensor.numel() != 1 or not (tensor >= 0 and tensor % 1 == 0):
        raise _misfit(declared, f"must be a natural number, not {given!r:.40}")
    return int(tensor)


def shape_of(declared: Resource, port: Port, tensor: Tensor, sizes: dict[str, int]) -> Shape:
    """The declared shape, if the tensor has it. Sizes that it fixes are added to `sizes`."""
    before = dict(sizes)
    shape = fit(port.dims, tensor.shape, sizes)
    if shape is None:
        wanted = described(port.dims, before)
        raise _misfit(
            declared, f"has the shape {list(tensor.shape)}, but the spec declares {wanted}"
        )
    return shape


def typed(
    declared: Resource, port: Port, tensor: Tensor, sizes: Mapping[str, int], dtype: torch.dtype
) -> Tensor:
    """The tensor in the dtype of its sort, once its values are known to belong to it."""
    if port.sort is Sort.REAL:
        return tensor.to(dtype)
    if port.sort is Sort.TEXT or not tensor.numel():
        return tensor.long()
    limit = 2 if port.sort is Sort.BOOL else port.limit.value(sizes) if port.limit else 2**62
    whole = tensor.long()
    low, high = map(int, whole.aminmax())
    if low < 0 or high >= limit or (tensor.is_floating_point() and not torch.equal(whole, tensor)):
        wrong = ((whole < 0) | (whole >= limit) | (whole != tensor)).nonzero()[0].tolist()
        row = f" in row {wrong[0]}" if wrong else ""
        kind = f"Index {limit}" if port.limit else "Bool" if port.sort is Sort.BOOL else "Nat"
        hint = f"its values run from 0 to {limit - 1}" if port.limit else None
        raise _misfit(
            declared,
            f"holds {tensor[tuple(wrong)].item()}{row}, which is not of type `{kind}`",
            hint,
        )
    return whole.bool() if port.sort is Sort.BOOL else whole


def _misfit(declared: Resource, problem: str, hint: str | None = None) -> BindingError:
    kind = "data set" if declared.kind == "dataset" else declared.kind
    return BindingError(f"the {kind} `{declared.name}` {problem}", declared.span, hint)
