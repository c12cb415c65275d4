"""SAFER (Ye, Gong and Liu, 2020): a vote over redrawn texts, and its certificate."""

from collections import Counter
from collections.abc import Callable, Sequence
from math import prod
from random import Random
from typing import NamedTuple

import torch
from scipy.stats import beta
from torch import Tensor, nn

from dllogic.errors import InputError
from dllogic.samplers.neighbours import Item
from dllogic.samplers.text.edits import Site
from dllogic.text import wordnet
from dllogic.text.attacks import predictions
from dllogic.text.neighbourhood import WORD
from dllogic.text.words import Redrawn


class Certificate(NamedTuple):
    """A statistical claim about the smoothed classifier, not a proof, nor about the base one."""

    #: A Clopper-Pearson lower bound on the chance that a redrawn text gets the label.
    lower: float
    #: The most that swapping words can lower that chance.
    shift: float
    #: Whether the label won the vote.
    correct: bool

    @property
    def certified(self) -> bool:
        return self.lower - self.shift > 0.5


class Smoothed(nn.Module):
    """Each class's share of the votes of `classifier` on `draws` redrawn copies of a text.

    Each of its certificates is wrong with a chance of at most 1 - `confidence`.
    """

    def __init__(
        self,
        classifier: Callable[[Sequence[Item]], Tensor],
        redrawn: Redrawn,
        draws: int = 1000,
        confidence: float = 0.999,
        seed: int = 0,
    ) -> None:
        super().__init__()
        if draws < 1 or not 0 < confidence < 1:
            raise InputError("`draws` must be at least 1, and `confidence` between 0 and 1")
        self.confidence = confidence
        self.classifier, self.redrawn, self.draws, self.seed = classifier, redrawn, draws, seed

    def forward(self, items: Sequence[Item]) -> Tensor:
        return torch.stack([self._votes(item) for item in items]) / self.draws

    def certify(
        self, items: Sequence[Item], labels: Sequence[int], edits: int | None = None
    ) -> list[Certificate]:
        """Whether each label survives `edits` (by default, any number) of `redrawn.swaps`."""
        if edits is not None and edits < 0:
            raise InputError("`edits` must not be negative")
        risk = 1 - self.confidence
        certificates = []
        for item, label in zip(items, labels, strict=True):
            votes = self._votes(item)
            wins = int(votes[label])
            lower = float(beta.ppf(risk, wins, self.draws - wins + 1)) if wins else 0.0
            overlaps = sorted(map(self._overlap, self.redrawn.swaps.sites(item)))
            shift = 1 - prod(overlaps[:edits])
            certificates.append(Certificate(lower, shift, int((votes >= wins).sum()) == 1))
        return certificates

    def summary(self, certificates: Sequence[Certificate]) -> str:
        return (
            f"the smoothed classifier is right on {sum(c.correct for c in certificates)} of "
            f"{len(certificates)} rows and certified on {sum(c.certified for c in certificates)} "
            f"against {self.redrawn.swaps}, each at {100 * self.confidence:g}% confidence from "
            f"{self.draws} draws; these are not proofs, and say nothing of the base classifier"
        )

    def _votes(self, item: Item) -> Tensor:
        random = Random(f"{self.seed}{item!a}")
        drawn = Counter(self.redrawn.draw(item, random) for _ in range(self.draws))
        scores = predictions(self.classifier, list(drawn))
        # A tie or a NaN is a vote for no class.
        wins = (scores >= scores.amax(-1, keepdim=True)).long()
        return torch.tensor(list(drawn.values())) @ (wins * (wins.sum(-1, keepdim=True) == 1))

    def _overlap(self, site: Site) -> float:
        """The least probability that the redraws of a word and of a replacement have in common."""
        swaps = self.redrawn.swaps.candidates(site)
        hints = {wordnet.expects_verb(word.lower()) for word in (site.text, *swaps)}
        # A swap that splits the word, or changes how the next word is read, moves other sets too.
        local = len(hints) == 1 and all(map(WORD.fullmatch, swaps))
        if not local or self.redrawn.only not in (None, site.part):
            return 0.0
        own = set(self.redrawn.outcomes(site))
        others = (self.redrawn.outcomes(site._replace(text=word)) for word in swaps)
        size = len(self.redrawn.outcomes(site))
        return min(len(own.intersection(other)) / max(size, len(other)) for other in others)
