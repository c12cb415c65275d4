"""The job for specs over tensors: images, tables, and no data at all."""

import warnings
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torch
from torch import Tensor, nn

from dllogic.api import Property
from dllogic.errors import InputError
from dllogic.formats.atomic import write_atomically
from dllogic.geometry.regions import CutRegion
from dllogic.training import sections
from dllogic.training.checkpoints import serialise
from dllogic.training.data import squeezed
from dllogic.training.evaluation import Rates, clashing_rows, rates_of
from dllogic.training.job import Assessment, Job, Section, Term
from dllogic.training.rows import Batch, head, size_of
from dllogic.training.schedules import RADIUS
from dllogic.training.tasks import Classification, Keep, Task
from dllogic.typecheck.signatures import Resource

_SWEPT_FACTORS = (0.1, 0.5, 1.0, 1.5, 2.0)
_SWEPT_ROWS = 50
_SWEPT_SECONDS = 1.0
_OVERLAP_ROWS = 300


@dataclass(kw_only=True)
class TensorJob(Job):
    test: Batch
    #: Training rows in memory. They stand in for the test rows where there are none.
    seen: Batch
    datasets: Mapping[str, Resource]
    #: The shape of one input of each network, if it takes one tensor.
    shapes: Mapping[str, tuple[int, ...] | None]
    trained: Mapping[str, nn.Module]
    task: Task | None

    def prepare(self, batch: Batch, seed: int) -> Batch:
        return {name: squeezed(column, self.datasets.get(name)) for name, column in batch.items()}

    def task_loss(self, batch: Batch) -> Tensor | None:
        return self.task.loss(batch) if self.task else None

    def monitor(self) -> dict[str, float]:
        return self._task_figures(self.held_out) if self.held_out or not self.seen else {}

    def assess(self, history: Sequence[Mapping[str, float]]) -> Assessment:
        options, rows = self.options, self.test or self.seen
        figures, parts = self._task_figures(rows), list[Section]()
        for term in self.terms if options.evaluation_rows else ():
            name = term.property.name
            count = options.batch_size if name in options.per_batch else options.evaluation_rows
            claim = term.bind({**self.resources, **head(rows, count)})
            if rates := rates_of(claim, options.prove_seconds, options.seed):
                figures[f"{name}/attacked"] = rates.attacked
                if rates.proved is not None:
                    figures[f"{name}/proved"] = rates.proved
                if history:
                    parts += self._sections(term, rates, rows, figures.get("clean"))
        caption = ""
        if rows:
            kind, total = "test" if self.test else "training", size_of(rows)
            count = min(total, options.evaluation_rows)
            caption = f"On {total:,} {kind} rows" + f", {count:,} attacked" * (count < total) + "."
        if self.task is None:
            caption += (
                " No task held the outputs in place: for that, give --targets or --task keep."
            )
        return Assessment(figures, parts, caption)

    def save(self, folder: Path) -> None:
        """One network is `model`, and several are `model-NAME`."""
        from dllogic.formats.onnx import save_onnx

        for name, module in self.trained.items():
            stem, shape = f"model-{name}" if len(self.trained) > 1 else "model", self.shapes[name]
            write_atomically(folder / f"{stem}.safetensors", serialise(module.state_dict()))
            try:
                if shape is None:
                    raise InputError("it does not take one tensor of known shape")
                save_onnx(self.resources[name], shape, folder / f"{stem}.onnx")
            except InputError as error:
                if isinstance(error.__cause__, OSError):
                    raise
                warnings.warn(f"`{name}` is saved without an ONNX file: {error}", stacklevel=1)

    def state_dict(self) -> dict[str, Tensor]:
        return self.task.original.state_dict() if isinstance(self.task, Keep) else {}

    def load_state_dict(self, state: Mapping[str, Tensor]) -> None:
        if isinstance(self.task, Keep):
            self.task.original.load_state_dict(state)

    @torch.no_grad()
    def _task_figures(self, rows: Batch) -> dict[str, float]:
        return self.task.figures(rows) if self.task else {}

    @torch.no_grad()
    def _caption(self, values: Mapping[str, Any], key: str) -> str:
        """For a classifier, the label of a row's image, or the class that a witness is given."""
        task = self.task
        if not isinstance(task, Classification) or not {task.inputs, task.targets} <= values.keys():
            return ""
        if key == task.inputs:
            return f"label {int(values[task.targets])}"
        # A witness that is a change to the image has no class of its own.
        image, point = values[task.inputs].cpu(), values[key].cpu()
        if point.shape != image.shape or (point - image).norm() > point.norm():
            return ""
        return f"taken for {int(task.classes(point[None]))}"

    def _sections(
        self, term: Term, rates: Rates, rows: Batch, clean: float | None
    ) -> list[Section]:
        name, parts = term.property.name, []
        radius = self.resources.get(RADIUS) if RADIUS in term.property.resources else None
        if self.options.sweep and isinstance(radius, float) and name not in self.options.per_batch:
            few, seconds = head(rows, _SWEPT_ROWS), min(self.options.prove_seconds, _SWEPT_SECONDS)
            swept = {}
            for value in (radius * factor for factor in _SWEPT_FACTORS):
                try:
                    claim = term.bind({**self.resources, **few, RADIUS: value})
                    swept[value] = rates_of(claim, seconds, self.options.seed)
                except InputError:  # the spec has no region at this radius
                    continue
            clean = self._task_figures(few).get("clean")
            parts.append(sections.sweep(name, swept, clean, size_of(few)))
        by_row = term.columns_of(rows)
        if rates.witnesses:
            parts.append(sections.gallery(name, rates.witnesses, by_row, self._caption))
        if isinstance(self.task, Classification) and self.task.targets in by_row:
            few = head(self.seen, _OVERLAP_ROWS)
            box = _only_box(term.bind({**self.resources, **few}))
            if box and len(box[0]) == size_of(few):
                clashes = clashing_rows(*box, few[self.task.targets].flatten().to(box[0].device))
                parts.append(sections.overlap(name, clashes, size_of(few)))
        return parts


def _only_box(claim: Property) -> tuple[Tensor, Tensor] | None:
    """The region of each row, if the claim has one quantifier and its region is one box."""
    match claim.regions():
        case [(_, cases, box)] if not isinstance(box, CutRegion) and cases.diff().eq(1).all():
            return box.lower, box.upper
    return None
