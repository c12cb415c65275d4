"""What is known of each case of one quantifier, and the work that finds out more."""

from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import torch
from torch import Generator, Tensor

from dllogic.lowering.quantifiers import Quantifier
from dllogic.lowering.scopes import Frame
from dllogic.verification.attack import Round

NOT_FINITE = "a value is not finite (NaN or infinity)"


class Effort(NamedTuple):
    proving: bool
    timeout: float  # seconds per row
    deadline: float  # of `time.monotonic`
    generator: Generator
    seed: int
    precision: torch.dtype  # of the networks, and so of searches and witnesses


class Findings:
    """A case is `witnessed` if a point refutes `forall` or establishes `exists` there.

    It is `barren` if no point can. `search` and `prove` pause often, and skip what is not `wanted`.
    """

    def __init__(self, quantifier: Quantifier, frame: Frame, effort: Effort) -> None:
        self.quantifier, self.frame, self.effort = quantifier, frame, effort
        device = quantifier.scope.target.device
        self.witnessed = torch.zeros(quantifier.cases(frame), dtype=torch.bool, device=device)
        self.barren, self.empty = self.witnessed.clone(), self.witnessed.clone()
        self.wanted = ~self.witnessed
        self.witnesses: dict[int, dict[str, Any]] = {}
        self.notes: dict[int, str] = {}  # the method that decided a case, or why none did

    @property
    def open(self) -> Tensor:
        return self.wanted & ~self.witnessed & ~self.barren

    def witness(self, case: int, values: dict[str, Any], method: str) -> None:
        # In this order, so that Ctrl-C never leaves a verdict without its witness.
        self.witnesses[case], self.notes[case] = values, method
        self.witnessed[case] = True

    def give_up(self, reason: str) -> None:
        self.notes |= dict.fromkeys(self.open.nonzero()[:, 0].tolist(), reason)

    def search(self, rounds: Sequence[Round]) -> Iterator[None]:
        yield from ()

    def prove(self) -> Iterator[None]:
        yield from ()
