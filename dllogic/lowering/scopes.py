"""The machine that every reading runs on.

A `Scope` compiles nodes to `Step`s, once. A `Frame` runs steps for one batch of cases, and keeps
their values. The body of a quantifier has a scope of its own, whose cases are the quantifier's
free axes, flattened, and its samples. What does not depend on its variables is imported from the
enclosing scope, and so is computed once however long the search.
"""

from collections.abc import Callable, Generator, Iterable, Sequence
from dataclasses import dataclass
from math import prod
from typing import TYPE_CHECKING, Any, NamedTuple

import torch
from torch import Tensor

from dllogic.core.graph import Axis, Node, Variable
from dllogic.core.masks import Masks
from dllogic.core.traverse import memoised
from dllogic.lowering.context import Context
from dllogic.lowering.layout import Move, Squeeze, Unsqueeze, arranging, spreading

if TYPE_CHECKING:
    from dllogic.lowering.quantifiers import Quantifier


@dataclass(frozen=True, eq=False, slots=True)
class Step:
    """One operation. Without a function it is a constant, worked out at compile time."""

    function: Callable[..., Any] | None
    operands: tuple[Step, ...] = ()
    varies: bool = False  # with the scope's variables
    takes_frame: bool = False
    constant: Any = None
    source: Step | None = None  # the step of the enclosing scope that this one imports


#: The values of a scope's variables, side by side: [cases, D].
POINT = Step(lambda: None, varies=True)

#: A reading gives the step of a node. It asks for an operand's with `yield reading, operand`.
Rule = Generator[tuple["Reading", Node], Step, Step]
type Reading = Callable[[Scope, Node], Rule]
Operands = Generator[tuple[Reading, Node], Step, list[Step]]


class Target(NamedTuple):
    """What all the scopes of one compiled formula share."""

    dtype: torch.dtype
    device: torch.device
    masks: Masks
    relevance: dict[Node, Node]
    rows: tuple[Axis, ...]
    quantifier: Callable[[Scope, Node], Quantifier]  # compiles one, which takes a scope of its own


class Scope:
    def __init__(
        self,
        target: Target,
        parent: Scope | None = None,
        absorbed: tuple[Axis, ...] = (),
        variables: Sequence[Variable] = (),
    ) -> None:
        self.target, self.parent = target, parent
        self.absorbed, self.variables = absorbed, tuple(variables)
        self._hidden: frozenset[Axis] = frozenset(absorbed).union(parent._hidden if parent else ())
        self._solve = memoised(self._compile)
        self._quantifiers: dict[Node, Quantifier] = {}

    def step(self, reading: Reading, node: Node) -> Step:
        return self._solve((reading, node))

    def quantifier(self, node: Node) -> Quantifier:
        if node not in self._quantifiers:
            self._quantifiers[node] = self.target.quantifier(self, node)
        return self._quantifiers[node]

    def axes(self, node: Node) -> tuple[Axis, ...]:
        """The free axes of a node that are dimensions of its value here."""
        return tuple(axis for axis in node.axes if axis not in self._hidden)

    def constant(self, value: Any) -> Step:
        return Step(None, constant=value)

    def apply(self, function: Callable[..., Any] | None, *operands: Step) -> Step:
        """The step of a pure function. None is the identity."""
        if function is None:
            return operands[0]
        before = operands[0].function
        if isinstance(function, Unsqueeze) and before == Squeeze(function.dim):
            return operands[0].operands[0]
        if all(operand.function is None for operand in operands):
            return self.constant(function(*(operand.constant for operand in operands)))
        return Step(function, operands, any(operand.varies for operand in operands))

    def apply_in_frame(self, function: Callable[..., Any], *operands: Step) -> Step:
        """The step of a function that takes the frame first, for the resources of the call."""
        return Step(function, operands, any(o.varies for o in operands), takes_frame=True)

    def aligned(self, step: Step, node: Node, axes: Sequence[Axis], rank: int = 0) -> Step:
        """A node's step, made to broadcast against values with these axes and this rank."""
        return self.apply(arranging(self.axes(node), axes, rank - len(node.shape)), step)

    def spread(self, step: Step, node: Node, axes: Sequence[Axis]) -> Step:
        return self.apply(spreading(self.axes(node), axes, len(node.shape)), step)

    def _compile(self, key: tuple[Reading, Node]) -> Rule:
        reading, node = key
        if self.parent is None or node.mentions(self.variables):
            # Reusing the name of an absorbed axis would silently mix rows up.
            assert self._hidden.isdisjoint(node.binds)
            return (yield from reading(self, node))
        source = self.parent.step(reading, node)
        if source.function is None and not node.mentions(self.absorbed):
            return source
        regroup = self.parent.regrouping(node, self.absorbed)

        def fetch(frame: Frame) -> Tensor:
            assert frame.parent is not None
            value = regroup(frame.parent[source], frame.parent.cases)
            value = value.detach() if frame.searching else value
            return value if frame.owner is None or len(value) == 1 else value[frame.owner]

        return Step(fetch, takes_frame=True, source=source)

    def regrouping(self, node: Node, absorbed: Sequence[Axis]) -> Callable[[Tensor, int], Tensor]:
        """Make some axes part of the cases, of which there were so many before."""
        own = self.axes(node)
        others = [axis for axis in own if axis not in absorbed]
        move: Move | None = spreading(own, [*absorbed, *others], len(node.shape))
        count = prod(axis.size for axis in absorbed)

        def regroup(value: Tensor, cases: int) -> Tensor:
            if value.shape[0] == 1 and len(others) == len(own):
                return value
            value = move(value) if move else value
            if cases == 1 and len(absorbed) == 1:
                return value.squeeze(0)
            rest = value.shape[1 + len(absorbed) :]
            return value.expand(cases, *value.shape[1:]).reshape(cases * count, *rest)

        return regroup


