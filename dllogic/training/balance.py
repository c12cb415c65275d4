"""Rules that adapt the factor on each property's weight."""

from collections.abc import Mapping
from math import exp
from statistics import fmean

TASK = "(task)"

#: GradNorm needs one more backward pass per loss, so it looks only this often.
GRADNORM_EVERY = 10

_LIMIT = 1e3
_GRADNORM_RATE = 0.3
_DUAL_RATE = 0.05
_TOLERATED = 0.01


def gradnorm(factors: Mapping[str, float], norms: Mapping[str, float]) -> dict[str, float]:
    """Move each gradient's norm towards the task's, or without a task towards their mean.

    This is the fixed point of GradNorm (Chen et al., 2018) at alpha = 0. Its other settings
    compare losses with their first values, which means nothing in a logic with signed losses.
    """
    pulling = {name: norm for name, norm in norms.items() if norm > 0}
    if not pulling:
        return dict(factors)
    target = pulling.pop(TASK, None) or fmean(pulling.values())
    return dict(factors) | {
        name: _limited(factors[name] * (target / (norm * factors[name])) ** _GRADNORM_RATE)
        for name, norm in pulling.items()
    }


def lagrangian(factors: Mapping[str, float], violated: Mapping[str, float]) -> dict[str, float]:
    """Exponentiated dual ascent on "at most 1 % of the rows are violated"."""
    return dict(factors) | {
        name: _limited(factors[name] * exp(_DUAL_RATE * (rate - _TOLERATED)))
        for name, rate in violated.items()
    }


def _limited(factor: float) -> float:
    return min(max(factor, 1 / _LIMIT), _LIMIT)
