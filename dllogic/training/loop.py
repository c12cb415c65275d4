"""The one training loop."""

import json
from collections.abc import Callable, Mapping
from dataclasses import asdict, dataclass, field
from math import isfinite
from pathlib import Path
from time import perf_counter
from typing import Any, cast

import torch
from accelerate import Accelerator
from accelerate.utils import gather_object, send_to_device
from torch import Tensor, nn

from dllogic.errors import InputError, SpecError
from dllogic.formats.atomic import write_atomically
from dllogic.samplers import Bounds
from dllogic.training import balance, guard
from dllogic.training.balance import TASK
from dllogic.training.checkpoints import (
    Checkpoint,
    checkpoints_in,
    prefixed,
    read_checkpoint,
    under,
    write_checkpoint,
)
from dllogic.training.job import Job
from dllogic.training.networks import in_mode
from dllogic.training.objective import Objective, Outcome
from dllogic.training.optimiser import Optimiser
from dllogic.training.options import Options
from dllogic.training.repair import Repair
from dllogic.training.rows import Epoch, Share
from dllogic.training.schedules import learning_rate_factor, schedules_of, value_at

type Record = dict[str, float]

_RECORDS_PER_RUN = 100


@dataclass
class State:
    """All of a run's progress that is not a tensor."""

    options: dict[str, Any]
    processes: int
    factors: dict[str, float]
    before: dict[str, float] = field(default_factory=dict)
    step: int = 0
    seconds: float = 0.0
    #: The tallies since the last record.
    window: dict[str, list[float]] = field(default_factory=dict)
    history: list[Record] = field(default_factory=list)
    gaps: dict[str, float] = field(default_factory=dict)
    #: A property's name for each time that the guard lengthened its search.
    collapses: list[str] = field(default_factory=list)
    repaired: bool = False