def imports(steps: Iterable[Step]) -> list[Step]:
    """The importing steps that some steps depend on."""
    seen = dict.fromkeys(steps)
    pending = list(seen)
    while pending:
        fresh = [operand for operand in pending.pop().operands if operand not in seen]
        seen.update(dict.fromkeys(fresh))
        pending += fresh
    return [step for step in seen if step.source is not None]


class Frame:
    """The values of a scope's steps, each computed when it is first needed.

    `owner` says which of the parent's cases, regrouped, each case belongs to; None is one each.
    """

    def __init__(
        self,
        context: Context,
        cases: int = 1,
        parent: Frame | None = None,
        owner: Tensor | None = None,
        searching: bool = False,
    ) -> None:
        self.context, self.cases, self.parent = context, cases, parent
        self.owner, self.searching = owner, searching
        self.in_search: bool = searching or (parent is not None and parent.in_search)
        self.values: dict[Step, Any] = {}
        self._orders: dict[Step, list[Step]] = {}
        self.shared: dict[Step, Any] | None = None

    def at(self, points: Tensor) -> Frame:
        """The same cases at other points. Values that do not vary with them are shared."""
        frame = Frame(self.context, self.cases, self.parent, self.owner, self.searching)
        frame.values = {**self.values, POINT: points}
        frame.shared = self.values
        return frame

    def rerun(self, step: Step, points: Tensor) -> Any:
        """`self.at(points)[step]`, for a loop: after the first time the order of work is known."""
        frame = self.at(points)
        values, order = frame.values, self._orders.get(step)
        if order is None:
            result = frame[step]
            self._orders[step] = [done for done in values if done.varies and done is not POINT]
            return result
        for current in order:
            operands = map(values.__getitem__, current.operands)
            function: Any = current.function
            values[current] = (
                function(frame, *operands) if current.takes_frame else function(*operands)
            )
        return values[step]

    def __getitem__(self, step: Step) -> Any:
        values, pending = self.values, [step]
        while pending:
            current = pending[-1]
            if current in values:
                pending.pop()
                continue
            if missing := [operand for operand in current.operands if operand not in values]:
                pending += reversed(missing)
                continue
            operands = [values[operand] for operand in current.operands]
            if current.function is None:
                value = current.constant
            elif current.takes_frame:
                value = current.function(self, *operands)
            else:
                value = current.function(*operands)
            values[current] = value
            if self.shared is not None and not current.varies:
                self.shared[current] = value
        return values[step]
