"""The choices made when a spec is compiled, and which sampler each variable gets."""

import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal

from dllogic.core.graph import Node, Variable
from dllogic.errors import BindingError, did_you_mean
from dllogic.logics import DEFAULT, Logic, named
from dllogic.samplers import PGD
from dllogic.samplers.neighbours import NeighbourSampler
from dllogic.source import Span
from dllogic.typecheck.signatures import Sort

Reduction = Literal["mean", "sum", "none"]
#: Applies a field of a logic that the spec declares: (field, operands, sizes).
type DeclaredFields = Callable[[str, Sequence[Node], Mapping[str, int]], Node]


@dataclass(frozen=True)
class Options:
    logic: Logic = field(default_factory=lambda: named(DEFAULT))
    declared_logic: DeclaredFields | None = None  # takes the place of `logic`
    samplers: Any = None
    reduction: Reduction = "mean"
    bounds: Mapping[str, tuple[Any, Any]] = field(default_factory=dict)
    allow_vacuous: bool = False


def sampler_chooser(*choices: Any) -> Callable[[Sequence[Variable]], Any]:
    """Each choice is None, one sampler, or samplers by variable. The first that applies wins."""

    def choose(variables: Sequence[Variable]) -> Any:
        on_texts = variables[0].sort is Sort.TEXT
        for choice in choices:
            if not isinstance(choice, Mapping):
                if isinstance(choice, NeighbourSampler) if on_texts else callable(choice):
                    return choice
                continue
            own = [choice[variable.name] for variable in variables if variable.name in choice]
            if any(sampler is not own[0] for sampler in own):
                names = " and ".join(f"`{variable.name}`" for variable in variables)
                raise BindingError(
                    f"{names} share one region, so they need one sampler", variables[0].span
                )
            if own and not (isinstance(own[0], NeighbourSampler) if on_texts else callable(own[0])):
                kind = "texts" if on_texts else "reals"
                raise BindingError(f"{own[0]!r} is not a sampler of {kind}", variables[0].span)
            if own:
                return own[0]
        return None if on_texts else PGD()

    return choose


def check_variable_names(given: object, option: str, span: Span) -> None:
    """Refuse a name that the spec never uses, which would otherwise be silently ignored."""
    for name in given if given and isinstance(given, Mapping) else ():
        if name not in (words := set(re.findall(r"\w+", span.source.text))):
            hint = did_you_mean(name, words)
            raise BindingError(
                f"`{option}` names `{name}`, which is no variable of the spec", span, hint
            )