class Loop:
    def __init__(self, job: Job, accelerator: Accelerator, folder: Path) -> None:
        self.job, self.accelerator, self.folder = job, accelerator, folder
        self.options = options = job.options
        self.schedules = schedules_of(options, job.resources)
        self.steps_per_epoch = job.rows.steps(options.batch_size)
        self.steps = self.steps_per_epoch * (options.epochs or 1)
        self.terms = {term.property.name: term for term in job.terms}
        self.samplers = list({id(s): s for term in job.terms for s in term.samplers}.values())
        self.repair = Repair(job) if options.repair else None
        processes = accelerator.num_processes
        self.state = State(options.as_table(), processes, dict.fromkeys(self.terms, 1.0))
        self.objective = accelerator.prepare(Objective(job, self._total, processes, self.repair))
        self.optimiser = Optimiser(job.module, options, accelerator)
        if options.compile and any(isinstance(sampler, Bounds) for sampler in self.samplers):
            raise InputError("`compile` does nothing for bounds, which never call the network")
        modules = {k: v for k, v in job.resources.items() if isinstance(v, nn.Module)}
        self.compiled = {k: torch.compile(v) for k, v in modules.items() if options.compile}

    def run(self, advance: Callable[[State], None]) -> None:
        """Train from `state` to the end, calling `advance` after each step."""
        if not checkpoints_in(self.folder):
            torch.manual_seed(self.options.seed + self.accelerator.process_index)
            self._save()
        with in_mode(self.job.module, training=True):
            while self.state.step < self.steps and not self.state.repaired:
                self._epoch(advance)
        self.optimiser.finish()
        if self.repair:
            self.repair.restore_best()

    def _epoch(self, advance: Callable[[State], None]) -> None:
        """The rest of the current epoch, unless the guard turns the run back."""
        options, state = self.options, self.state
        number, skip = divmod(state.step, self.steps_per_epoch)
        place = (self.accelerator.process_index, self.accelerator.num_processes)
        epoch = Epoch(number, options.batch_size, options.seed, skip, *place)
        started = perf_counter() - state.seconds
        for share in self.job.rows.shares(epoch):
            values = self._step(share)
            state.step += 1
            ends_epoch = state.step % self.steps_per_epoch == 0
            saves = ends_epoch or state.step % (options.checkpoint_every or self.steps) == 0
            if saves or state.step % max(self.steps // _RECORDS_PER_RUN, 10) == 0:
                record = self._summarise() | values
                with in_mode(self.job.module, training=False):
                    if saves and options.guard and (broken := self._check(record, values)):
                        self._turn_back(broken, perf_counter() - started)
                        return
                    if ends_epoch:
                        record |= self._end_epoch()
                state.seconds = perf_counter() - started
                self._log(record | {"seconds": state.seconds})
            if saves:
                self._save()
            advance(state)
        if state.step < (number + 1) * self.steps_per_epoch:
            raise InputError(f"epoch {number + 1} ran out of batches")

    def _step(self, share: Share) -> Record:
        """One update. Returns the scheduled values that it used."""
        job, options, state = self.job, self.options, self.state
        progress = (state.step + 1) / self.steps
        values = {name: value_at(points, progress) for name, points in self.schedules.items()}
        if "mix" in values and "mix" not in job.resources:
            for sampler in self.samplers:
                if isinstance(sampler, Bounds):
                    sampler.mix = values["mix"]
        task_weight = values.get("task_weight", options.task_weight or 0.0)
        weights = {TASK: task_weight} | {
            name: (1 - task_weight) * term.weight * state.factors[name] * (progress > term.start)
            for name, term in self.terms.items()
        }
        seed = hash((options.seed, state.step, self.accelerator.process_index)) % 2**31
        batch = job.prepare(share.batch, seed)
        if self.accelerator.device.type != "cpu":
            batch = send_to_device(batch, self.accelerator.device)
        norms = options.balance == "gradnorm" and state.step % balance.GRADNORM_EVERY == 0
        resources = self._under(values) | self.compiled
        try:
            outcome = self.objective(share._replace(batch=batch), resources, weights, norms)
        except SpecError as error:
            if not batch:
                raise
            message = f"{error.message} (in the batch of step {state.step + 1})"
            raise type(error)(message, error.span, error.hint) from None
        self._account(outcome)
        # Each round of a repair settles before it is verified.
        period = self.steps_per_epoch if self.repair else self.steps
        factor = learning_rate_factor(state.step % period, period, options.warmup)
        if self.repair:
            factor *= 1 - state.step // period * period / self.steps
        self.optimiser.descend(outcome.loss, factor)
        return values

    def _under(self, values: Record) -> dict[str, Any]:
        return {name: values.get(name, value) for name, value in self.job.resources.items()}

    def _account(self, outcome: Outcome) -> None:
        state = self.state
        for name, tally in outcome.tallies.items():
            if not isfinite(tally.loss):
                self._stop("the task loss" if name == TASK else f"the loss of `{name}`")
            sums = state.window.get(name, [0.0] * len(tally))
            state.window[name] = [old + new for old, new in zip(sums, tally, strict=True)]
        if outcome.norms:
            state.factors = balance.gradnorm(state.factors, outcome.norms)
        elif self.options.balance == "lagrangian":
            counted = {n: t for n, t in outcome.tallies.items() if n != TASK and t.rows}
            violated = {name: 1 - t.satisfied / t.rows for name, t in counted.items()}
            state.factors = balance.lagrangian(state.factors, violated)

    def _stop(self, what: str) -> None:
        raise InputError(
            f"{what} is not finite at step {self.state.step + 1}; "
            f"the last good checkpoint is in {self.folder / 'checkpoints'}\n"
            "  hint: look for a division or logarithm of 0, or lower `learning_rate`"
        )

    def _summarise(self) -> Record:
        state = self.state
        record: Record = {"step": state.step, "epoch": state.step / self.steps_per_epoch}
        for name, (loss, satisfied, rows) in state.window.items():
            if name == TASK:
                record["task loss"] = loss / max(rows, 1)
            elif rows:
                record |= {f"{name}/loss": loss / rows, f"{name}/satisfied": satisfied / rows}
                record[f"{name}/rows"] = rows
                if self.options.balance != "fixed":
                    record[f"{name}/weight"] = state.factors[name]
        state.window = {}
        return record

    def _check(self, record: Record, values: Record) -> list[str]:
        """Add the guard's rates to `record`, and name the properties that have collapsed."""
        broken = []
        for name, rate in guard.held_out_rates(self.job, self._under(values)).items():
            rate = record[f"{name}/held out"] = gather_object([rate])[0]
            # In the first epoch every search starts cold, and later ones make up for that.
            settled = self.state.step > self.steps_per_epoch or self.state.step == self.steps
            if settled and f"{name}/satisfied" in record:
                gap = record[f"{name}/satisfied"] - rate
                if gap - self.state.gaps.get(name, 0) > guard.COLLAPSE:
                    broken.append(name)
                self.state.gaps[name] = max(gap, 0)
        return broken

    def _turn_back(self, broken: list[str], seconds: float) -> None:
        collapses = [*self.state.collapses, *broken]
        for name in broken:
            guard.lengthen(self.terms[name])
        self._restore(read_checkpoint(self.folder))
        self.state.collapses, self.state.seconds = collapses, seconds

    def _end_epoch(self) -> Record:
        record = self.job.monitor() if self.accelerator.is_main_process else {}
        if self.repair:
            record["proved share"] = proved = self.repair.verify(self.accelerator.is_main_process)
            self.state.repaired = proved == 1
        return record

    def _log(self, record: Record) -> None:
        self.state.history.append(record)
        if self.accelerator.is_main_process:
            with (self.folder / "metrics.jsonl").open("a", encoding="utf-8") as file:
                file.write(json.dumps(record) + "\n")
            self.accelerator.log(record, step=self.state.step)

    def _total(self, tensor: Tensor) -> Tensor:
        alone = self.accelerator.num_processes == 1
        return tensor if alone else cast(Tensor, self.accelerator.reduce(tensor, "sum"))

    def _own_parts(self) -> dict[str, Any]:
        """What differs between the processes."""
        stateful = [sampler for sampler in self.samplers if hasattr(sampler, "state_dict")]
        parts = {"job": self.job, "random": _Random()}
        return parts | {f"sampler {number}": sampler for number, sampler in enumerate(stateful)}

    def _shared_parts(self) -> dict[str, Any]:
        parts = {"module": self.job.module, "optimiser": self.optimiser}
        return parts | ({"repair": self.repair} if self.repair else {})

    def _save(self) -> None:
        if not all(p.isfinite().all() for p in self.job.module.parameters()):
            self._stop(f"a weight, trained on {', '.join(f'`{name}`' for name in self.terms)},")
        tensors = _flatten(self._shared_parts())
        for rank, own in enumerate(gather_object([_flatten(self._own_parts())])):
            tensors |= prefixed(f"process {rank}", own)
        if self.accelerator.is_main_process:
            write_checkpoint(self.folder, self.state.step, Checkpoint(tensors, asdict(self.state)))
        self.accelerator.wait_for_everyone()

    def resume(self) -> None:
        checkpoint = read_checkpoint(self.folder)
        notes, now = checkpoint.notes, json.loads(json.dumps(self.state.options))
        # An option that is newer than the checkpoint was at its default.
        then = Options().as_table() | notes["options"] | {"processes": notes["processes"]}
        now["processes"] = self.state.processes
        if changed := [key for key in then | now if then.get(key) != now.get(key)]:
            listed = "; ".join(f"`{k}` was {then.get(k)!r}, not {now.get(k)!r}" for k in changed)
            raise InputError(f"cannot resume {self.folder} under other options: {listed}")
        try:
            self._restore(checkpoint)
        except (RuntimeError, KeyError) as error:
            raise InputError(f"{self.folder} is the run of other networks: {error}") from None
        for name in self.state.collapses:
            guard.lengthen(self.terms[name])

    def _restore(self, checkpoint: Checkpoint) -> None:
        self.state = State(**checkpoint.notes)
        own = under(f"process {self.accelerator.process_index}", checkpoint.tensors)
        for tensors, parts in (checkpoint.tensors, self._shared_parts()), (own, self._own_parts()):
            for name, part in parts.items():
                part.load_state_dict(under(name, tensors))
        if self.accelerator.is_main_process:
            lines = "".join(json.dumps(record) + "\n" for record in self.state.history)
            write_atomically(self.folder / "metrics.jsonl", lines)


class _Random:
    """The global generators, which dropout and unseeded samplers draw from."""

    def state_dict(self) -> dict[str, Tensor]:
        cuda = {"cuda": torch.cuda.get_rng_state()} if torch.cuda.is_initialized() else {}
        return {"cpu": torch.get_rng_state()} | cuda

    def load_state_dict(self, state: Mapping[str, Tensor]) -> None:
        torch.set_rng_state(state["cpu"])
        if "cuda" in state:
            torch.cuda.set_rng_state(state["cuda"])


def _flatten(parts: Mapping[str, Any]) -> dict[str, Tensor]:
    return {k: t for name, p in parts.items() for k, t in prefixed(name, p.state_dict()).items()}
