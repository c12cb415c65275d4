"""The `Bounds` sampler: read a body with each comparison at its worst over the whole region."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import torch
from torch import Tensor

from dllogic.core.graph import Relation
from dllogic.errors import SpecError
from dllogic.logics import Logic
from dllogic.lowering.covers import Patch
from dllogic.lowering.losses import degree, loss
from dllogic.lowering.margins import margin
from dllogic.lowering.networks import evaluating
from dllogic.lowering.quantifiers import Chosen, highest_per_case
from dllogic.lowering.scopes import POINT, Frame
from dllogic.lowering.values import value
from dllogic.samplers import Bounds

if TYPE_CHECKING:
    from dllogic.lowering.reals import RealQuantifier

_STRICT = (Relation.less, Relation.greater, Relation.not_equal)


class Certifier:
    def __init__(self, quantifier: RealQuantifier) -> None:
        self.quantifier = quantifier
        self._traced: tuple[list[Any], Any, Any] | None = None

    def choose(
        self, frame: Frame, sampler: Bounds, patches: Sequence[Patch], attack: Tensor | None
    ) -> Chosen:
        quantifier, logic = self.quantifier, frame.context.logic
        if not logic.monotone:
            raise SpecError(
                f"`Bounds` needs a logic with monotone connectives, and `{logic.name}` is not one",
                quantifier.variables[0].span,
                "use dl2, product, godel, qll or cross-entropy",
            )
        owners = [patch.owner for patch in patches if patch.owner is not None]
        inner = quantifier.frame(frame, torch.cat(owners) if owners else None, searching=False)
        uppers = [self._upper(frame, sampler, patch) for patch in patches]
        comparisons, upper = self._traced[1], torch.cat(uppers)  # type: ignore[index]
        scope, attacked = quantifier.inner, None
        if attack is not None:
            quantifier.record(frame, attack, inner.owner)
            attacked = inner.at(attack)
        for node, bound in comparisons.split(upper):
            if attacked is not None:
                bound = torch.lerp(attacked[scope.step(margin, node)], bound, sampler.mix)
            inner.values[scope.step(margin, node)] = bound
            inner.values[scope.step(value, node)] = (
                bound < 0 if node.data in _STRICT else bound <= 0
            )
            inner.values[scope.step(degree, node)] = _degree(logic, node.data, bound)
        inner.values[POINT] = upper[:, :0]
        if inner.owner is None or quantifier.cover_builder.pieces == 1:
            return Chosen(inner)
        losses = inner[scope.step(loss, quantifier.body)].detach().expand(inner.cases)
        return Chosen(inner, highest_per_case(inner.owner, losses))

    def _upper(self, frame: Frame, sampler: Bounds, patch: Patch) -> Tensor:
        # Imported here, so that only certified training pays for it.
        from dllogic.bounds import Unsupported, enclose, trace
        from dllogic.lowering.comparisons import Comparisons

        quantifier, networks = self.quantifier, frame.context.networks.values()
        inner = quantifier.frame(frame, patch.owner, searching=False)
        # A trace reads the parameters live, so it lasts for as long as they are the same objects.
        identity = [
            x
            for n in networks
            for x in (n.function, *(n.module.parameters() if n.module is not None else ()))
        ]
        try:
            comparisons = self._traced[1] if self._traced else Comparisons(quantifier)
            data = comparisons.data(inner)
            reusable = all(n.module is n.function for n in networks)
            if not (reusable and self._traced and _same(self._traced[0], identity)):
                with evaluating(networks):
                    graph = trace(comparisons.function(inner), patch.region.centre, data)
                self._traced = identity, comparisons, graph
            return enclose(self._traced[2], patch.region.piece, data, sampler.method)
        except Unsupported as error:
            hint = "use a sampler that searches, such as `PGD`"
            raise SpecError(
                f"`Bounds` cannot be used here: {error}", quantifier.variables[0].span, hint
            ) from error


def _same(a: Sequence[Any], b: Sequence[Any]) -> bool:
    return len(a) == len(b) and all(x is y for x, y in zip(a, b, strict=True))


def _degree(logic: Logic, relation: Relation, bound: Tensor) -> Tensor:
    """The degree of a comparison whose margin is `bound`."""
    zero, method = bound.new_zeros(()), getattr(logic, relation.name)
    if relation in (Relation.greater, Relation.greater_equal):
        return method(zero, bound)  # type: ignore[no-any-return]
    return method((-bound).relu() if relation is Relation.not_equal else bound, zero)  # type: ignore[no-any-return]
