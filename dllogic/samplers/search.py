"""What a sampler of real variables is asked, and what it answers."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, replace
from typing import NamedTuple, Protocol

import torch
from torch import Tensor

from dllogic.geometry.pieces import Rows
from dllogic.geometry.regions import Region

# One call of a network sees at most this many points, and this many input elements in all.
_MOST_POINTS, _MOST_ELEMENTS = 2**16, 2**22


class Objective(Protocol):
    """The margin of a quantifier's body at one point per row, signed so that higher is wanted."""

    @property
    def any_part(self) -> bool:
        """Whether the score is the highest of the parts, rather than the lowest."""

    def __call__(self, points: Tensor) -> Tensor:
        """[rows, D] to [rows]. Above 0, a point refutes `forall` or establishes `exists`."""

    def parts(self, points: Tensor) -> Tensor:
        """The scores of the operands of the outermost connective, [rows, operands]."""

    def outer(self) -> Mapping[str, Tensor]:
        """The values of the enclosing quantifiers' variables, one per row."""

    def take(self, rows: Rows) -> Objective: ...


@dataclass(frozen=True)
class Search:
    """One convex, non-empty region per row, and the objective on it."""

    region: Region
    objective: Objective
    variables: Mapping[str, tuple[int, ...]]  # their shapes, in the order of a point's elements
    universal: bool
    key: str = ""  # names the property and the variables
    row_ids: Tensor | None = None
    starts: Tensor | None = None  # [rows, starts, D]

    @property
    def outer(self) -> Mapping[str, Tensor]:
        return self.objective.outer()

    def take(self, rows: Rows) -> Search:
        return replace(
            self,
            region=self.region.take(rows),
            objective=self.objective.take(rows),
            row_ids=None if self.row_ids is None else self.row_ids[rows],
            starts=None if self.starts is None else self.starts[rows],
        )

    def repeated(self, copies: int) -> Search:
        """Each row so many times over, its copies adjacent."""
        rows = torch.arange(len(self.region), device=self.region.lower.device)
        return self if copies == 1 else self.take(rows.repeat_interleave(copies))

    def chunks(self, copies: int = 1) -> Iterator[Search]:
        """Runs of rows that fit the memory budget when each is repeated."""
        rows, size = self.region.lower.shape
        length = max(1, points_per_call(size) // copies)
        if rows <= length:
            yield self
        else:
            yield from (self.take(slice(k, k + length)) for k in range(0, rows, length))


def points_per_call(size: int) -> int:
    return max(1, min(_MOST_POINTS, _MOST_ELEMENTS // max(1, size)))


class Samples(NamedTuple):
    """Several points per row. The loss is read at the one that scores highest, or is their mean."""

    points: Tensor  # [rows, samples, D]
    average: bool = False


#: A sampler may also return a plain tensor: one point per row, or several to choose from.
type Sampler = Callable[[Search], Tensor | Samples]


def highest(points: Tensor, scores: Tensor, copies: int) -> tuple[Tensor, Tensor]:
    """The best point of each run of `copies`, and its score."""
    if copies == 1:
        return points, scores.flatten()
    best, choice = scores.nan_to_num(-torch.inf, torch.inf, -torch.inf).view(-1, copies).max(1)
    return points[choice + copies * torch.arange(len(choice), device=choice.device)], best
