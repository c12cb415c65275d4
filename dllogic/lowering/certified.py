"""The `Bounds` sampler: read a body with each comparison at its worst over the whole region."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

import torch
from torch import Tensor

from dllogic.bounds import Graph, Unsupported, enclose, trace
from dllogic.core.graph import Relation
from dllogic.errors import SpecError
from dllogic.logics import Logic
from dllogic.lowering.comparisons import STRICT, Comparisons
from dllogic.lowering.covers import Patch
from dllogic.lowering.losses import degree, loss
from dllogic.lowering.margins import margin
from dllogic.lowering.networks import evaluating
from dllogic.lowering.quantifiers import Chosen, highest_per_case
from dllogic.lowering.scopes import Frame
from dllogic.lowering.values import value
from dllogic.samplers import Bounds

if TYPE_CHECKING:
    from dllogic.lowering.reals import RealQuantifier


class Certifier:
    def __init__(self, quantifier: RealQuantifier) -> None:
        self.quantifier = quantifier
        self._comparisons: Comparisons | None = None
        self._traced: tuple[list[object], Graph] | None = None

    def choose(
        self, frame: Frame, sampler: Bounds, patches: Sequence[Patch], attack: Tensor | None
    ) -> Chosen:
        quantifier, logic = self.quantifier, frame.context.logic
        scope, span = quantifier.inner, quantifier.variables[0].span
        if not logic.monotone:
            message = (
                f"`Bounds` needs a logic with monotone connectives, which `{logic.name}` lacks"
            )
            raise SpecError(message, span, "use dl2, product, godel, qll or cross-entropy")
        try:
            comparisons = self._comparisons = self._comparisons or Comparisons(quantifier)
            uppers = [self._upper(comparisons, frame, sampler, patch) for patch in patches]
        except Unsupported as error:
            hint = "use a sampler that searches, such as `PGD`"
            raise SpecError(f"`Bounds` cannot be used here: {error}", span, hint) from error
        owners = [patch.owner for patch in patches if patch.owner is not None]
        inner = quantifier.frame(frame, torch.cat(owners) if owners else None, searching=False)
        attacked = None if attack is None else inner.at(attack)
        if attack is not None:
            quantifier.record(frame, attack, inner.owner)
        upper = uppers[0] if len(uppers) == 1 else torch.cat(uppers)
        for node, bound in comparisons.split(upper):
            if attacked is not None:
                bound = torch.lerp(attacked[scope.step(margin, node)], bound, sampler.mix)
            inner.values[scope.step(margin, node)] = bound
            inner.values[scope.step(value, node)] = bound < 0 if node.data in STRICT else bound <= 0
            inner.values[scope.step(degree, node)] = _degree(logic, node.data, bound)
        if inner.owner is None or quantifier.cover_builder.pieces == 1:
            return Chosen(inner)
        losses = inner[scope.step(loss, quantifier.body)].detach().expand(inner.cases)
        return Chosen(inner, highest_per_case(inner.owner, losses))

    def _upper(
        self, comparisons: Comparisons, frame: Frame, sampler: Bounds, patch: Patch
    ) -> Tensor:
        networks = frame.context.networks.values()
        inner = self.quantifier.frame(frame, patch.owner, searching=False)
        data = comparisons.data(inner)
        # A trace reads weights live, so it lasts while the modules and their tensors are the same
        # objects. What a plain function closes over cannot be seen, so it is traced every time.
        identity = [part for network in networks for part in network.parts() or [object()]]
        if self._traced is None or list(map(id, self._traced[0])) != list(map(id, identity)):
            with evaluating(networks):
                self._traced = (
                    identity,
                    trace(comparisons.function(inner), patch.region.centre, data),
                )
        return enclose(self._traced[1], patch.region.piece, data, sampler.method)


def _degree(logic: Logic, relation: Relation, bound: Tensor) -> Tensor:
    """The degree of a comparison whose margin is `bound`."""
    sides = (-bound).relu() if relation is Relation.not_equal else bound, bound.new_zeros(())
    result: Tensor = getattr(logic, relation.name)(*sides[:: -1 if ">" in relation.value else 1])
    return result
