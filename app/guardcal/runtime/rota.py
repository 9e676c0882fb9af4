"""Which of the due streams is recalibrated next. Tenants take turns, a stream each."""

import threading
import time
from collections.abc import Callable

Queues = dict[str | None, list[int]]
"""The ids of streams, by tenant."""

LOOK_SECONDS = 0.5
"""How soon, amid one tenant's many streams, another tenant's are noticed."""
LONG_QUEUE = 50
"""About as many steps as fit between two looks."""


class Rota:
    """Several threads may take streams from it."""

    def __init__(self, find_due: Callable[[], Queues]) -> None:
        self._find_due = find_due
        self._queues: Queues = {}
        self._look_at, self._more_is_due = 0.0, False
        self._lock = threading.Lock()

    def take(self) -> int | None:
        """None if nothing is due."""
        with self._lock:
            if time.monotonic() >= self._look_at or (self._more_is_due and not self._queues):
                self._look()
            if not self._queues:
                return None
            tenant = next(iter(self._queues))
            queue = self._queues.pop(tenant)
            if len(queue) > 1:
                self._queues[tenant] = queue
            return queue.pop()

    def note_backlog(self) -> None:
        """A step has left scores over, so look again as soon as the queues are empty."""
        self._more_is_due = True

    def is_behind(self, tenant: str | None) -> bool:
        return len(self._queues.get(tenant, ())) > LONG_QUEUE

    def _look(self) -> None:
        self._more_is_due = False
        # A tenant's queue is finished before it is made afresh, so no stream is left out.
        for tenant, queue in self._find_due().items():
            self._queues.setdefault(tenant, queue)
        self._look_at = time.monotonic() + LOOK_SECONDS
