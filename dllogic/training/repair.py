"""Repair: verify after each round of training, and keep training on what the verifier finds."""

from collections.abc import Mapping
from typing import Any

import torch
from accelerate.utils import broadcast_object_list
from torch import Tensor

from dllogic.errors import InputError
from dllogic.samplers import PGD
from dllogic.training.checkpoints import prefixed, under
from dllogic.training.job import Job, Term
from dllogic.training.rows import Batch, NoRows, Table, take
from dllogic.verification import verify

#: The most witnesses kept for a property, newest first.
_POOL = 64
_ROWS = "(rows)"


class Repair:
    def __init__(self, job: Job) -> None:
        if not isinstance(job.rows, Table | NoRows):
            raise InputError("`repair` verifies every row, so it needs its data sets as tensors")
        if not job.options.prove_seconds:
            raise InputError("`repair` needs time to verify, but `prove_seconds` is 0")
        self.job = job
        self.columns: Batch = job.rows.columns if isinstance(job.rows, Table) else {}
        #: For each property, the witnesses of each variable and the rows that they belong to.
        self.pools: dict[str, dict[str, Tensor]] = {}
        self.best: dict[str, Tensor] = {}
        self.best_share = 0.0

    def loss(self, term: Term, resources: Mapping[str, Any]) -> Tensor | None:
        """The loss of a short search from the witnesses, since a violation moves as it is fixed."""
        starts = dict(self.pools.get(term.property.name, {}))
        if not starts:
            return None
        rows = starts.pop(_ROWS)
        if term.columns_of(self.columns):
            resources = {**resources, **take(self.columns, rows)}
            starts = {name: points[None] for name, points in starts.items()}
        else:
            starts = {name: points[:, None] for name, points in starts.items()}
        search = PGD(steps=2, restarts=len(next(iter(starts.values()))), step_size=0.05)
        return term.bind(resources).evaluate(starts=starts, samplers=search).loss

    def verify(self, is_main: bool) -> float:
        """Collect new witnesses, and return the mean share of rows proved.

        One process decides for all, because a time limit gives each another answer.
        """
        shared = [(self._verify(), self.pools) if is_main else None]
        share, self.pools = broadcast_object_list(shared)[0]
        if share >= self.best_share:
            self.best = {k: t.detach().clone() for k, t in self.job.module.state_dict().items()}
            self.best_share = share
        return float(share)

    def restore_best(self) -> None:
        if self.best:
            self.job.module.load_state_dict(self.best)

    def _verify(self) -> float:
        options, shares = self.job.options, []
        for term in self.job.terms:
            claim = term.bind({**self.job.resources, **self.columns})
            seconds = options.prove_seconds
            report = verify(claim, timeout=seconds, budget=seconds, seed=options.seed)
            if report.interrupted:
                raise KeyboardInterrupt
            shares.append(sum(v == "proved" for v in report.verdicts) / len(report.verdicts))
            found = {r: w for r, w in report.witnesses.items() if report.verdicts[r] == "violated"}
            self._remember(term.property.name, dict(list(found.items())[:_POOL]))
        return sum(shares) / len(shares)

    def _remember(self, name: str, witnesses: Mapping[int, Mapping[str, Tensor]]) -> None:
        # Witnesses of different quantifiers have different variables, and cannot start one search.
        variables = next(iter(witnesses.values()), {}).keys()
        rows = [row for row, witness in witnesses.items() if witness.keys() == variables]
        if variables:
            new = {v: torch.stack([witnesses[row][v].cpu() for row in rows]) for v in variables}
            new[_ROWS] = torch.tensor(rows)
            old = self.pools.get(name, {})
            if old.keys() == new.keys():
                new = {key: torch.cat([new[key], old[key]])[:_POOL] for key in new}
            self.pools[name] = new

    def state_dict(self) -> dict[str, Tensor]:
        tensors = {"share": torch.tensor(self.best_share, dtype=torch.float64)}
        for name, pool in self.pools.items():
            tensors |= prefixed(f"pool/{name}", pool)
        return tensors | prefixed("best", self.best)

    def load_state_dict(self, tensors: Mapping[str, Tensor]) -> None:
        self.best_share, self.best = float(tensors["share"]), under("best", tensors)
        names = (term.property.name for term in self.job.terms)
        self.pools = {name: under(f"pool/{name}", tensors) for name in names}
