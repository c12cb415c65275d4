"""Values that change in the course of a run, as functions of the share of it that has passed."""

from collections.abc import Mapping
from itertools import pairwise

import numpy as np

from dllogic.errors import InputError, did_you_mean
from dllogic.training.options import Options, Schedule

#: The parameter that is ramped in training and swept in the report.
RADIUS = "epsilon"


def schedules_of(options: Options, resources: Mapping[str, object]) -> dict[str, Schedule]:
    known = [name for name, value in resources.items() if isinstance(value, float)]
    for name, points in options.schedule.items():
        if name not in (*known, "mix", "task_weight"):
            hint = did_you_mean(name, known) or "it takes a Real parameter, `mix` or `task_weight`"
            raise InputError(f"`schedule` names `{name}`; {hint}")
        shares = [share for share, _ in points]
        if not shares or shares[0] < 0 or shares[-1] > 1 or any(a > b for a, b in pairwise(shares)):
            raise InputError(f"the schedule of `{name}` needs shares that rise within 0 to 1")
        if name not in known and not all(0 <= value <= 1 for _, value in points):
            raise InputError(f"the schedule of `{name}` needs values from 0 to 1")
    radius = resources.get(RADIUS)
    if options.ramp and isinstance(radius, float):
        return {RADIUS: [(0, 0), (options.ramp, radius)]} | options.schedule
    return options.schedule


def value_at(schedule: Schedule, progress: float) -> float:
    """Linear between the points, and level outside them."""
    shares, values = zip(*schedule, strict=True)
    return float(np.interp(progress, shares, values))


def learning_rate_factor(step: int, steps: int, warmup: float) -> float:
    """Up to 1 over the warm-up, then down to 0."""
    rising = (step + 1) / max(warmup * steps, 1)
    return min(rising, (steps - step) / max((1 - warmup) * steps, 1), 1)
