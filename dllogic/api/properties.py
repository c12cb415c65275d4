"""A compiled property: call it for a loss, or bind it into a claim to falsify or verify."""

from collections.abc import Iterator, Mapping
from contextlib import AbstractContextManager, ExitStack, contextmanager, nullcontext
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

import torch
from torch import Tensor
from torch.nn.parallel import DistributedDataParallel

from dllogic.api.binding import Resources
from dllogic.api.compiled import Compiled
from dllogic.api.distributed import inside_forward
from dllogic.api.options import Options, check_variable_names, sampler_chooser
from dllogic.core.graph import Formula
from dllogic.errors import BindingError, did_you_mean
from dllogic.geometry.regions import Region
from dllogic.lowering.context import Context
from dllogic.lowering.declared import with_declared_logic
from dllogic.lowering.program import Program
from dllogic.lowering.reals import RealQuantifier
from dllogic.lowering.scopes import Frame
from dllogic.source import Span


class Evaluation(NamedTuple):
    """A loss with its workings. All but `loss` and `samples` have one entry per row."""

    loss: Tensor
    losses: Tensor
    margins: Tensor  # negative where the property holds
    satisfied: Tensor  # at the samples; under `Bounds`, over the whole region
    vacuous: Tensor  # true without asking a network
    samples: dict[str, Any]  # by variable


class Patches(NamedTuple):
    """Convex regions of one quantifier, and the case (usually the row) that each belongs to."""

    variables: dict[str, tuple[int, ...]]
    cases: Tensor
    region: Region


