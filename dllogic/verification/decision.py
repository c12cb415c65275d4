"""Decide a formula in three-valued logic, from what is known of its quantifiers."""

from collections.abc import Callable, Iterator, Sequence
from operator import methodcaller

import torch
from torch import Tensor

from dllogic.bounds import Unsupported
from dllogic.core.graph import QUANTIFIERS, Axis, Node, Op
from dllogic.core.masks import empty
from dllogic.core.traverse import postorder
from dllogic.lowering.layout import spreading
from dllogic.lowering.margins import margin
from dllogic.lowering.quantifiers import Quantifier
from dllogic.lowering.reals import RealQuantifier
from dllogic.lowering.scopes import Frame, Scope, Step
from dllogic.lowering.texts import TextQuantifier
from dllogic.lowering.values import value
from dllogic.verification.attack import QUICK, THOROUGH
from dllogic.verification.findings import Effort, Findings
from dllogic.verification.neighbours import TextFindings
from dllogic.verification.points import RealFindings


def check_decidable(body: Node) -> None:
    """A sampled value of a quantifier must never pass for an exact one."""
    for node in postorder(body):
        if node.op is Op.COMPARE and _has_quantifier(*node.args):
            raise Unsupported("a quantifier inside a term cannot be decided")
        if node.op in QUANTIFIERS:
            goal, guard = node.args
            if _has_quantifier(guard):
                raise Unsupported("a quantifier inside a guard cannot be decided")
            below = postorder(goal, enter=_is_connective)
            if any(part.op in QUANTIFIERS and not part.mentions(node.binds) for part in below):
                raise Unsupported("a quantifier inside an unrelated one cannot be decided")


def _has_quantifier(*roots: Node) -> bool:
    return any(node.op in QUANTIFIERS for node in postorder(*roots))


def _is_connective(node: Node) -> bool:
    return node.op in (Op.AND, Op.OR, Op.ALL, Op.ANY)


class Decision:
    """The verdicts of one formula, for each case of a frame and each of its rows.

    Having no negation, it is true if it is so with every unknown part false, and false if it is
    so with every unknown part true.
    """

    def __init__(
        self, scope: Scope, frame: Frame, body: Node, rows: tuple[Axis, ...], effort: Effort
    ) -> None:
        self.scope, self.frame, self.body, self.rows, self.effort = scope, frame, body, rows, effort
        self.findings: list[Findings] = []
        self._comparisons: dict[Step, tuple[Tensor, Tensor]] = {}

        def own(node: Node) -> bool:
            return _is_connective(node) and (scope.parent is None or node.mentions(scope.variables))

        for node in postorder(body, enter=own):
            if node.op in QUANTIFIERS:
                self.findings.append(self._findings(scope.quantifier(node)))
            elif not own(node):
                truth = scope.step(value, node)
                broken = frame[scope.step(margin, node)].isnan()
                self._comparisons[truth] = frame[truth], frame[truth] | broken

    def _findings(self, quantifier: Quantifier) -> Findings:
        if isinstance(quantifier, TextQuantifier):
            return TextFindings(quantifier, self.frame, self.effort)
        assert isinstance(quantifier, RealQuantifier)
        return RealFindings(quantifier, self.frame, self.effort, self._judge)

    def _judge(self, quantifier: Quantifier, frame: Frame) -> tuple[Tensor, Tensor]:
        inner = Decision(quantifier.inner, frame, quantifier.body, (), self.effort)
        for _ in inner.work():
            pass
        return inner.verdicts()

    def verdicts(self) -> tuple[Tensor, Tensor]:
        """Which rows are surely true, and which surely false."""
        known = dict(self._comparisons)
        for found in self.findings:
            quantifier = found.quantifier
            true, false = (found.barren, found.witnessed)[:: 1 if quantifier.universal else -1]
            at_least, at_most = (quantifier.by_axes(self.frame, side) for side in (true, ~false))
            known[self.scope.step(value, quantifier.node)] = at_least, at_most
        least, most = ({step: pair[k] for step, pair in known.items()} for k in (0, 1))
        return self.read(self.body, least), ~self.read(self.body, most)

    def vacuous(self) -> Tensor:
        steps = (self.scope.step(value, empty(found.quantifier.node)) for found in self.findings)
        flags = (found.quantifier.by_axes(self.frame, found.empty) for found in self.findings)
        given = dict(zip(steps, flags, strict=True))
        idle = self.read(self.scope.target.masks(self.body).true, given)
        return idle & (not self.body.exact)

    def read(self, node: Node, given: dict[Step, Tensor]) -> Tensor:
        """The truth of a formula in each row, with the values of some steps given."""
        frame = Frame(self.frame.context, self.frame.cases, self.frame.parent, self.frame.owner)
        frame.values = self.frame.values | given
        truth: Tensor = frame[self.scope.step(value, node)]
        spread = spreading(self.scope.axes(node), self.rows)
        truth = spread(truth) if spread else truth
        return truth.expand(self.frame.cases, *truth.shape[1:]).flatten()

    def row_of_case(self, found: Findings) -> tuple[Tensor, Tensor]:
        """A key for each row and for each case, equal where the case belongs to the row."""
        shared = [axis for axis in self.rows if axis in found.quantifier.axes]
        sizes = (self.frame.cases, *(axis.size for axis in shared))
        keys = torch.arange(torch.Size(sizes).numel(), device=found.wanted.device).view(sizes)
        moves = (spreading(shared, axes) for axes in (self.rows, found.quantifier.axes))
        by_row, by_case = ((move(keys) if move else keys).flatten() for move in moves)
        return by_row, by_case

    def work(self, only: Sequence[int] | None = None) -> Iterator[Tensor]:
        """Cheap to dear. Yields which rows are decided, whenever that may have changed."""
        stages: list[Callable[[Findings], Iterator[None]]] = [
            methodcaller("search", QUICK),
            *[methodcaller("prove")] * self.effort.proving,
            methodcaller("search", THOROUGH),
        ]
        asked = torch.tensor(
            () if only is None else only, dtype=torch.long, device=self.scope.target.device
        )
        keys = [self.row_of_case(found) for found in self.findings]

        def decided() -> Tensor:
            true, false = self.verdicts()
            wanted = ~(true | false)
            if only is not None:
                wanted &= torch.zeros_like(wanted).index_fill(0, asked, True)
            for found, (rows, cases) in zip(self.findings, keys, strict=True):
                needed = torch.zeros_like(found.wanted).index_fill(0, rows[wanted], True)
                found.wanted = needed[cases]
            return true | false

        for stage in stages:
            for found in self.findings:
                yield decided()
                for _ in stage(found) if found.open.any() else ():
                    yield decided()
                    if not found.open.any():
                        break
