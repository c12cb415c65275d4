"""Everything that one call of a property brings to its compiled steps."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import torch
from torch import Tensor

from dllogic.core.graph import Variable
from dllogic.logics import Logic
from dllogic.lowering.networks import Network
from dllogic.samplers.neighbours import Item


class Texts:
    """The texts of one call. Tensors hold their numbers, and equal texts have one number."""

    def __init__(self) -> None:
        self._numbers: dict[Item, int] = {}
        self._items: list[Item] = []

    def encode(self, items: Sequence[Item], record: bool, device: torch.device) -> Tensor:
        """[items], or [items, fields] for records."""
        numbers = [list(map(self.number, x)) if record else self.number(x) for x in items]
        return torch.tensor(numbers, dtype=torch.long, device=device)

    def decode(self, numbers: Tensor) -> list[Item]:
        items: Any = self._items
        if numbers.dim() == 1:
            return [items[number] for number in numbers.tolist()]
        return [tuple(items[number] for number in row) for row in numbers.flatten(1).tolist()]

    def number(self, item: Item) -> int:
        if item not in self._numbers:
            self._numbers[item] = len(self._items)
            self._items.append(item)
        return self._numbers[item]


@dataclass
class Context:
    name: str  # of the property
    inputs: Mapping[str, Sequence[Tensor]]  # the ports of each data set and parameter
    networks: Mapping[str, Network]
    neighbourhoods: Mapping[str, Any]
    texts: Texts
    logic: Logic
    sampler_for: Callable[[Sequence[Variable]], Any]
    bounds: Mapping[str, tuple[Any, Any]]
    allow_vacuous: bool
    row_ids: Tensor | None = None
    starts: Mapping[str, Tensor] = field(default_factory=dict)
    samples: dict[str, Any] | None = None  # if they are wanted: filled in as they are chosen
    deadline: float | None = None
    tracing: bool = False
