"""The bounded store of scores that the service has not yet confirmed."""

import threading
from collections import defaultdict, deque
from dataclasses import dataclass

from ._values import Name

Scored = float | dict[str, float]
"""A stream's score, or those of a panel's members."""

Entry = tuple[Scored, float, str | None, str | None, dict[str, str] | None, object]
"""Score, monotonic time, id, group, tags, and what all of a batch must share: the threshold that
the score was compared with, or a panel's members.

A plain tuple, since every check makes one.
"""


@dataclass(frozen=True, slots=True, kw_only=True)
class Stats:
    """What became of this process's sampled scores. Each is in exactly one of the counts.

    A panel's request counts as one.
    """

    queued: int
    sent: int
    dropped: int


class ScoreQueue:
    def __init__(self, limit: int) -> None:
        self._limit = limit
        # Re-entrant, because a signal handler may close the client in the middle of a check.
        self._lock = threading.RLock()
        self._waiting: defaultdict[Name, deque[Entry]] = defaultdict(deque)
        self._queued = self._sent = self._dropped = 0
        self.overflows = 0

    def add(self, name: Name, entry: Entry) -> int:
        """Returns how many of the stream's scores are now waiting."""
        with self._lock:
            waiting = self._waiting[name]
            waiting.append(entry)
            self._queued += 1
            if self._queued > self._limit:
                self._make_room()
            return len(waiting)

    def _make_room(self) -> None:
        # The oldest go, whatever their value, so what is left is still a fair sample. They come
        # from the longest backlog, so a busy or refused stream cannot push out a quiet one, and
        # a hundredth at a time, so that the search for it is rare.
        longest = max(self._waiting.values(), key=len)
        count = len(longest) // 100 + 1
        for _ in range(count):
            longest.popleft()
        self.settle(dropped=count)
        self.overflows += 1

    def backlog(self) -> dict[Name, int]:
        with self._lock:
            return {name: len(waiting) for name, waiting in self._waiting.items()}

    def take(self, name: Name, count: int) -> list[Entry]:
        """The oldest entries. They count as queued until they are settled."""
        with self._lock:
            waiting = self._waiting[name]
            return [waiting.popleft() for _ in range(min(count, len(waiting)))]

    def put_back(self, name: Name, entries: list[Entry]) -> None:
        with self._lock:
            self._waiting[name].extendleft(reversed(entries))

    def settle(self, *, sent: int = 0, dropped: int = 0) -> None:
        with self._lock:
            self._queued -= sent + dropped
            self._sent += sent
            self._dropped += dropped

    def stats(self) -> Stats:
        with self._lock:
            return Stats(queued=self._queued, sent=self._sent, dropped=self._dropped)
