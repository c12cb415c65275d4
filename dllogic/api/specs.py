"""`compile_spec`, and the mapping of properties that it returns."""

from __future__ import annotations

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
from dllogic.core.graph import Node
from dllogic.errors import InputError, did_you_mean
from dllogic.logics import DEFAULT, Logic, named
from dllogic.samplers.neighbours import NeighbourSampler
from dllogic.source import Source
from dllogic.syntax import read_source
from dllogic.typecheck import CheckedSpec, check


class Spec(Mapping[str, Property]):
    """The properties of a spec, by name."""

    def __init__(
        self, checked: CheckedSpec, options: Options, logic_resources: Sequence[str]
    ) -> None:
        self.source, self.resources = checked.source, checked.resources
        self._properties = {}
        for name, declared in checked.properties.items():
            used = {*declared.resources, *logic_resources}
            needed = {key: resource for key, resource in self.resources.items() if key in used}
            formula = partial(elaborate, checked, name)
            compiled = Compiled(name, declared.span, needed, self.resources, formula, options)
            self._properties[name] = Property(compiled)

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
    checked = check(text)
    options = Options(
        samplers=samplers, reduction=reduction, bounds=bounds or {}, allow_vacuous=allow_vacuous
    )
    if isinstance(logic, Logic) or logic not in checked.logics:
        return Spec(
            checked, replace(options, logic=logic if isinstance(logic, Logic) else named(logic)), ()
        )

    def declared(sizes: Mapping[str, int], field: str, operands: Sequence[Node]) -> Node:
        return apply_logic(checked, logic, field, operands, sizes)

    return Spec(
        checked, replace(options, declared_logic=declared), list(checked.logics[logic].resources)
    )
