"""Task losses: what a network should do besides meeting its spec."""

from collections.abc import Callable
from copy import deepcopy
from dataclasses import dataclass

import torch
from torch import Tensor, nn
from torch.nn import functional

from dllogic.errors import InputError
from dllogic.training.rows import Batch

_CHUNK = 1024
_KEPT_SAMPLE = 20_000


@dataclass
class Task:
    network: nn.Module

    def loss(self, batch: Batch) -> Tensor:
        raise NotImplementedError

    def figures(self, batch: Batch) -> dict[str, float]:
        return {}

    def _outputs(self, inputs: Tensor, network: nn.Module | None = None) -> Tensor:
        """[rows, outputs], in at least single precision."""
        like = next(self.network.parameters())
        parts = [(network or self.network)(part.to(like)) for part in inputs.split(_CHUNK)]
        outputs = (torch.cat(parts) if parts[1:] else parts[0]).reshape(len(inputs), -1)
        return outputs.to(torch.promote_types(outputs.dtype, torch.float32))


@dataclass
class Custom(Task):
    function: Callable[[Batch], Tensor]

    def loss(self, batch: Batch) -> Tensor:
        return self.function(batch)

    def figures(self, batch: Batch) -> dict[str, float]:
        return {"task loss": float(self.function(batch))}


@dataclass
class Classification(Task):
    """Cross-entropy. A single output is the logit of class 1."""

    inputs: str
    targets: str

    def loss(self, batch: Batch) -> Tensor:
        return functional.cross_entropy(*self._scores_and_labels(batch))

    def figures(self, batch: Batch) -> dict[str, float]:
        scores, labels = self._scores_and_labels(batch)
        return {"clean": (scores.argmax(1) == labels).double().mean().item()}

    def classes(self, inputs: Tensor) -> Tensor:
        return self._scores(inputs).argmax(1)

    def _scores(self, inputs: Tensor) -> Tensor:
        scores = self._outputs(inputs)
        return functional.pad(scores, (1, 0)) if scores.shape[1] == 1 else scores

    def _check(self, labels: Tensor, classes: int) -> None:
        wrong = (labels < 0) | (labels >= classes) | (labels % 1 != 0)
        if wrong.any():
            raise InputError(
                f"`{self.targets}` holds {labels[wrong][0].item():g}, but a class is a whole "
                f"number from 0 to {classes - 1}; for other targets choose `regression`"
            )

    def _scores_and_labels(self, batch: Batch) -> tuple[Tensor, Tensor]:
        scores, labels = self._scores(batch[self.inputs]), batch[self.targets].flatten()
        if len(labels) != len(scores):
            raise InputError(f"classification needs one label in each row of `{self.targets}`")
        self._check(labels, scores.shape[1])
        return scores, labels.to(scores.device, torch.int64)


@dataclass
class Regression(Task):
    """The mean squared error."""

    inputs: str
    targets: str

    def loss(self, batch: Batch) -> Tensor:
        outputs = self._outputs(batch[self.inputs])
        targets = batch[self.targets].reshape(len(outputs), -1).to(outputs)
        if targets.shape != outputs.shape:
            raise InputError(
                f"each row of `{self.targets}` has {targets.shape[1]} numbers, "
                f"but the network gives {outputs.shape[1]}"
            )
        return functional.mse_loss(outputs, targets)

    def figures(self, batch: Batch) -> dict[str, float]:
        return {"rms error": self.loss(batch).sqrt().item()}


@dataclass
class Keep(Task):
    """Stay near the network as it was, on a data set's rows or on uniform draws from a box.

    With `sign` 0 the outputs are kept; with 1 or -1, which of them is highest or lowest.
    """

    inputs: str | Tensor
    sign: int
    draws: int

    def __post_init__(self) -> None:
        self.original = deepcopy(self.network).eval().requires_grad_(False)

    def loss(self, batch: Batch) -> Tensor:
        new, old = self._both(batch, self.draws)
        if not self.sign:
            return functional.mse_loss(new, old)
        # Scores come in any unit, so the temperature is their usual lead over the runner-up.
        best = (self.sign * old).topk(2).values
        scale = self.sign * 4 / (best[:, 0] - best[:, 1]).median().clamp(min=1e-12)
        return functional.cross_entropy(scale * new, (self.sign * old).argmax(1))

    def figures(self, batch: Batch) -> dict[str, float]:
        new, old = self._both(batch, _KEPT_SAMPLE, torch.Generator().manual_seed(0))
        if not self.sign:
            return {"rms error": functional.mse_loss(new, old).sqrt().item()}
        same = (self.sign * new).argmax(1) == (self.sign * old).argmax(1)
        return {"kept": same.double().mean().item()}

    def _both(
        self, batch: Batch, draws: int, generator: torch.Generator | None = None
    ) -> tuple[Tensor, Tensor]:
        if isinstance(self.inputs, str):
            inputs = batch[self.inputs]
        else:
            low, high = self.inputs
            inputs = low + (high - low) * torch.rand(draws, *low.shape, generator=generator)
        self.original.to(next(self.network.parameters()).device)
        return self._outputs(inputs), self._outputs(inputs, self.original)
