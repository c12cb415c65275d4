"""One property's programs, made as new sizes, dtypes and devices turn up."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Mapping
from functools import cached_property, lru_cache, partial
from itertools import count

import torch

from dllogic.api.binding import Binder, Resources, is_size
from dllogic.api.options import Options
from dllogic.core import build
from dllogic.core.graph import Formula, Op
from dllogic.core.prepare import prepare
from dllogic.core.traverse import postorder
from dllogic.errors import BindingError, SpecError
from dllogic.lowering.declared import Fields, compiled_fields
from dllogic.lowering.program import Program
from dllogic.source import Span

Sizes = tuple[tuple[str, int], ...]
_KEPT_PROGRAMS = 32
# Stand-ins for sizes that are not known yet: apart, and unlikely to be written in a spec.
_STAND_INS = 100_003, 34


class Compiled:
    def __init__(
        self,
        name: str,
        span: Span,
        needed: Resources,
        accepted: Resources,
        elaborate: Callable[[Mapping[str, int]], Formula],
        options: Options,
    ) -> None:
        self.name, self.span, self.needed, self.accepted = name, span, needed, accepted
        self.elaborate, self.options = elaborate, options
        self.bind = Binder(needed, accepted)
        self.program = lru_cache(_KEPT_PROGRAMS)(self._program)

    def prepared(self, sizes: Mapping[str, int], keep_implications: bool = False) -> Formula:
        try:
            return prepare(self.elaborate(sizes), keep_implications)
        except RecursionError:
            hint = "write long chains with `and`, `or` or a list"
            raise SpecError(f"`{self.name}` nests too deeply", self.span, hint) from None

    def _program(
        self, sizes: Sizes, dtype: torch.dtype, device: torch.device, for_loss: bool
    ) -> tuple[Program, Fields | None]:
        options = self.options
        formula = self.prepared(dict(sizes), for_loss and options.logic.defines_implication)
        if any(axis.size == 0 for axis in formula.rows):
            raise BindingError(f"`{self.name}` has no rows: its data are empty", self.span)
        program = Program(formula, dtype, device, options.allow_vacuous)
        if not for_loss or options.declared_logic is None:
            return program, None
        fields = partial(options.declared_logic, dict(sizes))
        return program, compiled_fields(program.scope, self.span, fields)

    def stand_in_sizes(self) -> dict[str, int]:
        """A value for every size, for looking at the property before anything is bound."""
        ports = (port for r in self.needed.values() for port in r.inputs + r.outputs)
        names = {name for port in ports for dim in port.dims for name in dim.names}
        names.update(name for name, declared in self.needed.items() if is_size(declared))
        return dict(zip(sorted(names), count(*_STAND_INS), strict=False))

    @cached_property
    def batched(self) -> tuple[str, ...]:
        """The data sets of which each row of the property reads only its own row."""
        sizes = self.stand_in_sizes()
        rows, body = self.elaborate(sizes)
        axis = next(iter(rows or (body.data if body.op is Op.ALL else ())), None)
        name = next((name for name, size in sizes.items() if axis and size == axis.size), None)
        if axis is None or name is None:
            return ()
        datasets: dict[str, None] = defaultdict()
        for node in postorder(body if rows else body.args[0]):
            if node.op is Op.INPUT and node.shape[:1] == (axis.size,):
                datasets[node.data[0].name] = None
                node_is_fine = axis.size not in node.shape[1:]
            else:
                others = [b for b in node.binds if getattr(b, "size", None) == axis.size]
                node_is_fine = (
                    not others and axis.size not in node.shape and build.literal(node) != axis.size
                )
            whole = any(arg.shape[:1] == (axis.size,) for arg in node.args)
            if not node_is_fine or (
                whole and (node.op is not Op.AT or node.args[1] is not build.bound(axis))
            ):
                return ()
        return tuple(datasets)
