"""`compile_spec`, and the mapping of properties that it returns."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from functools import partial
from html import escape
from os import PathLike
from typing import Any, get_args

from dllogic.api.compiled import Compiled
from dllogic.api.options import Options, Reduction
from dllogic.api.properties import Property
from dllogic.core.elaborate import apply_logic, elaborate
from dllogic.errors import InputError, did_you_mean
from dllogic.logics import DEFAULT, Logic, named
from dllogic.samplers.neighbours import NeighbourSampler
from dllogic.source import Source
from dllogic.syntax import read_source
from dllogic.typecheck import check


class Spec(Mapping[str, Property]):
    """The properties of a spec, by name. `logic` may name one that the spec declares."""

    def __init__(self, source: Source, logic: str | Logic, options: Options) -> None:
        checked, self._recipe = check(source), (source, logic, options)
        self.source, self.resources = source, checked.resources
        of_logic: set[str] = set()
        if isinstance(logic, str) and logic in checked.logics:
            options = replace(options, declared_logic=partial(apply_logic, checked, logic))
            of_logic.update(checked.logics[logic].resources)
        else:
            options = replace(options, logic=named(logic) if isinstance(logic, str) else logic)
        self._properties = {}
        for name, declared in checked.properties.items():
            used = {*declared.resources, *of_logic}
            needed = {key: resource for key, resource in self.resources.items() if key in used}
            formula = partial(elaborate, checked, name)
            compiled = Compiled(name, declared.span, needed, self.resources, formula, options)
            self._properties[name] = Property(compiled, {}, self)

    def __reduce__(self) -> tuple[Any, ...]:
        return Spec, self._recipe

    def __getitem__(self, name: str) -> Property:
        if name not in self._properties:
            hint = did_you_mean(str(name), self) or f"it has {', '.join(self) or 'none'}"
            raise KeyError(f"{self.source.name} has no property `{name}`; {hint}")
        return self._properties[name]

    def __iter__(self) -> Iterator[str]:
        return iter(self._properties)

    def __len__(self) -> int:
        return len(self._properties)

    def __repr__(self) -> str:
        return f"<spec {self.source.name}: {', '.join(self)}>"

    def _repr_html_(self) -> str:
        kinds = ("network", "dataset", "parameter", "neighbourhood")
        rows = [
            [name, *(", ".join(n for n, r in p.resources.items() if r.kind == k) for k in kinds)]
            for name, p in self.items()
        ]
        return html_table(self.source.name, ["property", *(f"{kind}s" for kind in kinds)], rows)


def html_table(caption: str, header: Sequence[str], rows: Sequence[Sequence[object]]) -> str:
    """A table for a notebook."""

    def line(tag: str, cells: Sequence[object]) -> str:
        return "<tr>" + "".join(f"<{tag}>{escape(str(cell))}</{tag}>" for cell in cells) + "</tr>"

    body = "".join(line("td", row) for row in rows)
    return f"<table><caption>{escape(caption)}</caption>{line('th', header)}{body}</table>"


def compile_spec(
    path: str | PathLike[str] | None = None,
    *,
    source: str | None = None,
    logic: str | Logic = DEFAULT,
    samplers: Any = None,
    reduction: Reduction = "mean",
    bounds: Mapping[str, tuple[Any, Any]] | None = None,
    allow_vacuous: bool = False,
) -> Spec:
    """Parse and type-check a spec: a file, `dllogic:NAME` for a shipped one, or `source` text.

    logic: a name such as `"dl2"` or `"qll(p=2)"`, a `Logic`, or a logic that the spec declares.
    samplers: one sampler (by default `PGD()`), or a mapping from variable name to sampler.
    reduction: over the rows: `"mean"` (of those that are not vacuous), `"sum"` or `"none"`.
    bounds: `{"x": (lower, upper)}`, for a variable that the spec leaves unbounded.
    allow_vacuous: read `forall` over an empty region as true, instead of as a mistake.
    """
    if (path is None) == (source is None):
        raise InputError("give `compile_spec` either a path or `source=`")
    if not isinstance(logic, str | Logic):
        raise InputError(f"`logic` is a name, or an instance of a `Logic`, not {logic!r}")
    if reduction not in get_args(Reduction):
        raise InputError(f"`reduction` is one of {get_args(Reduction)}, not {reduction!r}")
    if not (
        samplers is None or callable(samplers) or isinstance(samplers, Mapping | NeighbourSampler)
    ):
        raise InputError(
            f"`samplers` is a sampler such as `PGD()`, or a mapping of them, not {samplers!r}"
        )
    text = (
        Source("<source>", source.removeprefix("\ufeff"))
        if source is not None
        else read_source(str(path))
    )
    options = Options(
        samplers=samplers, reduction=reduction, bounds=bounds or {}, allow_vacuous=allow_vacuous
    )
    return Spec(text, logic, options)
