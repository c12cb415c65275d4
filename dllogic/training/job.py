"""What the loop trains. Images, tables and text differ only in their `Job`."""

from collections.abc import Mapping, Sequence
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

from torch import Tensor, nn

from dllogic.training.options import Options
from dllogic.training.rows import Batch, Rows

if TYPE_CHECKING:
    from matplotlib.figure import Figure

    from dllogic.api import Property


@dataclass(frozen=True)
class Term:
    """One property in the loss, compiled with its own logic and samplers."""

    property: Property
    #: The samplers that it was compiled with, so that the loop can save and schedule them.
    samplers: Sequence[Any] = ()
    weight: float = 1.0
    #: The share of the run that passes before it joins the loss.
    start: float = 0.0
    #: Data sets that it reads whole, even if the batch has a column of that name.
    whole: Mapping[str, Any] = field(default_factory=dict)

    def bind(self, resources: Mapping[str, Any]) -> Property:
        """The property under those of `resources` that it uses."""
        given, used = {**resources, **self.whole}, self.property.resources
        return self.property.bind(**{name: given[name] for name in used if name in given})

    def columns_of(self, batch: Batch) -> Batch:
        """The columns that it reads row by row."""
        return {c: batch[c] for c in self.property.batched if c in batch and c not in self.whole}


class Section(NamedTuple):
    """A part of the report. `html` is trusted, so whoever writes it escapes users' text."""

    title: str
    html: str = ""
    figure: Figure | None = None


class Assessment(NamedTuple):
    """A network's figures on test rows, by column of the closing table. Rates are in [0, 1]."""

    figures: dict[str, float]
    sections: Sequence[Section] = ()
    #: Which rows the figures are of.
    caption: str = ""


@dataclass(kw_only=True)
class Job:
    """Networks, rows and properties, with hooks for a subclass."""

    #: With every choice made: the loop needs `epochs`, `learning_rate` and `weight_decay`.
    options: Options
    source: str
    #: Everything that trains. The networks in `resources` are this module, or views of it.
    module: nn.Module
    terms: Sequence[Term]
    #: What is the same for every batch: networks, parameters, whole data sets, neighbourhoods.
    resources: Mapping[str, Any]
    rows: Rows
    #: Rows kept out of training, on which the guard checks a short search against a long one.
    held_out: Batch = field(default_factory=dict)

    def prepare(self, batch: Batch, seed: int) -> Batch:
        """Add columns derived from a batch. `seed` is the step's own, also after a resume."""
        return batch

    def step_context(self, batch: Batch) -> AbstractContextManager[object]:
        """Entered around the task loss and all the properties of one step."""
        return nullcontext()

    def task_loss(self, batch: Batch) -> Tensor | None:
        """The mean over the batch. It is not asked for while its weight is 0."""
        return None

    def monitor(self) -> dict[str, float]:
        """Cheap figures for the curves, after each epoch and in eval mode."""
        return {}

    def assess(self, history: Sequence[Mapping[str, float]]) -> Assessment:
        """The figures before training, when `history` is empty, and after it. In eval mode."""
        return Assessment(self.monitor())

    def save(self, folder: Path) -> None:
        """Write the trained networks."""
        raise NotImplementedError

    def state_dict(self) -> dict[str, Tensor]:
        """Any further state that an exact resume needs."""
        return {}

    def load_state_dict(self, state: Mapping[str, Tensor]) -> None:
        """Restore `state_dict`."""
