"""How a variable that ranges over the neighbours of a text gets its values."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Literal, NamedTuple, Protocol, runtime_checkable

from torch import Tensor

#: A `Text`, or a record of them in the order of its fields.
type Item = str | tuple[str, ...]


class TextObjective(Protocol):
    """The body of a quantifier, at `items[n]` for the case `cases[n]`."""

    def __call__(self, cases: Sequence[int], items: Sequence[Item]) -> Tensor:
        """The margin, signed so that the search wants it high. It may be differentiated."""

    def judge(self, cases: Sequence[int], items: Sequence[Item]) -> tuple[Tensor, Tensor]:
        """That margin, and exactly whether the item refutes `forall` or establishes `exists`."""


class NeighbourSearch(NamedTuple):
    """What a sampler is asked: one case for each row in which the quantifier matters."""

    variable: str
    universal: bool
    neighbourhood: Any  # as the user bound it
    items: Sequence[Item]  # the text of each case
    objective: TextObjective
    networks: Mapping[str, Callable[..., Any]]  # in eval mode for the length of the search
    row_ids: Sequence[int] | None = None
    deadline: float | None = None  # of `time.monotonic`


class Neighbours(NamedTuple):
    """A sampler's answer, with one entry per case. A case without any item is vacuous.

    The loss is read at the one item that the objective ranks highest, or is the mean over all.
    """

    items: Sequence[Sequence[Item]]
    complete: Sequence[bool]  # no neighbour left out ranks higher than those given
    exhausted: Sequence[bool]  # the query budget ran out
    reduce: Literal["mean", "worst"] = "worst"


@runtime_checkable
class NeighbourSampler(Protocol):
    def neighbours(self, search: NeighbourSearch) -> Neighbours: ...


@dataclass(frozen=True)
class Enumerate:
    """Every neighbour that a plain callable lists."""

    def neighbours(self, search: NeighbourSearch) -> Neighbours:
        items = [list(dict.fromkeys(search.neighbourhood(item))) for item in search.items]
        return Neighbours(items, [True] * len(items), [False] * len(items))


def default_sampler(neighbourhood: Any) -> NeighbourSampler:
    """A built-in neighbourhood knows how it is best trained on."""
    own = getattr(neighbourhood, "default_sampler", Enumerate)
    return own()


def attack_sampler(neighbourhood: Any, exhaustive: bool, seed: int) -> NeighbourSampler:
    """The sampler for `falsify`, or for `verify`, which wants it `exhaustive` where it can be."""
    own = getattr(neighbourhood, "attack_sampler", None)
    return own(exhaustive=exhaustive, seed=seed) if own else Enumerate()


def is_isolated(neighbourhood: Any, item: Item) -> bool:
    """Whether a text has no neighbour. A built-in can tell without listing any."""
    own = getattr(neighbourhood, "has_neighbours", neighbourhood)
    return not own(item)
