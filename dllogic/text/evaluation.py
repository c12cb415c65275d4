"""How a text model does on the test rows: clean, under noise, under attack, and smoothed."""

import time
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from math import inf
from random import Random
from statistics import fmean
from typing import Any

import torch

from dllogic.samplers.neighbours import Item
from dllogic.text import report
from dllogic.text.attacks import Attack, attack, is_right, predictions
from dllogic.text.model import TextModel
from dllogic.text.neighbourhood import Neighbourhood
from dllogic.text.smoothing import Certificate, Smoothed
from dllogic.text.words import Antonyms
from dllogic.training.job import Assessment, Section

_ROWS_MAPPED = 60
_ROWS_SCORED_EACH_EPOCH = 2000


@dataclass(kw_only=True)
class Evaluation:
    """Noise and attacks have seeds of their own, so that all runs meet the same ones."""

    model: TextModel
    items: Sequence[Item]
    targets: Sequence[Any]
    #: Empty for ratings.
    classes: Sequence[str]
    noisy: Mapping[str, Neighbourhood]
    attacks: Mapping[str, Neighbourhood]
    neutral: int | None = None
    smoothed: Smoothed | None = None
    #: What the last full assessment found.
    found: dict[str, Attack] = field(default_factory=dict)

    def scores(self, rows: int | None = None) -> dict[str, float]:
        """The accuracy, or the mean squared error, on clean texts and under each noise."""
        measure = "accuracy" if self.classes else "squared error"
        items = self.items[:rows]
        figures = {measure: self._score(items)}
        for name, noise in self.noisy.items():
            random = Random(noise.seed)
            figures[f"{name} {measure}"] = self._score([noise.draw(x, random) for x in items])
        return figures

    def monitor(self, rows: int, seconds: float) -> dict[str, float]:
        found = {name: self._attack(name, rows, seconds) for name in self._trade_off()}
        return self.scores(_ROWS_SCORED_EACH_EPOCH) | _rates(found)

    def assess(
        self, history: Sequence[Mapping[str, float]], rows: int, seconds: float
    ) -> Assessment:
        names = self.attacks if rows and seconds else ()
        self.found = {name: self._attack(name, rows, seconds) for name in names}
        figures = self.scores() | _rates(self.found)
        sections = [
            report.witnesses_section(name, found, self.items, self.labels)
            for name, found in self.found.items()
        ]
        if pair := self._trade_off():
            sections.append(report.trade_off_section(history, *(f"{n} success" for n in pair)))
            sections += self._map(*(self.attacks[name] for name in pair))
        if self.smoothed and rows and seconds:
            certificates = self._certify(self.smoothed, rows, seconds)
            figures["smoothed accuracy"] = fmean(c.correct for c in certificates)
            figures["statistically certified"] = fmean(c.certified for c in certificates)
            sections.append(report.certificates_section(self.smoothed, certificates))
        notes = [f". {name}: {noise}" for name, noise in self.noisy.items()]
        notes += [f". {name}: {found}" for name, found in self.found.items()]
        return Assessment(figures, sections, f"On {len(self.items):,} test rows{''.join(notes)}.")

    @property
    def labels(self) -> list[str]:
        return [self.classes[target] for target in self.targets]

    def _score(self, items: Sequence[Item]) -> float:
        outputs, targets = predictions(self.model, items), self.targets[: len(items)]
        if self.classes:
            return is_right(outputs, targets).double().mean().item()
        return (outputs[:, 0] - torch.tensor(targets)).square().mean().item()

    def _is_obstinate(self, name: str) -> bool:
        return name.startswith("antonym") or isinstance(self.attacks[name], Antonyms)

    def _trade_off(self) -> tuple[str, ...]:
        """The names of a synonym and an antonym attack, if there are both."""
        fickle = [name for name in self.attacks if name.startswith("synonym")]
        obstinate = [name for name in self.attacks if self._is_obstinate(name)]
        return (fickle[0], obstinate[0]) if fickle and obstinate else ()

    def _attack(self, name: str, rows: int, seconds: float = inf) -> Attack:
        return attack(
            self.model,
            self.items[:rows],
            self.targets[:rows],
            self.attacks[name],
            obstinate=self._is_obstinate(name),
            neutral=self.neutral,
            seconds=seconds,
        )

    def _certify(self, smoothed: Smoothed, rows: int, seconds: float) -> list[Certificate]:
        deadline, certificates = time.monotonic() + seconds, []
        for item, target in zip(self.items[:rows], self.targets, strict=False):
            certificates += smoothed.certify([item], [target])
            if time.monotonic() > deadline:
                break
        return certificates

    def _map(self, synonyms: Neighbourhood, antonyms: Neighbourhood) -> list[Section]:
        random = Random(0)
        originals = [
            item
            for item, target in zip(self.items[: 10 * _ROWS_MAPPED], self.targets, strict=False)
            if target != self.neutral and antonyms.has_neighbours(item)
        ][:_ROWS_MAPPED]
        if len(originals) < 2:
            return []
        groups = {
            "original": originals,
            "fickle": [synonyms.draw(item, random) for item in originals],
            "obstinate": [antonyms.draw(item, random) for item in originals],
        }
        vectors = {name: predictions(self.model.embedding, texts) for name, texts in groups.items()}
        finite = all(group.isfinite().all() for group in vectors.values())
        return [report.map_section(vectors, seed=0)] if finite else []


def _rates(found: Mapping[str, Attack]) -> dict[str, float]:
    return {f"{name} success": attack.success for name, attack in found.items() if attack.attacked}
