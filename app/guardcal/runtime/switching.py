"""How long a busy thread may keep the interpreter from another."""

import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager

SHORT_SECONDS = 0.0001
"""A pin waits for the interpreter about a hundred times, so Python's 5 ms would let one slow read
hold it up for half a second. But switching so often makes small writes cost a third more."""

_usual = sys.getswitchinterval()
_lock = threading.Lock()
_asking = 0


@contextmanager
def switching_often() -> Iterator[None]:
    """For work that must not wait behind long work, or that is long itself."""
    _count(1)
    try:
        yield
    finally:
        _count(-1)


def _count(change: int) -> None:
    global _asking
    with _lock:
        _asking += change
        sys.setswitchinterval(SHORT_SECONDS if _asking else _usual)
