"""Random neighbours: data augmentation for text."""

from dataclasses import dataclass
from random import Random
from typing import Any

from dllogic.errors import InputError
from dllogic.samplers.neighbours import Item, Neighbours, NeighbourSearch
from dllogic.samplers.text.edits import Editable


@dataclass
class Draw:
    """New neighbours on every call: their mean for `forall`, the best of them for `exists`.

    With `worst`, `forall` takes the worst of them. Without a `seed`, a built-in neighbourhood
    draws from its own generator.
    """

    samples: int = 1
    worst: bool = False
    seed: int | None = None

    def __post_init__(self) -> None:
        if not isinstance(self.samples, int) or self.samples < 1:
            raise InputError(f"in the sampler {self!r}, `samples` must be at least 1")
        self.random = Random(self.seed or 0)

    def neighbours(self, search: NeighbourSearch) -> Neighbours:
        draw = self._edit if isinstance(search.neighbourhood, Editable) else self._choose
        items = [draw(search.neighbourhood, item) for item in search.items]
        return Neighbours(
            items,
            complete=[not drawn for drawn in items],
            exhausted=[False] * len(items),
            reduce="mean" if search.universal and not self.worst else "worst",
        )

    def _edit(self, neighbourhood: Editable, item: Item) -> list[Item]:
        random = None if self.seed is None else self.random
        drawn = [neighbourhood.draw(item, random) for _ in range(self.samples)]
        return drawn if drawn[0] != item or neighbourhood.has_neighbours(item) else []

    def _choose(self, neighbourhood: Any, item: Item) -> list[Item]:
        listed = list(dict.fromkeys(neighbourhood(item)))
        return self.random.sample(listed, min(self.samples, len(listed)))
