"""Which streams' new scores are worth a step yet.

A step costs as much CPU and WAL for one score as for a thousand, so a trickle is left to gather.
"""

from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

from guardcal.storage.states import DueStream

ENOUGH_SCORES = 50
"""A step's WAL is then less than that of storing them one at a time."""
PLENTY_OF_SCORES = 5_000
"""A step's CPU time is then less than that of storing them."""
SECONDS_PER_STREAM = 0.03
"""Spaces one tenant's steps so that they take about a quarter of a core."""
LONGEST_WAIT_IN_PAUSES = 9
"""By default 45 s, which is short of the lag that the Prometheus rules call a stall."""
_GOLDEN_RATIO = (1 + 5**0.5) / 2
"""The fractions of its multiples are spread as evenly as any can be."""


class _Waiting(NamedTuple):
    cursor: int
    last_seq: int
    since: float
    """When this process first saw scores past that cursor."""
    grew_at: float


class Pacing:
    """For one loop. Every replica sees the same cursors, so together they step no more often."""

    def __init__(self, pause_seconds: float) -> None:
        """A stream that gets no score for `pause_seconds` has paused."""
        self._pause = pause_seconds
        self._waiting: dict[int, _Waiting] = {}

    def ripe(self, due: Sequence[DueStream], now: float) -> list[DueStream]:
        """Those to step now. `now` is in seconds, on a clock that never jumps."""
        self._waiting = {stream.id: self._seen(stream, now) for stream in due}
        flowing = Counter(stream.tenant for stream in due if not self._paused(stream, now))
        return [stream for stream in due if self._is_ripe(stream, flowing[stream.tenant], now)]

    def _seen(self, stream: DueStream, now: float) -> _Waiting:
        before = self._waiting.get(stream.id)
        if before is None or before.cursor != stream.cursor:
            return _Waiting(stream.cursor, stream.last_seq, now, now)
        if before.last_seq != stream.last_seq:
            return _Waiting(stream.cursor, stream.last_seq, before.since, now)
        return before

    def _paused(self, stream: DueStream, now: float) -> bool:
        return now - self._waiting[stream.id].grew_at >= self._pause

    def _is_ripe(self, stream: DueStream, flowing: int, now: float) -> bool:
        scores, waited = stream.last_seq - stream.cursor, now - self._waiting[stream.id].since
        if stream.urgent or scores >= PLENTY_OF_SCORES:
            return True
        if waited >= LONGEST_WAIT_IN_PAUSES * self._pause:
            return True
        # The stream's own place is not counted, so that a tenant's only stream does not wait.
        spaced = waited >= (flowing - 1) * SECONDS_PER_STREAM * _stagger(stream)
        return spaced and (scores >= ENOUGH_SCORES or self._paused(stream, now))


def _stagger(stream: DueStream) -> float:
    """From 0.5 to 1.5, and alike on every replica. Streams that start together then take turns."""
    return 0.5 + (stream.id + stream.cursor) * _GOLDEN_RATIO % 1
