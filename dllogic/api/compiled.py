"""One property's programs, made as new sizes, dtypes and devices turn up."""

from collections.abc import Callable, Mapping
from functools import cached_property, lru_cache

import torch

from dllogic.api.binding import Binder, Resources
from dllogic.api.options import Options
from dllogic.core.batching import read_row_by_row, stand_in_sizes
from dllogic.core.graph import Formula
from dllogic.core.prepare import prepare, shallow
from dllogic.errors import BindingError
from dllogic.lowering.declared import Fields, compiled_fields
from dllogic.lowering.program import Program
from dllogic.source import Span

type Sizes = tuple[tuple[str, int], ...]
_KEPT_PROGRAMS = 32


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

    def _program(
        self, sizes: Sizes, dtype: torch.dtype, device: torch.device, for_loss: bool
    ) -> tuple[Program, Fields | None]:
        options = self.options
        with shallow(self.name, self.span):
            formula = prepare(
                self.elaborate(dict(sizes)), for_loss and options.logic.defines_implication
            )
        if any(axis.size == 0 for axis in formula.rows):
            raise BindingError(f"`{self.name}` has no rows: its data are empty", self.span)
        program = Program(formula, dtype, device, options.allow_vacuous)
        if not for_loss or (apply := options.declared_logic) is None:
            return program, None
        return program, compiled_fields(
            program.scope, self.span, lambda field, operands: apply(field, operands, dict(sizes))
        )

    @cached_property
    def batched(self) -> tuple[str, ...]:
        sizes = stand_in_sizes(self.needed.values())
        return read_row_by_row(self.elaborate(sizes), sizes)