@dataclass(frozen=True, eq=False, repr=False)
class Property:
    """One property of a spec, with whichever resources have been bound to it."""

    _compiled: Compiled
    bound: Mapping[str, Any] = field(default_factory=dict)
    _spec: Mapping[str, Property] | None = None

    def __reduce__(self) -> tuple[Any, ...]:
        """A copy compiles its source afresh, so that a module which holds one can be pickled."""
        if self._spec is None:
            raise TypeError("only a property of a spec can be copied")
        return _restored, (self._spec, self.name, self.bound)

    @staticmethod
    def from_formula(
        name: str, span: Span, resources: Resources, formula: Formula, allow_vacuous: bool = False
    ) -> Property:
        """A property that was not written as a spec, such as a VNN-LIB query."""
        options = Options(allow_vacuous=allow_vacuous)
        return Property(Compiled(name, span, resources, resources, lambda _: formula, options))

    @property
    def name(self) -> str:
        return self._compiled.name

    @property
    def span(self) -> Span:
        return self._compiled.span

    @property
    def resources(self) -> Resources:
        """The resources that it uses."""
        return self._compiled.needed

    @property
    def batched(self) -> tuple[str, ...]:
        """The data sets that it reads row by row, and that may therefore be cut into batches."""
        return self._compiled.batched

    def __repr__(self) -> str:
        unbound = self._compiled.bind.missing(self.bound)
        return f"<property {self.name}({', '.join(unbound)})>"

    def __call__(self, /, **resources: Any) -> Tensor:
        """The loss. Lower is truer."""
        claim = self._with(resources)
        with claim.running() as (program, frame):
            return claim._loss(program, frame)

    def bind(self, /, **resources: Any) -> Property:
        """The property with some more resources fixed. Once all are, they are checked."""
        claim, compiled = self._with(resources), self._compiled
        if not compiled.bind.missing(claim.bound):
            with _outside_inference():
                compiled.bind(claim.bound, try_networks=True)
        return claim

    def evaluate(
        self,
        *,
        row_ids: Any = None,
        starts: Tensor | Mapping[str, Tensor] | None = None,
        samplers: Any = None,
    ) -> Evaluation:
        """The loss with its workings, once every resource is bound.

        `row_ids` key warm starts. `starts` fixes where searches begin, by variable, as
        [rows, *shape] or [starts, rows, *shape]. `samplers` replace the spec's for this call.
        """
        with self.running(samplers=samplers) as (program, frame):
            context = frame.context
            context.samples = {}
            if starts is not None:
                context.starts = self._named_starts(program, starts)
            if row_ids is not None:
                context.row_ids = self._checked_ids(program, row_ids)
            loss = self._loss(program, frame)
            with torch.no_grad():
                margins, satisfied = frame[program.margins].detach(), frame[program.truths]
            losses, vacuous = frame[program.losses], frame[program.vacuous]
            return Evaluation(loss, losses, margins, satisfied, vacuous, context.samples)

    def regions(self) -> list[Patches]:
        """Where the outermost real variables range, once every resource is bound."""
        found = []
        with self.running() as (program, frame), torch.no_grad():
            for quantifier in (q for q in program.quantifiers if isinstance(q, RealQuantifier)):
                shapes = {variable.name: variable.shape for variable in quantifier.variables}
                for region, owner, _ in frame[quantifier.cover].patches:
                    every = torch.arange(len(region), device=region.lower.device)
                    found.append(Patches(shapes, every if owner is None else owner, region))
        return found

    @contextmanager
    def running(
        self, *, samplers: Any = None, exact: bool = False
    ) -> Iterator[tuple[Program, Frame]]:
        """The program for what is bound, and a frame to run it in. `exact` is for verdicts."""
        compiled, options = self._compiled, self._compiled.options
        check_variable_names(samplers, "samplers", self.span)
        check_variable_names(options.samplers, "samplers", self.span)
        check_variable_names(options.bounds, "bounds", self.span)
        with _outside_inference():
            layout, inputs, neighbourhoods, texts = compiled.bind(self.bound, double=exact)
            sizes = tuple(sorted(layout.sizes.items()))
            program, fields = compiled.program(sizes, layout.dtype, layout.device, not exact)
            context = Context(
                self.name,
                inputs,
                layout.networks,
                neighbourhoods,
                texts,
                options.logic,
                sampler_chooser(samplers, options.samplers),
                options.bounds,
                options.allow_vacuous,
            )
            yield program, Frame(with_declared_logic(context, fields) if fields else context)

    def _with(self, resources: Mapping[str, Any]) -> Property:
        accepted = self._compiled.accepted
        for name in resources.keys() - accepted.keys():
            listed = f"its resources are {', '.join(accepted) or 'none'}"
            hint = did_you_mean(name, accepted) or listed
            raise BindingError(f"the spec has no resource `{name}`", self.span, hint)
        return Property(self._compiled, {**self.bound, **resources}, self._spec)

    def _named_starts(
        self, program: Program, starts: Tensor | Mapping[str, Tensor]
    ) -> Mapping[str, Tensor]:
        names = {v.name for quantifier in program.quantifiers for v in quantifier.variables}
        if not isinstance(starts, Mapping):
            return dict.fromkeys(names, starts)
        for name in starts.keys() - names:
            message = f"`starts` names `{name}`, which is no outermost variable of `{self.name}`"
            raise BindingError(message, self.span, did_you_mean(name, names))
        return starts

    def _checked_ids(self, program: Program, row_ids: Any) -> Tensor:
        ids = torch.as_tensor(row_ids, device=program.scope.target.device).long().flatten()
        for rows in program.formula.rows[:1]:
            if len(ids) != rows.size:
                raise BindingError(f"{len(ids)} row ids were given for {rows.size} rows", self.span)
        return ids

    def _loss(self, program: Program, frame: Frame) -> Tensor:
        def compute() -> Tensor:
            for quantifier in program.quantifiers:  # a faulty region is an error, goal or no goal
                frame[quantifier.domain_steps()[0]]
            losses: Tensor = frame[program.losses]
            if torch.is_grad_enabled() and not losses.requires_grad:
                losses = frame.values[program.losses] = losses + _zero_with_gradient(frame.context)
            if self._compiled.options.reduction == "none":
                return losses
            if self._compiled.options.reduction == "sum":
                return losses.sum()
            return losses.sum().div(frame[program.counted])

        given = (self.bound[name] for name in frame.context.networks if torch.is_grad_enabled())
        wrappers = dict.fromkeys(x for x in given if isinstance(x, DistributedDataParallel))
        return inside_forward(list(wrappers), compute)


def _restored(spec: Mapping[str, Property], name: str, bound: Mapping[str, Any]) -> Property:
    return replace(spec[name], bound=bound)


def _outside_inference() -> AbstractContextManager[object]:
    """Searches need gradients, which inference mode rules out. The caller still gets none."""
    if not torch.is_inference_mode_enabled():
        return nullcontext()
    stack = ExitStack()
    stack.enter_context(torch.inference_mode(False))
    stack.enter_context(torch.no_grad())
    return stack


def _zero_with_gradient(context: Context) -> Tensor:
    """So that `backward()` works, and gives zeros, when no row needed a network."""
    weights = (w for network in context.networks.values() for w in network.weights)
    nothings = (weight.flatten()[:0].sum() for weight in weights if weight.requires_grad)
    return sum(nothings, torch.zeros((), requires_grad=True))
