"""Quantifiers over the neighbours of a text."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor

from dllogic.errors import BindingError
from dllogic.lowering.networks import evaluating
from dllogic.lowering.quantifiers import Chosen, Quantifier, highest_per_case, record
from dllogic.lowering.scopes import POINT, Frame, Step
from dllogic.lowering.values import value
from dllogic.samplers.neighbours import (
    Item,
    Neighbours,
    NeighbourSampler,
    NeighbourSearch,
    default_sampler,
)

_TEXTS_PER_CALL = 4096


@dataclass(frozen=True)
class NeighbourObjective:
    quantifier: TextQuantifier
    parent: Frame
    owner: Tensor  # the quantifier's case for each of the search's

    def __call__(self, cases: Sequence[int], items: Sequence[Item]) -> Tensor:
        return self.judge(cases, items)[0]

    def judge(self, cases: Sequence[int], items: Sequence[Item]) -> tuple[Tensor, Tensor]:
        quantifier, target = self.quantifier, self.quantifier.scope.target
        margins = [torch.zeros(0, dtype=target.dtype, device=target.device)]
        truths = [margins[0].bool()]
        for start in range(0, len(items), _TEXTS_PER_CALL):
            run = slice(start, start + _TEXTS_PER_CALL)
            inner = quantifier.frame(self.parent, self.owner[list(cases[run])])
            inner.values[POINT] = quantifier.encode(inner, items[run])
            margins.append(inner[quantifier.body_margin].expand(inner.cases))
            truths.append(inner[quantifier.body_truth].expand(inner.cases))
        margin, truth = torch.cat(margins), torch.cat(truths)
        return (margin, ~truth & ~margin.isnan()) if quantifier.universal else (-margin, truth)


class TextQuantifier(Quantifier):
    def domain_steps(self) -> Sequence[Step]:
        return [self.scope.step(value, self.node.args[1])]

    def neighbourhood(self, frame: Frame) -> Any:
        return frame.context.neighbourhoods[self.node.data.neighbourhood.name]

    def encode(self, frame: Frame, items: Sequence[Item]) -> Tensor:
        shape = self.variables[0].shape
        for item in items:
            if not isinstance(item, tuple if shape else str | tuple) or (
                shape and len(item) != shape[0]
            ):
                declared = self.node.data.neighbourhood
                wanted = f"tuples of {shape[0]} strings" if shape else "strings"
                raise BindingError(
                    f"`{declared.name}` must list {wanted}, not {item!r}", declared.span
                )
        return frame.context.texts.encode(items, bool(shape), self.scope.target.device)

    def sample(
        self, frame: Frame, sampler: NeighbourSampler, owner: Tensor
    ) -> tuple[Neighbours, NeighbourObjective]:
        """Ask a sampler about some of the cases."""
        context, ids = frame.context, self.row_ids(frame)
        objective = NeighbourObjective(self, frame, owner)
        search = NeighbourSearch(
            self.variables[0].name,
            self.universal,
            self.neighbourhood(frame),
            context.texts.decode(self.per_case(frame, self.node.args[1])[owner]),
            objective,
            {name: network.function for name, network in context.networks.items()},
            None if ids is None else ids[owner].tolist(),
            context.deadline,
        )
        with evaluating(context.networks.values()):
            return sampler.neighbours(search) if len(owner) else Neighbours([], [], []), objective

    def choose(self, frame: Frame) -> Chosen:
        sampler = frame.context.sampler_for(self.variables)
        if not isinstance(sampler, NeighbourSampler):
            sampler = default_sampler(self.neighbourhood(frame))
        relevant, cases = self.relevant(frame), self.cases(frame)
        asked = torch.arange(cases, device=self.scope.target.device)
        asked = asked if relevant is None else asked[relevant]
        found, objective = self.sample(frame, sampler, asked)
        places = [place for place, items in enumerate(found.items) for _ in items]
        items = [item for options in found.items for item in options]
        if any(len(options) > 1 for options in found.items) and (
            found.reduce == "worst" or not self.universal
        ):
            with evaluating(frame.context.networks.values()):
                best = highest_per_case(asked[places], objective(places, items)).tolist()
            places, items = [places[k] for k in best], [items[k] for k in best]
        inner = self.frame(frame, asked[places], searching=False)
        inner.values[POINT] = self.encode(frame, items)
        by_case = dict(zip(asked[places].tolist(), items, strict=True))
        record(frame, self.variables[0].name, [by_case.get(case) for case in range(cases)])
        return Chosen(inner)
