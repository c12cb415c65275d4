"""A guard against the sudden collapse of training with short searches (Wong et al., 2020).

The network learns to mislead the short search: training rows look ever better, while a longer
search on held-out rows breaks nearly all of them.
"""

from collections.abc import Mapping
from typing import Any

import torch

from dllogic.samplers import PGD
from dllogic.training.job import Job, Term

LONG_SEARCH = 10
#: The growth, from one check to the next, of the gap between the two searches' rates.
COLLAPSE = 0.25


def short_searches(term: Term) -> list[PGD]:
    return [s for s in term.samplers if isinstance(s, PGD) and 0 < s.steps < LONG_SEARCH]


def held_out_rates(job: Job, resources: Mapping[str, Any]) -> dict[str, float]:
    """The share of held-out rows that survive a long search, for each property with a short one."""
    rates = {}
    for term in job.terms:
        if job.held_out and short_searches(term):
            with torch.no_grad():
                claim = term.bind({**resources, **job.held_out})
                step = claim.evaluate(samplers=PGD(steps=LONG_SEARCH, seed=job.options.seed))
            if (real := ~step.vacuous).any():
                rates[term.property.name] = step.satisfied[real].float().mean().item()
    return rates


def lengthen(term: Term) -> None:
    """Twice the steps, over the same distance."""
    for search in short_searches(term):
        search.steps *= 2
        if search.step_size is not None:
            search.step_size = max(search.step_size / 2, min(search.step_size, 0.25))
