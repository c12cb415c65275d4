"""How large a spec may be. docs/language.md states these limits."""

import gc
import sys
from _thread import allocate_lock

MAX_BYTES = 16 * 2**20
MAX_NESTING = 1_000
MAX_OPEN_SYMBOLS = 20_000  # on the parser's stack, where brackets count too
MAX_DIGITS = 400
MAX_SIZE = 2**40
MAX_ERRORS = 20

_FRAMES = 12 * MAX_NESTING


class _Headroom:
    """Interpreter settings for walking a large tree, held while any thread is doing so.

    The stack gets room for `MAX_NESTING` levels. The cycle collector pauses: nearly all that is
    built stays alive, and rescanning it would take longer than the work itself.
    """

    def __init__(self) -> None:
        self._lock = allocate_lock()
        self._users = 0

    def __enter__(self) -> None:
        with self._lock:
            if not self._users:
                self._frames, self._collecting = sys.getrecursionlimit(), gc.isenabled()
                sys.setrecursionlimit(self._frames + _FRAMES)
                gc.disable()
            self._users += 1

    def __exit__(self, *_: object) -> None:
        with self._lock:
            self._users -= 1
            if not self._users:
                sys.setrecursionlimit(self._frames)
                if self._collecting:
                    gc.enable()


headroom = _Headroom()
