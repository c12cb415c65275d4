"""What quantifiers over reals and over texts share: reading a body at the points chosen."""

import weakref
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from functools import cached_property
from math import prod
from typing import NamedTuple

import torch
from torch import Tensor

from dllogic.core import build
from dllogic.core.graph import Node, Op
from dllogic.lowering.losses import settled
from dllogic.lowering.margins import margin, parts
from dllogic.lowering.scopes import Frame, Reading, Scope, Step, imports
from dllogic.lowering.values import value


class Chosen(NamedTuple):
    """The body's frame at the samples. A case with several takes the mean of those `counted`."""

    frame: Frame
    counted: Tensor | None = None  # None is all


class Quantifier(ABC):
    """A quantifier, compiled. Its cases are its scope's cases times its own free axes."""

    def __init__(self, scope: Scope, node: Node) -> None:
        self.scope, self.node, self.body = scope, node, node.args[0]
        self.universal, self.variables = node.op is Op.FORALL, node.data.variables
        self.axes = scope.axes(node)
        self.inner = Scope(scope.target, scope, self.axes, self.variables)
        self.body_truth = self.inner.step(value, self.body)
        self.body_margin = self.inner.step(margin, self.body)
        if self.body.mentions(self.variables):
            self.body_parts = self.inner.step(parts, self.body)
        else:
            self.body_parts = self.inner.apply(lambda whole: whole[:, None], self.body_margin)
        self._relevance = scope.target.relevance.get(node, build.TRUE)

    @abstractmethod
    def domain_steps(self) -> Sequence[Step]:
        """The steps of the enclosing scope that say what the variables range over."""

    @abstractmethod
    def choose(self, frame: Frame) -> Chosen:
        """Run the call's sampler."""

    def cases(self, frame: Frame) -> int:
        return frame.cases * prod(axis.size for axis in self.axes)

    def per_case(self, frame: Frame, node: Node, step: Step | None = None) -> Tensor:
        """A value of the enclosing scope, with one entry for each case."""
        own = frame[step or self.scope.step(value, node)]
        regrouped = self.scope.regrouping(node, self.axes)(own, frame.cases)
        return regrouped.expand(self.cases(frame), *regrouped.shape[1:])

    def relevant(self, frame: Frame) -> Tensor | None:
        """The cases that no mask has switched off, or None for all."""
        return None if self._relevance is build.TRUE else self.per_case(frame, self._relevance)

    def by_axes(self, frame: Frame, per_case: Tensor) -> Tensor:
        """The inverse of `per_case`."""
        return per_case.view(frame.cases, *(axis.size for axis in self.axes))

    def frame(self, parent: Frame, owner: Tensor | None, searching: bool = True) -> Frame:
        """The body's frame for some of the cases, still without its points."""
        cases = self.cases(parent) if owner is None else len(owner)
        # The parent keeps a frame that is not a search's, and a cycle would keep activations alive.
        return Frame(
            parent.context, cases, parent if searching else weakref.proxy(parent), owner, searching
        )

    def row_ids(self, frame: Frame) -> Tensor | None:
        """A lasting number for each case of an outermost quantifier, if the rows have ids."""
        ids, rows = frame.context.row_ids, self.scope.target.rows
        if self.scope.parent is not None:
            return None
        lead = next((axis for axis in (*rows[:1], *self.axes) if axis in self.axes), None)
        if lead is None:
            return torch.zeros(1, dtype=torch.long, device=self.scope.target.device)
        if ids is None or len(ids) != lead.size:
            return None
        if len(self.axes) == 1:
            return ids
        cases = torch.arange(self.cases(frame), device=ids.device)
        grid = cases.view([axis.size for axis in self.axes])
        place = self.axes.index(lead)
        within = cases[: len(cases) // lead.size].view_as(grid.narrow(place, 0, 1))
        spread = ids.view([-1 if axis == lead else 1 for axis in self.axes])
        return (spread * within.numel() + within).flatten()

    @cached_property
    def chosen(self) -> Step:
        # As operands, imports are computed before the search, in the caller's mode.
        needed = [
            *self._sources(self.body_truth, self.body_margin, self.body_parts),
            *self.domain_steps(),
        ]
        return self.scope.apply_in_frame(lambda frame, *_: self.choose(frame), *needed)

    def truth(self) -> Step:
        combine = "amin" if self.universal else "amax"

        def reduce(chosen: Chosen, owner: Tensor, values: Tensor, cases: int) -> Tensor:
            start = values.new_full((cases,), self.universal, dtype=torch.int32)
            return start.scatter_reduce(0, owner, values.int(), combine).bool()

        return self._reading(self.body_truth, reduce, torch.bool)

    def margin(self) -> Step:
        combine, start = ("amax", -torch.inf) if self.universal else ("amin", torch.inf)

        def reduce(chosen: Chosen, owner: Tensor, values: Tensor, cases: int) -> Tensor:
            return values.new_full((cases,), start).scatter_reduce(0, owner, values, combine)

        return self._reading(self.body_margin, reduce)

    def through_logic(self, reading: Reading) -> Step:
        def reduce(chosen: Chosen, owner: Tensor, values: Tensor, cases: int) -> Tensor:
            if chosen.counted is not None:
                owner, values = owner[chosen.counted], values[chosen.counted]
            zeros = values.new_zeros(cases)
            return zeros.scatter_reduce(0, owner, values, "mean", include_self=False)

        step = settled(self.inner, self.body, reading, self.inner.step(reading, self.body))
        return self._reading(step, reduce)

    def emptiness(self) -> Step:
        def empty(frame: Frame, chosen: Chosen) -> Tensor:
            owner, device = chosen.frame.owner, self.scope.target.device
            flags = torch.full((self.cases(frame),), owner is not None, device=device)
            return self.by_axes(
                frame, flags if owner is None else flags.index_fill(0, owner, False)
            )

        return self.scope.apply_in_frame(empty, self.chosen)

    def _reading(
        self,
        step: Step,
        reduce: Callable[[Chosen, Tensor, Tensor, int], Tensor],
        dtype: torch.dtype | None = None,
    ) -> Step:
        def read(frame: Frame, chosen: Chosen, *_: Tensor) -> Tensor:
            inner = chosen.frame
            if inner.cases:
                values = inner[step].expand(inner.cases)
            else:  # no network is ever called on an empty batch
                target = self.scope.target
                values = torch.zeros(0, dtype=dtype or target.dtype, device=target.device)
            if inner.owner is not None:
                values = reduce(chosen, inner.owner, values, self.cases(frame))
            return self.by_axes(frame, values)

        return self.scope.apply_in_frame(read, self.chosen, *self._sources(step))

    @staticmethod
    def _sources(*steps: Step) -> list[Step]:
        return [step.source for step in imports(steps) if step.source]


def highest_per_case(owner: Tensor, scores: Tensor) -> Tensor:
    """The place of each case's highest score. The first wins a tie, and NaN loses."""
    by_score = scores.nan_to_num(-torch.inf, torch.inf, -torch.inf).argsort(
        descending=True, stable=True
    )
    by_case = by_score[owner[by_score].argsort(stable=True)]
    cases = owner[by_case]
    first = torch.ones_like(cases, dtype=torch.bool)
    first[1:] = cases[1:] != cases[:-1]
    return by_case[first]


def record(frame: Frame, name: str, samples: object) -> None:
    """Keep a variable's samples for the caller. A second variable of that name gets a prime."""
    if not frame.in_search and frame.context.samples is not None:
        while name in frame.context.samples:
            name += "'"
        frame.context.samples[name] = samples
