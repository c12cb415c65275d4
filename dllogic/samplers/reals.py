"""The built-in samplers of real variables."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Literal, get_args

import torch
from torch import Tensor

from dllogic.bounds import Method
from dllogic.errors import InputError
from dllogic.samplers.climbing import Record, Slope, auto_climb, climb
from dllogic.samplers.memory import Randomness, WarmStarts
from dllogic.samplers.search import Samples, Search, highest

Keep = Literal["best", "last"]


def _require(sampler: object, condition: bool, message: str) -> None:
    if not condition:
        raise InputError(f"in {sampler!r}, {message}")


@dataclass(eq=False)
class Uniform:
    """Random points: the mean loss over them for `forall`, and the best for `exists`."""

    samples: int = 1
    seed: int | None = None

    def __post_init__(self) -> None:
        _require(self, self.samples >= 1, "`samples` must be at least 1")
        self._randomness = Randomness(self.seed)

    def __call__(self, search: Search) -> Samples:
        region = search.repeated(self.samples).region
        points = region.draw(self._randomness.on(region.lower.device))
        return Samples(points.unflatten(0, (-1, self.samples)), average=search.universal)

    def state_dict(self) -> dict[str, Tensor]:
        return self._randomness.state_dict()

    def load_state_dict(self, state: Mapping[str, Tensor]) -> None:
        self._randomness.load_state_dict(state)


@dataclass(eq=False)
class PGD:
    """Projected gradient ascent on the margin, from `restarts` random points at once.

    `step_size` is in half-widths of the region (for an epsilon ball, in epsilons), and defaults to
    2.5 / steps. With `warm_start`, a row with an id resumes from where its last search ended, in
    at most `warm_bytes` per variable. `keep="last"` saves the pass that ranks the final point.
    """

    steps: int = 10
    restarts: int = 1
    step_size: float | None = None
    warm_start: bool = False
    seed: int | None = None
    keep: Keep = "best"
    warm_bytes: int = field(default=2**29, repr=False)

    def __post_init__(self) -> None:
        _require(self, self.steps >= 0, "`steps` must not be negative")
        _require(self, self.restarts >= 1, "`restarts` must be at least 1")
        _require(self, self.step_size is None or self.step_size > 0, "`step_size` must be positive")
        _require(self, self.keep in get_args(Keep), '`keep` must be "best" or "last"')
        self._randomness, self._warm = Randomness(self.seed), WarmStarts(self.warm_bytes)

    def __call__(self, search: Search) -> Tensor:
        copies = self.restarts if search.starts is None else search.starts.shape[1]
        found = [self._search(chunk, copies) for chunk in search.chunks(copies)]
        return found[0] if len(found) == 1 else torch.cat(found)

    def _search(self, search: Search, copies: int) -> Tensor:
        ids = search.row_ids if self.warm_start else None
        spread = search.repeated(copies)
        record, last = self._climb(spread, self._starts(search, spread, ids), copies > 1)
        best = last if record is None else highest(record.points, record.scores, copies)[0]
        if ids is not None:
            # From its best point, a short search would only find the same one again.
            self._warm.store(search, ids, last if copies == 1 else best)
        return best

    def _starts(self, search: Search, spread: Search, ids: Tensor | None) -> Tensor:
        if search.starts is not None:
            return spread.region.project(search.starts.flatten(0, 1))
        generator = self._randomness.on(search.region.lower.device)
        if ids is None:
            return spread.region.start(generator)
        recalled, known = self._warm.recall(search, ids)
        if spread is search and known.all():
            return recalled
        points = spread.region.start(generator)
        firsts = points[:: self.restarts]
        firsts.copy_(torch.where(known[:, None], recalled, firsts))
        return points

    def _climb(self, search: Search, points: Tensor, ranked: bool) -> tuple[Record | None, Tensor]:
        step = self.step_size or 2.5 / max(1, self.steps)
        return climb(
            search, points, self.steps, step, ranked or (self.keep == "best" and self.steps > 0)
        )

    def state_dict(self) -> dict[str, Tensor]:
        return self._randomness.state_dict() | self._warm.state_dict()

    def load_state_dict(self, state: Mapping[str, Tensor]) -> None:
        self._randomness.load_state_dict(state)
        self._warm.load_state_dict(state)


@dataclass(eq=False)
class AutoPGD(PGD):
    """Auto-PGD (Croce and Hein, 2020), which needs no step size: `step_size` is only its first."""

    steps: int = 100

    def _climb(self, search: Search, points: Tensor, ranked: bool) -> tuple[Record | None, Tensor]:
        slope = Slope(search.objective)
        record, _ = auto_climb(search, points, self.steps, slope, self.step_size or 2.0)
        return record, record.points


@dataclass(eq=False)
class Bounds:
    """Certified training: the loss of sound bounds on each comparison over the whole region.

    With an `attack`, each comparison is `mix` of its bound and the rest of its value at the
    attack's point, as in MTL-IBP (De Palma et al., 2024). Only `mix=1` bounds the worst case.
    """

    method: Method = "interval"
    attack: PGD | None = None
    mix: float = 1.0

    def __post_init__(self) -> None:
        _require(self, self.method in get_args(Method), f"`method` is one of {get_args(Method)}")
        _require(self, 0 <= self.mix <= 1, "`mix` must lie between 0 and 1")
        _require(self, self.mix == 1 or self.attack is not None, "`mix` needs an `attack`")

    def __call__(self, search: Search) -> Tensor:
        """The attack's points. For `exists`, the loss at any point bounds that at the best."""
        return (self.attack or PGD())(search)

    def state_dict(self) -> dict[str, Tensor]:
        return self.attack.state_dict() if self.attack else {}

    def load_state_dict(self, state: Mapping[str, Tensor]) -> None:
        if self.attack:
            self.attack.load_state_dict(state)
