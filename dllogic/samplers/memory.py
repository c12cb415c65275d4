"""What a sampler carries from call to call: its random state, and where its searches ended."""

from collections.abc import Mapping

import torch
from torch import Generator, Tensor

from dllogic.samplers.search import Search

# Even, so that the middle of a range is one of the levels that a byte stores.
_LEVELS = 254


class Randomness:
    """A generator per device, or the global ones when there is no seed."""

    def __init__(self, seed: int | None) -> None:
        self.seed = seed
        self._generators: dict[str, Generator] = {}
        self._loaded: dict[str, Tensor] = {}

    def on(self, device: torch.device) -> Generator | None:
        if self.seed is not None and device.type not in self._generators:
            generator = self._generators[device.type] = Generator(device).manual_seed(self.seed)
            if device.type in self._loaded:
                generator.set_state(self._loaded[device.type].cpu())
        return self._generators.get(device.type)

    def state_dict(self) -> dict[str, Tensor]:
        states = self._loaded | {kind: g.get_state() for kind, g in self._generators.items()}
        return {f"generator/{kind}": state for kind, state in states.items()}

    def load_state_dict(self, state: Mapping[str, Tensor]) -> None:
        self._generators, self._loaded = {}, section(state, "generator/")


class WarmStarts:
    """Each row's last point, as one byte per element that says how far across its box it lay.

    A row's place is its id modulo the capacity, so that past the budget newer rows evict older.
    """

    def __init__(self, budget: int) -> None:
        self.budget = budget
        self._ids: dict[str, Tensor] = {}
        self._levels: dict[str, Tensor] = {}

    def recall(self, search: Search, ids: Tensor) -> tuple[Tensor, Tensor]:
        """The stored point of each row, and whether there was one."""
        places = self._places(search, ids)
        fractions = self._levels[search.key][places].to(search.region.lower.dtype).div_(_LEVELS)
        return search.region.at(fractions), self._ids[search.key][places] == ids

    def store(self, search: Search, ids: Tensor, points: Tensor) -> None:
        places = self._places(search, ids)
        levels = search.region.fractions(points).mul_(_LEVELS).round_()
        self._levels[search.key][places] = levels.to(torch.uint8)
        self._ids[search.key][places] = ids

    def _places(self, search: Search, ids: Tensor) -> Tensor:
        key, size = search.key, search.region.lower.shape[1]
        capacity = max(1, self.budget // (size + ids.element_size()))
        places = ids % capacity
        if key not in self._levels or self._levels[key].shape[1] != size:
            self._ids[key], self._levels[key] = ids[:0], ids.new_empty(0, size, dtype=torch.uint8)
        held, needed = len(self._ids[key]), int(places.max()) + 1
        extra = min(capacity, max(needed, held + held // 4)) - held if needed > held else 0
        for table, shape, blank in ((self._ids, (), -1), (self._levels, (size,), 0)):
            table[key] = table[key].to(ids.device)
            if extra:
                table[key] = torch.cat([table[key], table[key].new_full((extra, *shape), blank)])
        return places

    def state_dict(self) -> dict[str, Tensor]:
        tables = {"ids": self._ids, "levels": self._levels}
        return {
            f"warm/{kind}/{key}": t.clone() for kind, ts in tables.items() for key, t in ts.items()
        }

    def load_state_dict(self, state: Mapping[str, Tensor]) -> None:
        self._ids, self._levels = section(state, "warm/ids/"), section(state, "warm/levels/")


def section(state: Mapping[str, Tensor], prefix: str) -> dict[str, Tensor]:
    return {k.removeprefix(prefix): v.clone() for k, v in state.items() if k.startswith(prefix)}
