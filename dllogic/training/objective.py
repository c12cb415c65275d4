"""The loss of one step, as one module, so that data-parallel training wraps it whole.

Searches differentiate with respect to inputs only and so never synchronise gradients. Bounds read
the live parameters inside this forward pass, and so do.
"""

from collections.abc import Callable, Mapping
from contextlib import nullcontext
from typing import TYPE_CHECKING, Any, NamedTuple

import torch
from torch import Tensor, nn

from dllogic.training.balance import TASK
from dllogic.training.job import Job
from dllogic.training.rows import Share, size_of

if TYPE_CHECKING:
    from dllogic.training.repair import Repair


class Tally(NamedTuple):
    """Sums over the rows of all processes that were not vacuous."""

    loss: float
    satisfied: float
    rows: float


class Outcome(NamedTuple):
    loss: Tensor
    tallies: dict[str, Tally]
    norms: dict[str, float]


class Objective(nn.Module):
    def __init__(
        self, job: Job, total: Callable[[Tensor], Tensor], processes: int, repair: Repair | None
    ) -> None:
        """`total` sums a tensor over the processes."""
        super().__init__()
        self.networks = job.module
        self.job, self.total, self.processes, self.repair = job, total, processes, repair

    def forward(
        self,
        share: Share,
        resources: Mapping[str, Any],
        weights: Mapping[str, float],
        with_norms: bool = False,
    ) -> Outcome:
        """The weighted loss. Its mean over the processes is the loss of their joint batch."""
        first = next(self.parameters())
        half = self.job.options.precision == "bfloat16"
        # A cached cast made inside a search would cut the weights off from the loss.
        cast = torch.autocast(first.device.type, torch.bfloat16, cache_enabled=False)
        with cast if half else nullcontext(), self.job.step_context(share.batch):
            losses, counts = self._losses(share, {**resources, **share.batch}, weights)
        if not losses:
            return Outcome(self._zero(), {}, {})

        means = torch.stack([loss.float() for loss in losses.values()])
        satisfied, rows = torch.stack(counts).to(means).mul_(not share.filler).unbind(1)
        sums = self.total(torch.stack([means.detach() * rows, satisfied, rows], 1)).tolist()
        tallies = {name: Tally(*row) for name, row in zip(losses, sums, strict=True)}
        scale = [weights[name] * self.processes / max(t.rows, 1) for name, t in tallies.items()]
        loss = (means * rows * means.new_tensor(scale)).sum()
        norms = self._norms(losses) if with_norms else {}
        if self.processes > 1 or not loss.requires_grad:
            loss = loss + self._zero()
        return Outcome(loss, tallies, norms)

    def _zero(self) -> Tensor:
        """Gives every weight a gradient, which the other processes wait for."""
        return torch.stack([p.flatten()[:0].sum() for p in self.parameters()]).sum()

    def _losses(
        self, share: Share, resources: Mapping[str, Any], weights: Mapping[str, float]
    ) -> tuple[dict[str, Tensor], list[Tensor]]:
        """Each mean loss, with its counts of satisfied rows and of all rows."""
        losses, counts = {}, []
        if weights.get(TASK) and (task := self.job.task_loss(share.batch)) is not None:
            losses[TASK] = task
            counts.append(torch.tensor([0, size_of(share.batch)], device=task.device))
        for term in self.job.terms:
            name = term.property.name
            if weights[name]:
                ids = share.ids if term.columns_of(share.batch) else None
                step = term.bind(resources).evaluate(row_ids=ids)
                replayed = self.repair.loss(term, resources) if self.repair else None
                losses[name] = step.loss if replayed is None else step.loss + replayed
                real = ~step.vacuous
                counts.append(torch.stack([(step.satisfied & real).sum(), real.sum()]))
        return losses, counts

    def _norms(self, losses: Mapping[str, Tensor]) -> dict[str, float]:
        parameters = [p for p in self.parameters() if p.requires_grad]
        norms = parameters[0].new_zeros(len(losses))
        for position, loss in enumerate(losses.values()):
            if loss.requires_grad:
                grads = torch.autograd.grad(loss, parameters, retain_graph=True, allow_unused=True)
                norms[position] = nn.utils.get_total_norm([g for g in grads if g is not None])
        return dict(zip(losses, self.total(norms).tolist(), strict=True))
