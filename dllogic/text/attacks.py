"""Attack success rates, from `falsify` on the shipped spec `text/robustness`."""

import time
from collections.abc import Callable, Sequence
from functools import cache
from math import inf, nan
from typing import Any, NamedTuple

import torch
from torch import Tensor, nn

from dllogic.api import Spec, compile_spec
from dllogic.samplers.neighbours import Item, is_isolated
from dllogic.verification import falsify

type Network = Callable[[Sequence[Item]], Tensor]

_ROWS_AT_ONCE = 256
_TEXTS_AT_ONCE = 2048


class Attack(NamedTuple):
    """Rows that the model already gets wrong, or that have no neighbour, are not attacked."""

    neighbourhood: str
    #: The most neighbours scored per row; None if every one was.
    queries: int | None
    attacked: int
    #: For each row that fell, the text that did it.
    witnesses: dict[int, Item]
    wrong: int
    isolated: int
    #: Rows that stood only as long as the queries lasted.
    exhausted: int

    @property
    def success(self) -> float:
        return len(self.witnesses) / self.attacked if self.attacked else nan

    def __str__(self) -> str:
        rate = f"{self.success:.1%}" if self.attacked else "none"
        search = f"at most {self.queries} queries a row" if self.queries else "every neighbour"
        return (
            f"attack success {rate} ({len(self.witnesses)} of {self.attacked}) in "
            f"{self.neighbourhood}, {search}, which ran out on {self.exhausted}; left out: "
            f"{self.wrong} already wrong, {self.isolated} without neighbours"
        )


def attack(
    model: Network,
    items: Sequence[Item],
    labels: Sequence[int],
    neighbourhood: Any,
    *,
    obstinate: bool = False,
    neutral: int | None = None,
    seconds: float = inf,
    seed: int = 0,
) -> Attack:
    """Search for neighbours that change a right answer or, if `obstinate`, that fail to.

    Rows of the class `neutral` have no obstinate neighbours. Once `seconds` have passed, the
    remaining rows are left out of every count.
    """
    deadline = time.monotonic() + seconds
    name, bound = ("antonymSensitive", "antonyms") if obstinate else ("typoRobust", "typos")
    witnesses: dict[int, Item] = {}
    attacked = wrong = isolated = exhausted = 0
    for start in range(0, len(items), _ROWS_AT_ONCE):
        rows = range(start, min(start + _ROWS_AT_ONCE, len(items)))
        scores = predictions(model, [items[row] for row in rows])
        right = is_right(scores, [labels[row] for row in rows]).tolist()
        targets = [
            row
            for row in rows
            if right[row - start]
            and not (obstinate and labels[row] == neutral)
            and not is_isolated(neighbourhood, items[row])
        ]
        wrong, isolated = wrong + right.count(False), isolated + sum(right) - len(targets)
        if targets:
            claim = _spec()[name].bind(
                classifier=model,
                texts=[items[row] for row in targets],
                labels=torch.tensor([labels[row] for row in targets]),
                classes=scores.shape[1],
                neutral=scores.shape[1],
                **{bound: neighbourhood},
            )
            report = falsify(claim, seed=seed)
            witnesses |= {targets[row]: found["t"] for row, found in report.witnesses.items()}
            attacked += len(targets)
            exhausted += len(ran_out(report))
        if time.monotonic() > deadline:
            break
    return Attack(*described(neighbourhood), attacked, witnesses, wrong, isolated, exhausted)


def described(neighbourhood: Any) -> tuple[str, int | None]:
    """A neighbourhood's name, and its query budget."""
    name = getattr(neighbourhood, "__name__", None) or str(neighbourhood)
    return name, getattr(neighbourhood, "queries", None)


def ran_out(report: Any) -> set[int]:
    return {row for row, reason in enumerate(report.reasons) if "query budget" in reason}


def predictions(network: Network, items: Sequence[Item]) -> Tensor:
    """A network's outputs in eval mode, on the CPU."""
    modules = list(network.modules()) if isinstance(network, nn.Module) else []
    modes = [module.training for module in modules]
    try:
        for module in modules:
            module.training = False
        with torch.no_grad():
            starts = range(0, len(items), _TEXTS_AT_ONCE)
            return torch.cat([network(items[i : i + _TEXTS_AT_ONCE]).cpu() for i in starts]).float()
    finally:
        for module, mode in zip(modules, modes, strict=True):
            module.training = mode


def is_right(scores: Tensor, labels: Sequence[int]) -> Tensor:
    """Whether each label beats every other class, as the specs' `advises` has it."""
    own = scores.gather(1, torch.as_tensor(labels).unsqueeze(1))
    return (own > scores).sum(1) == scores.shape[1] - 1


@cache
def _spec() -> Spec:
    return compile_spec("dllogic:text/robustness")
