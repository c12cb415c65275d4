"""The allowance of steps that keeps a spec from running without end."""

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar

_BASE_STEPS, _STEPS_PER_CHARACTER = 500_000, 4
_ELEMENTS_PER_STEP = 16

_left: ContextVar[list[int]] = ContextVar("steps left")


class Exhausted(Exception):
    """The allowance is spent."""


@contextmanager
def allowance(characters: int) -> Iterator[None]:
    token = _left.set([_BASE_STEPS + _STEPS_PER_CHARACTER * characters])
    try:
        yield
    finally:
        _left.reset(token)


def spend(steps: int = 1, elements: int = 0) -> None:
    """Count steps of evaluation, and elements copied."""
    left = _left.get()
    left[0] -= steps + elements // _ELEMENTS_PER_STEP
    if left[0] < 0:
        raise Exhausted
