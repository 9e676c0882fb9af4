"""The one place that gives the time of day. In a running service, that is the database's."""

import time
from collections.abc import Callable
from datetime import UTC, datetime

_origin = time.time() - time.monotonic()
"""The time at which the monotonic clock read 0. Setting the machine's clock does not move it."""


def now() -> datetime:
    return datetime.fromtimestamp(_origin + time.monotonic(), UTC)


def compare(read: Callable[[], datetime]) -> tuple[datetime, float]:
    """Another clock's time, and the seconds that `shift` needs to agree with it.

    It was read at some point during the call, so a slow call is no reason to shift.
    """
    before = _origin + time.monotonic()
    reading = read()
    after, seconds = _origin + time.monotonic(), reading.timestamp()
    return reading, seconds - min(max(seconds, before), after)


def shift(seconds: float) -> None:
    global _origin
    _origin += seconds
