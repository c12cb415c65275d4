"""Quantifiers over real variables."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from math import prod
from typing import Any

import torch
from torch import Tensor

from dllogic.core import build
from dllogic.core.graph import Node
from dllogic.errors import BindingError
from dllogic.geometry.pieces import Rows
from dllogic.lowering.certified import Certifier
from dllogic.lowering.connectives import DISJUNCTIONS
from dllogic.lowering.covers import Cover, CoverBuilder, Patch, samples_outer_variable
from dllogic.lowering.networks import evaluating, frozen
from dllogic.lowering.quantifiers import Chosen, Quantifier, highest_per_case, record
from dllogic.lowering.scopes import POINT, Frame, Scope, Step
from dllogic.lowering.values import value
from dllogic.samplers import Bounds, Samples, Search
from dllogic.samplers.search import highest


@dataclass(frozen=True)
class BodyObjective:
    """The body of a quantifier, for some of its cases, as a search sees it."""

    quantifier: RealQuantifier
    frame: Frame

    @property
    def any_part(self) -> bool:
        return (self.quantifier.body.op in DISJUNCTIONS) != self.quantifier.universal

    def __call__(self, points: Tensor) -> Tensor:
        return self._read(self.quantifier.body_margin, points)

    def parts(self, points: Tensor) -> Tensor:
        return self._read(self.quantifier.body_parts, points)

    def outer(self) -> Mapping[str, Tensor]:
        values: dict[str, Tensor] = {}
        scope = self.quantifier.inner.parent
        while scope is not None:
            for variable in scope.variables:
                own = self.frame[self.quantifier.inner.step(value, build.bound(variable))]
                values.setdefault(variable.name, own.expand(self.frame.cases, *own.shape[1:]))
            scope = scope.parent
        return values

    def take(self, rows: Rows) -> BodyObjective:
        owner, parent = self.frame.owner, self.frame.parent
        assert parent is not None
        if owner is None:
            owner = torch.arange(self.frame.cases, device=self.quantifier.scope.target.device)
        return replace(self, frame=self.quantifier.frame(parent, owner[rows]))

    def _read(self, step: Step, points: Tensor) -> Tensor:
        if points.requires_grad != torch.is_grad_enabled():
            with torch.set_grad_enabled(points.requires_grad):
                return self._read(step, points)
        dtype, rows = self.quantifier.scope.target.dtype, points.shape[0]
        margins: Tensor = self.frame.rerun(
            step, points if points.dtype == dtype else points.to(dtype)
        )
        margins = margins if self.quantifier.universal else -margins
        return margins if margins.shape[0] == rows else margins.expand(rows, *margins.shape[1:])


class RealQuantifier(Quantifier):
    def __init__(self, scope: Scope, node: Node) -> None:
        super().__init__(scope, node)
        self.cover_builder = CoverBuilder(scope, node)
        self.sizes = [prod(variable.shape) for variable in self.variables]
        # Bounds as large as the batch, which nothing needs once the region has been made of them.
        steps = (pair for builder in self.cover_builder.builders for pair in builder.steps.items())
        self._transient = [step for node, step in steps if node.exact and step.operands]
        self._can_be_bounded = self.universal and self.body.mentions(self.variables)
        self.cover = scope.apply_in_frame(self._cover, *self.cover_builder.steps)

    @cached_property
    def certifier(self) -> Certifier:
        return Certifier(self)

    def domain_steps(self) -> Sequence[Step]:
        return [self.cover]

    def _cover(self, frame: Frame, *_: Tensor) -> Cover:
        cover = self.cover_builder(frame, self.cases(frame), self.relevant(frame))
        for step in self._transient:
            frame.values.pop(step, None)
        return cover

    def unpacked(self, points: Tensor) -> Iterator[tuple[str, Tensor]]:
        """Each variable's share of some flat points, in its own shape."""
        for variable, part in zip(self.variables, points.split(self.sizes, -1), strict=True):
            yield variable.name, part.reshape((*points.shape[:-1], *variable.shape))

    def search(self, frame: Frame, patch: Patch) -> Search:
        ids, starts = self.row_ids(frame), self._starts(frame)
        if patch.owner is not None:
            pieces = self.cover_builder.pieces
            ids = None if ids is None else ids[patch.owner] * pieces + patch.piece
            starts = None if starts is None else starts[patch.owner]
        shapes = {variable.name: variable.shape for variable in self.variables}
        key = f"{frame.context.name}/{','.join(shapes)}@{self.variables[0].span.start}"
        objective = BodyObjective(self, self.frame(frame, patch.owner))
        return Search(patch.region, objective, shapes, self.universal, key, ids, starts)

    def _starts(self, frame: Frame) -> Tensor | None:
        given = frame.context.starts
        if self.scope.parent is not None or not any(v.name in given for v in self.variables):
            return None
        columns, cases = [], self.cases(frame)
        for variable, size in zip(self.variables, self.sizes, strict=True):
            start = given.get(variable.name)
            if start is None or start.numel() == 0 or start.numel() % (cases * size):
                raise BindingError(
                    f"the starts of `{variable.name}` need the shape {[cases, *variable.shape]}",
                    variable.span,
                    "put several starts along one more dimension in front",
                )
            target = self.scope.target
            columns.append(start.to(target.device, target.dtype).reshape(-1, cases, size))
        return torch.cat(columns, 2).transpose(0, 1)

    def choose(self, frame: Frame) -> Chosen:
        sampler, patches = frame.context.sampler_for(self.variables), frame[self.cover].patches
        if isinstance(sampler, Bounds) and patches and self._can_be_bounded:
            attacks = [self._sample(frame, sampler.attack, p) for p in patches if sampler.mix < 1]
            attack = torch.cat([samples.points[:, 0] for samples in attacks]) if attacks else None
            return self.certifier.choose(frame, sampler, patches, attack)
        found = [self._sample(frame, sampler, patch) for patch in patches]
        owner = patches[0].owner if len(patches) == 1 else None
        if len(found) == 1 and owner is None and found[0].points.shape[1] == 1:
            points = found[0].points[:, 0]
        else:
            points, owner = self._gathered(frame, patches, found)
        self.record(frame, points, owner)
        if frame.in_search and self.cover_builder.pieces == 1 and samples_outer_variable(self.node):
            points = self.cover_builder.builders[0].carried(frame, points, owner)
        inner = self.frame(frame, owner, searching=False)
        inner.values[POINT] = points
        return Chosen(inner)

    def _sample(self, frame: Frame, sampler: Any, patch: Patch) -> Samples:
        search = self.search(frame, patch)
        with frozen(frame.context.networks.values()), torch.enable_grad():
            answer = sampler(search)
        points, average = answer if isinstance(answer, Samples) else (answer, False)
        rows, size = patch.region.lower.shape
        if not isinstance(points, Tensor) or not points.numel() or points.numel() % (rows * size):
            message = f"the sampler must return a tensor of [{rows}, {size}] or [{rows}, k, {size}]"
            raise BindingError(message, self.variables[0].span)
        points = points.detach().to(patch.region.lower.dtype).reshape(rows, -1, size)
        copies = points.shape[1]
        if copies > 1 and not average:
            flat = points.flatten(0, 1)
            with evaluating(frame.context.networks.values()):
                points = highest(flat, search.repeated(copies).objective(flat), copies)[0][:, None]
        return Samples(points, average)

    def _gathered(
        self, frame: Frame, patches: Sequence[Patch], found: Sequence[Samples]
    ) -> tuple[Tensor, Tensor]:
        """The samples of all patches with their cases. Of a union's best points, the best."""
        target = self.scope.target
        everyone = torch.arange(self.cases(frame), device=target.device)
        points = [torch.zeros(0, sum(self.sizes), dtype=target.dtype, device=target.device)]
        owners = [everyone[:0]]
        for patch, samples in zip(patches, found, strict=True):
            points.append(samples.points.flatten(0, 1))
            owner = everyone if patch.owner is None else patch.owner
            owners.append(owner.repeat_interleave(samples.points.shape[1]))
        flat, owner = torch.cat(points), torch.cat(owners)
        if self.cover_builder.pieces > 1 and found and not found[0].average:
            with evaluating(frame.context.networks.values()):
                best = highest_per_case(owner, BodyObjective(self, self.frame(frame, owner))(flat))
            return flat[best], owner[best]
        return flat, owner

    def record(self, frame: Frame, points: Tensor, owner: Tensor | None) -> None:
        """[cases, D], or [cases, samples, D]; NaN where a case has fewer samples than another."""
        if frame.in_search or frame.context.samples is None:
            return
        if owner is not None:
            order = owner.argsort(stable=True)
            owner, points = owner[order], points[order]
            place = torch.arange(len(owner), device=owner.device) - torch.searchsorted(owner, owner)
            most = int(place.max()) + 1 if len(owner) else 1
            table = points.new_full((self.cases(frame), most, points.shape[1]), torch.nan)
            table[owner, place] = points
            points = table.squeeze(1)
        for name, samples in self.unpacked(points):
            record(frame, name, samples)
