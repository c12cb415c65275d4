"""What the prover is asked and what it answers, and the query's form as clauses."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import chain, product
from typing import Literal, NamedTuple

import torch
from torch import Tensor

from dllogic.geometry.pieces import Piece

# Distributing a disjunction may make this many clauses, or as many as its largest operand has.
_MOST_DISTRIBUTED = 64


@dataclass(frozen=True)
class AllOf:
    operands: tuple[Formula, ...]


@dataclass(frozen=True)
class AnyOf:
    operands: tuple[Formula, ...]


type Formula = AllOf | AnyOf | int

# From rows [N] and points [N, D], to which of them really violate and the points as checked.
type Replay = Callable[[Tensor, Tensor], tuple[Tensor, Tensor]]


class Query(NamedTuple):
    """The claim that `formula` holds everywhere in each row's piece.

    The formula's leaf k holds where column k of `function(point, *data)` is at most 0, or below 0
    if `strict[k]`. Where `decided` is +1 or -1 the leaf is true or false whatever the column says.
    """

    function: Callable[..., Tensor]
    data: Sequence[Tensor]
    piece: Piece
    formula: Formula
    strict: Tensor | Sequence[bool]  # [K]
    decided: Tensor  # int8 [R or 1, K]


class Outcome(NamedTuple):
    row: int
    verdict: Literal["proved", "violated", "unknown"]
    method: str
    witness: Tensor | None = None  # [D]
    reason: str | None = None


class Clauses(NamedTuple):
    """An equivalent claim: in every clause, at least one column of `function` holds."""

    function: Callable[..., Tensor]
    data: tuple[Tensor, ...]
    columns: Tensor  # [C, W]; a short clause repeats its columns
    strict: Tensor  # [K]


def as_clauses(query: Query) -> Clauses:
    """Conjunctive normal form. A part that would make too many clauses becomes one new column."""
    device = query.piece.lower.device
    strict = torch.as_tensor(query.strict, dtype=torch.bool).tolist()
    merged: list[list[list[int]]] = []

    def merge(clauses: list[list[int]]) -> list[list[int]]:
        merged.append(clauses)
        strict.append(any(strict[column] for column in chain(*clauses)))
        return [[len(strict) - 1]]

    def convert(formula: Formula) -> list[list[int]]:
        if not isinstance(formula, AllOf | AnyOf):
            return [[formula]]
        parts = [convert(operand) for operand in formula.operands]
        if isinstance(formula, AllOf):
            return list(chain(*parts))
        if not parts:
            return merge([[]])
        most = max(_MOST_DISTRIBUTED, *map(len, parts))
        if math.prod(map(len, parts)) > most:
            largest = max(parts, key=len)
            parts = [p if p is largest or len(p) == 1 else merge(p) for p in parts]
        return [list(dict.fromkeys(chain(*choice))) for choice in product(*parts)]

    columns = _padded(convert(query.formula), device)
    tables = [_padded(clauses, device) if all(clauses) else None for clauses in merged]
    masked = bool(query.decided.any())

    def function(point: Tensor, decided: Tensor, *data: Tensor) -> Tensor:
        values = query.function(point, *data)
        if masked:
            values = torch.where(decided == 0, values, -decided.to(values.dtype))
        for table in tables:
            false = torch.ones_like(point[:, 0])
            margin = false if table is None else values[:, table].amin(2).amax(1)
            values = torch.cat([values, margin[:, None]], 1)
        return values

    data = tuple(
        tensor.detach().clone() if tensor.is_inference() else tensor
        for tensor in (query.decided, *query.data)
    )
    return Clauses(function, data, columns, torch.tensor(strict, dtype=torch.bool, device=device))


def _padded(clauses: list[list[int]], device: torch.device) -> Tensor:
    width = max(map(len, clauses), default=1)
    rows = [clause + clause[:1] * (width - len(clause)) for clause in clauses]
    return torch.tensor(rows, dtype=torch.long, device=device).view(-1, width)
