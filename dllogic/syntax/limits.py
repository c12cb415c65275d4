"""How large a spec may be. docs/language.md states these limits."""

from __future__ import annotations

import sys
from _thread import allocate_lock

MAX_BYTES = 16 * 2**20
MAX_NESTING = 1_000
MAX_DIGITS = 400
MAX_SIZE = 2**40
MAX_ERRORS = 20

_FRAMES = 12 * MAX_NESTING


class _DeepStack:
    """Room on Python's stack for a tree of `MAX_NESTING` levels, while any thread needs it."""

    def __init__(self) -> None:
        self._lock = allocate_lock()
        self._users = 0
        self._usual = 0

    def __enter__(self) -> None:
        with self._lock:
            if not self._users:
                self._usual = sys.getrecursionlimit()
                sys.setrecursionlimit(self._usual + _FRAMES)
            self._users += 1

    def __exit__(self, *_: object) -> None:
        with self._lock:
            self._users -= 1
            if not self._users:
                sys.setrecursionlimit(self._usual)


deep_stack = _DeepStack()
