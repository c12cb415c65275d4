"""A traced function, and the program that it becomes once its data and parameters are read."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import torch
from torch import Tensor

from dllogic.bounds.layers import Layer, Linear, Values, total
from dllogic.bounds.maps import Dense, Scale, dot
from dllogic.bounds.tape import Slot, Tape, map_tensors
from dllogic.geometry.pieces import Rows, take_rows

INPUT = 0

# Linear layers are multiplied out only while the matrices have at most this many entries.
_LARGEST_FOLD = 2**20


class Node(NamedTuple):
    """A flat vector that depends on the point."""

    size: int
    parents: tuple[int, ...]
    constants: tuple[Slot | None, ...]
    build: Callable[..., Layer] | None  # from the constants' values; None for the input
    precision: torch.dtype | None  # what the function rounds the result to; None if it is exact
    nonnegative: bool = False


@dataclass(frozen=True, eq=False)
class Graph:
    """What `trace` returns. It fits any number of rows and reads the live parameters."""

    nodes: Mapping[int, Node]  # parents first, from the input to the output
    tape: Tape

    @property
    def output(self) -> int:
        return max(self.nodes)

    @property
    def width(self) -> int:
        """The elements of all nodes, which is what one pass over one row holds."""
        return sum(node.size for node in self.nodes.values())

    def bind(self, data: Sequence[Tensor], like: Tensor, *, for_reuse: bool = False) -> Program:
        """The layers for these rows of data, in the dtype of `like`.

        Runs of linear layers are multiplied out where that tightens intervals, and in a program
        `for_reuse` wherever it shortens the passes.
        """
        values = {
            slot: value.to(like) if value.is_floating_point() else value.to(like.device)
            for slot, value in self.tape.run(data).items()
        }
        written = {
            name: node.build(*(slot and values[slot] for slot in node.constants))
            for name, node in self.nodes.items()
            if node.build
        }
        layers: dict[int, Layer] = {}
        origins: dict[int, dict[int, Linear]] = {}
        needed = {self.output}
        for name, layer in reversed(written.items()):
            if name not in needed:
                continue
            if isinstance(layer, Linear):
                run = _linear_run(name, written)
                if self._worth_folding(name, run, for_reuse):
                    origins[name], layer = run, self._fold(name, run, like)
                else:
                    origins[name] = {name: layer}
            layers[name] = layer
            needed.update(layer.parents)
        return Program(self, dict(reversed(layers.items())), origins)

    def _worth_folding(self, name: int, run: Mapping[int, Linear], for_reuse: bool) -> bool:
        widest = max(self.nodes[parent].size for layer in run.values() for parent in layer.parents)
        size = self.nodes[name].size
        if len(run) == 1 or size * max(size, widest) > _LARGEST_FOLD:
            return False
        # Scaling before or after one layer maps boxes to boxes, so it loses nothing.
        mixing = [other for other, layer in run.items() if not _only_scales(layer)]
        return (for_reuse and bool(mixing)) or (name in mixing and len(mixing) > 1)

    def _fold(self, name: int, run: dict[int, Linear], like: Tensor) -> Linear:
        identity = torch.eye(self.nodes[name].size, dtype=like.dtype, device=like.device)
        matrices, biases = {name: identity[None]}, []
        for other, layer in reversed(run.items()):
            matrix = matrices.pop(other)
            if layer.bias is not None:
                biases.append(dot(matrix, layer.bias)[:, None])
            for parent, map_ in layer.terms:
                matrices[parent] = total([matrices.get(parent), map_.pull(matrix)])
        terms = tuple((parent, Dense(matrix)) for parent, matrix in matrices.items())
        return Linear(terms, total(biases) if biases else None)


def _only_scales(layer: Linear) -> bool:
    return len(layer.terms) == 1 and isinstance(layer.terms[0][1], Scale)


def _linear_run(name: int, layers: Mapping[int, Layer]) -> dict[int, Linear]:
    """A linear layer and all that lead to it through linear layers alone, parents first."""
    run, frontier = {}, [name]
    while frontier:
        other = frontier.pop()
        if other not in run and isinstance(layer := layers.get(other), Linear):
            run[other] = layer
            frontier.extend(layer.parents)
    return dict(sorted(run.items()))


def ancestry(names: Iterable[int], nodes: Mapping[int, Node] | Mapping[int, Layer]) -> set[int]:
    """The given nodes and all that they depend on."""
    found = set(names)
    for name in sorted(nodes, reverse=True):
        if name in found:
            found.update(nodes[name].parents)
    return found


@dataclass(frozen=True, eq=False)
class Program:
    """A graph's layers, with the constants of some rows in place."""

    graph: Graph
    layers: dict[int, Layer]  # parents first; the input has none
    origins: Mapping[int, Mapping[int, Linear]]  # each linear layer as the function wrote it

    @property
    def output(self) -> int:
        return self.graph.output

    def size(self, name: int) -> int:
        return self.graph.nodes[name].size

    @property
    def width(self) -> int:
        return sum(map(self.size, (INPUT, *self.layers)))

    def is_first(self, name: int) -> bool:
        """Whether a layer is one linear map of the scaled input, so its intervals are exact."""
        layer = self.layers.get(name)
        while isinstance(layer, Linear) and len(layer.terms) == 1:
            name = layer.parents[0]
            layer = self.layers.get(name)
            if isinstance(layer, Linear) and not _only_scales(layer):
                break
        return name == INPUT

    def values(self, points: Tensor) -> Values:
        """Every layer's value at points of shape [S, Q, D]."""
        values = {INPUT: points}
        for name, layer in self.layers.items():
            values[name] = layer.value(values)
        return values

    def take(self, rows: Rows) -> Program:
        layers, origins = map_tensors(lambda x: take_rows(x, rows), (self.layers, self.origins))
        return Program(self.graph, layers, origins)
