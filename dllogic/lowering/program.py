"""A whole property, compiled for one set of sizes, one dtype and one device."""

from functools import cached_property

import torch

from dllogic.core import build
from dllogic.core.graph import QUANTIFIERS, Formula, Node, Variable
from dllogic.core.masks import Masks, relevance
from dllogic.core.traverse import postorder
from dllogic.lowering.covers import samples_outer_variable
from dllogic.lowering.losses import loss, settled
from dllogic.lowering.margins import margin
from dllogic.lowering.quantifiers import Quantifier
from dllogic.lowering.reals import RealQuantifier
from dllogic.lowering.scopes import Reading, Scope, Step, Target
from dllogic.lowering.texts import TextQuantifier
from dllogic.lowering.values import value


class Program:
    """The steps of a prepared formula. Each has one entry per row, and compiles on demand."""

    def __init__(
        self, formula: Formula, dtype: torch.dtype, device: torch.device, allow_vacuous: bool
    ) -> None:
        def may_be_empty(node: Node) -> bool:
            return allow_vacuous or bool(node.data.neighbourhood) or samples_outer_variable(node)

        self.formula, body = formula, formula.body
        masks = Masks(may_be_empty)
        self.scope = Scope(Target(dtype, device, masks, relevance(body), formula.rows, _quantifier))

    @cached_property
    def losses(self) -> Step:
        body = self.formula.body
        return self.by_row(settled(self.scope, body, loss, self.scope.step(loss, body)), body)

    @cached_property
    def margins(self) -> Step:
        return self._read(margin, self.formula.body)

    @cached_property
    def truths(self) -> Step:
        return self._read(value, self.formula.body)

    @cached_property
    def vacuous(self) -> Step:
        """The rows that masks or an empty region make true. A plain fact is not vacuous."""
        body = self.formula.body
        return self._read(value, build.FALSE if body.exact else self.scope.target.masks(body).true)

    @cached_property
    def counted(self) -> Step:
        """What a mean over the rows divides by."""
        return self.scope.apply(lambda idle: (~idle).sum().clamp_min(1), self.vacuous)

    @cached_property
    def quantifiers(self) -> list[Quantifier]:
        """Those that depend on no other's variables."""
        nodes = (node for node in postorder(self.formula.body) if node.op in QUANTIFIERS)
        outermost = (n for n in nodes if not any(isinstance(b, Variable) for b in n.free))
        return [self.scope.quantifier(node) for node in outermost]

    def by_row(self, step: Step, node: Node) -> Step:
        spread = self.scope.spread(step, node, self.formula.rows)
        return self.scope.apply(torch.flatten, spread)

    def _read(self, reading: Reading, node: Node) -> Step:
        return self.by_row(self.scope.step(reading, node), node)


def _quantifier(scope: Scope, node: Node) -> Quantifier:
    return (TextQuantifier if node.data.neighbourhood else RealQuantifier)(scope, node)
