"""How a node's value is laid out: [cases, *its free axes, *its shape].

The first dimension has one entry for each case of the enclosing quantifier, or one for all.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import torch
from torch import Tensor

from dllogic.core.graph import Axis

type Move = Callable[[Tensor], Tensor]


@dataclass(frozen=True)
class Squeeze:
    dim: int

    def __call__(self, value: Tensor) -> Tensor:
        return value.squeeze(self.dim)


@dataclass(frozen=True)
class Unsqueeze:
    """A function that can be seen to undo a `Squeeze`."""

    dim: int

    def __call__(self, value: Tensor) -> Tensor:
        return value.unsqueeze(self.dim)


def arranging(source: Sequence[Axis], target: Sequence[Axis], trailing: int = 0) -> Move | None:
    """A view that puts the source axes where the target has them, or None if they are there.

    The target's other axes, and `trailing` last dimensions, get size 1. If the target names an
    axis twice, the inner binding is the one meant.
    """
    places = {axis: place for place, axis in enumerate(target)}
    wanted = [places[axis] for axis in source]
    order = sorted(range(len(source)), key=wanted.__getitem__)
    blanks = [1 + place for place in range(len(target)) if place not in wanted] + [-1] * trailing
    permuted = order != sorted(order)
    if not permuted and not blanks:
        return None

    if len(blanks) == 1 and not permuted:
        return Unsqueeze(blanks[0])

    def move(value: Tensor) -> Tensor:
        if permuted:
            value = value.permute(0, *(1 + k for k in order), *range(1 + len(order), value.dim()))
        for dim in blanks:
            value = value.unsqueeze(dim)
        return value

    return move


def spreading(source: Sequence[Axis], target: Sequence[Axis], rank: int = 0) -> Move | None:
    """As `arranging`, but the new axes have their full size. `rank` is that of the node's shape."""
    move = arranging(source, target)
    if move is None or len(source) == len(target):
        return move
    sizes = (-1, *(axis.size for axis in target), *[-1] * rank)
    return lambda value: move(value).expand(sizes)


def joined(values: Sequence[Tensor], dim: int) -> Tensor:
    """Concatenate values of which some may be shared by all cases."""
    if len(values) == 1:
        return values[0]
    return torch.cat(same_cases(values), dim)


def same_cases(values: Sequence[Tensor]) -> list[Tensor]:
    cases = max([value.shape[0] for value in values])
    return [v if v.shape[0] == cases else v.expand(cases, *v.shape[1:]) for v in values]


def gathering(
    tensor_axes: Sequence[Axis], index_axes: Sequence[Axis], rest: Sequence[int]
) -> tuple[Move, Callable[[Tensor, Tensor], Tensor], Move | None]:
    """`tensor ! index` for any index: how to prepare the index, gather, and finish.

    The axes that only the index has are gathered along, so the tensor is never expanded.
    """
    extra = [axis for axis in index_axes if axis not in tensor_axes]
    dim, both = 1 + len(tensor_axes), [*tensor_axes, *extra]
    spread, back = spreading(index_axes, both), arranging(both, sorted(both))

    def prepare(index: Tensor) -> Tensor:
        index = spread(index) if spread else index
        index = index.flatten(dim) if extra else index.unsqueeze(dim)
        return index[(..., *[None] * len(rest))].expand(*index.shape, *rest) if rest else index

    def gather(tensor: Tensor, index: Tensor) -> Tensor:
        if tensor.shape[0] != index.shape[0]:
            tensor, index = same_cases([tensor, index])
        return tensor.gather(dim, index)

    def finish(picked: Tensor) -> Tensor:
        picked = picked.unflatten(dim, [axis.size for axis in extra])
        return back(picked) if back else picked

    return prepare, gather, finish if len(extra) > 1 else back if extra else Squeeze(dim)
