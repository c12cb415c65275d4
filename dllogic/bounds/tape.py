"""The part of a traced function that does not depend on the point, kept so that it can be rerun.

It is recorded on one row. `torch.vmap` reruns it on any number of rows, whatever sizes the
function baked into its calls.
"""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import torch
from torch import Tensor


class Unsupported(Exception):
    """The function does something that has no sound rule. The message names it."""


@dataclass(frozen=True, eq=False)
class Slot:
    """A tensor that does not depend on the point."""

    source: Tensor | None = None  # the tensor itself, unless it is data or is computed by a call
    fixed: bool = False  # whether it depends on neither data nor parameters
    per_row: bool = False  # whether it depends on data


def substitute(tree: Any, kind: type, replace: Callable[[Any], Any]) -> Any:
    """A copy of nested arguments, with each instance of `kind` replaced."""
    if isinstance(tree, kind):
        return replace(tree)
    if isinstance(tree, dict):
        return {key: substitute(item, kind, replace) for key, item in tree.items()}
    if isinstance(tree, list | tuple):
        items = [substitute(item, kind, replace) for item in tree]
        return getattr(tree, "_make", list if isinstance(tree, list) else tuple)(items)
    return tree


def map_tensors(function: Callable[[Tensor], Tensor], tree: Any) -> Any:
    return substitute(tree, Tensor, function)


def instances(tree: Any, kind: type) -> Iterator[Any]:
    """The instances of `kind` in nested arguments."""
    if isinstance(tree, kind):
        yield tree
    elif isinstance(tree, list | tuple | dict):
        for item in tree.values() if isinstance(tree, dict) else tree:
            yield from instances(item, kind)


class Call(NamedTuple):
    function: Callable[..., Any]
    arguments: tuple[tuple[Any, ...], dict[str, Any]]
    results: tuple[Slot, ...]
    in_place: bool

    def run(self, values: dict[Slot, Tensor]) -> None:
        args, kwargs = substitute(self.arguments, Slot, lambda slot: values.get(slot, slot.source))
        if self.in_place:
            # Adding zeros made from the other operands gives the copy their batch axis in vmap.
            result = args[0].clone()
            for other in instances((args[1:], kwargs), Tensor):
                result = result + other.new_zeros((), dtype=result.dtype)
            self.function(result, *args[1:], **kwargs)
        else:
            result = self.function(*args, **kwargs)
        values.update(zip(self.results, instances(result, Tensor), strict=True))


@dataclass(frozen=True)
class Tape:
    data: tuple[Slot, ...]
    calls: list[Call] = field(default_factory=list)
    wanted: tuple[Slot, ...] = ()

    def computing(self, slots: Iterable[Slot]) -> Tape:
        """The tape cut down to what the given slots need."""
        wanted = tuple(dict.fromkeys(slots))
        needed, calls = set(wanted), []
        for call in reversed(self.calls):
            if needed.intersection(call.results):
                calls.append(call)
                needed.update(instances(call.arguments, Slot))
        return Tape(self.data, calls[::-1], wanted)

    def run(self, data: Sequence[Tensor]) -> dict[Slot, Tensor]:
        """The wanted slots, each with a new leading axis for the rows."""
        shared = {slot: slot.source for slot in self.wanted if slot.source is not None}
        for call in self.calls:
            if not call.results[0].per_row:
                call.run(shared)
        varying = [slot for slot in self.wanted if slot.per_row]

        def one_row(*row: Tensor) -> list[Tensor]:
            values = shared | dict(zip(self.data, row, strict=True))
            for call in self.calls:
                if call.results[0].per_row:
                    call.run(values)
            return [values[slot] for slot in varying]

        results = {slot: shared[slot][None] for slot in self.wanted if not slot.per_row}
        if varying:
            results.update(zip(varying, _over_rows(one_row, data), strict=True))
        return results


def _over_rows(function: Callable[..., list[Tensor]], data: Sequence[Tensor]) -> list[Tensor]:
    if all(len(tensor) == 1 for tensor in data):
        return [result[None] for result in function(*data)]
    axes = tuple(None if len(tensor) == 1 else 0 for tensor in data)
    operands = [tensor if len(tensor) == 1 else tensor[:, None] for tensor in data]
    results: list[Tensor] = torch.vmap(function, axes)(*operands)
    # vmap expands a result that only shared data went into. Keep it shared.
    return [result[:1] if result.stride(0) == 0 else result for result in results]
