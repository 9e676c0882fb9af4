"""One write queue per process, so that concurrent requests share a transaction and its commit."""

import logging
import threading
from collections import Counter, deque
from collections.abc import Sequence
from concurrent.futures import Future
from itertools import takewhile
from typing import NamedTuple

from guardcal.domain.access import ANONYMOUS, Caller
from guardcal.domain.batch import Batch, Stored
from guardcal.domain.errors import UnavailableError
from guardcal.domain.names import StreamName
from guardcal.domain.stream_limits import StreamLimits
from guardcal.runtime import clock
from guardcal.runtime.rooms import Room
from guardcal.storage.db.database import Database
from guardcal.workflows.ingest import ingest

log = logging.getLogger(__name__)

MAX_SCORES_PER_COMMIT = 8_000
"""Enough to make a commit's own cost small, and few enough to leave another thread some work."""
MAX_REQUESTS_PER_COMMIT = 500
COMMITS_OF_A_KIND = 2
"""At once, since a COPY keeps one of Postgres's cores busy. A commit is either for keys that send
in bulk or for the others, so with one more thread than this, neither kind waits for the other."""


class Job(NamedTuple):
    batch: Batch
    caller: Caller
    future: Future[Stored]


class Writer:
    def __init__(self, database: Database, *, limits: StreamLimits, max_pending: int) -> None:
        self._database, self._limits = database, limits
        self._queues: dict[StreamName, deque[Job]] = {}
        """The stream that has waited longest comes first."""
        self._writing: set[StreamName] = set()
        self._commits = Counter[bool]()
        """How many are under way, by whether they are for bulk senders."""
        self._changed = threading.Condition()
        self._closed = False
        self._pending = Room(max_pending, "Too many scores are waiting to be written")
        """Scores queued or being written."""

    def submit(self, batch: Batch, caller: Caller = ANONYMOUS) -> Future[Stored]:
        """Queue a batch. The future is done once its scores are committed."""
        return self.submit_all([batch], caller)[0]

    def submit_all(self, batches: Sequence[Batch], caller: Caller) -> list[Future[Stored]]:
        """Queue all of the batches or none. Queued together, they can share a transaction."""
        jobs = [Job(batch, caller, Future[Stored]()) for batch in batches]
        scores = sum(len(batch.score) for batch in batches)
        with self._changed:
            if self._closed:
                raise UnavailableError("The service is shutting down. Try again shortly.")
            self._pending.take(caller, scores)
            for job in jobs:
                job.future.set_running_or_notify_cancel()
                self._queues.setdefault(job.batch.stream, deque()).append(job)
            self._changed.notify()
        return [job.future for job in jobs]

    def run(self) -> None:
        """Write queued batches. Returns after `close`, once everything submitted is written.

        Several threads may run this. They take different streams, so none waits for another's lock.
        """
        while taken := self._take():
            jobs, bulk = taken
            self._write(jobs)
            with self._changed:
                self._commits[bulk] -= 1
                for job in jobs:
                    self._pending.give_back(job.caller, len(job.batch.score))
                self._writing -= {job.batch.stream for job in jobs}
                self._changed.notify_all()

    def close(self) -> None:
        with self._changed:
            self._closed = True
            self._changed.notify_all()

    def _take(self) -> tuple[list[Job], bool] | None:
        """The jobs of one commit, and whether they are from bulk senders."""
        jobs: list[Job] = []
        scores = 0
        with self._changed:
            self._changed.wait_for(lambda: self._ready() or (self._closed and not self._queues))
            if not (ready := self._ready()):
                return None
            # The key with least waiting goes first, so a trickle does not queue behind a flood.
            ready.sort(key=self._senders_backlog)
            bulk = self._is_bulk(ready[0])
            self._commits[bulk] += 1
            for name in takewhile(lambda name: self._is_bulk(name) == bulk, ready):
                queue = self._queues.pop(name)
                self._writing.add(name)
                while queue and not _is_full(jobs, scores):
                    jobs.append(queue.popleft())
                    scores += len(jobs[-1].batch.score)
                if queue:
                    self._queues[name] = queue
                if _is_full(jobs, scores):
                    break
        return jobs, bulk

    def _ready(self) -> list[StreamName]:
        full = {bulk for bulk, count in self._commits.items() if count >= COMMITS_OF_A_KIND}
        free = (name for name in self._queues if name not in self._writing)
        return [name for name in free if not (full and self._is_bulk(name) in full)]

    def _is_bulk(self, name: StreamName) -> bool:
        return self._senders_backlog(name) >= MAX_SCORES_PER_COMMIT

    def _senders_backlog(self, name: StreamName) -> int:
        return self._pending.held_by(self._queues[name][0].caller)

    def _write(self, jobs: Sequence[Job]) -> None:
        batches = [job.batch for job in jobs]
        callers = {job.batch.stream: job.caller for job in reversed(jobs)}
        outcomes: Sequence[Stored | Exception]
        try:
            outcomes = ingest(self._database, batches, clock.now, self._limits, callers)
        except UnavailableError as error:
            # Not retried here: the commit may have gone through before the connection broke.
            outcomes = [UnavailableError(str(error)) for _ in jobs]
        except Exception as error:
            if len(jobs) > 1:
                log.warning("A shared write failed; trying its requests one by one")
                for job in jobs:
                    self._write([job])
                return
            outcomes = [error]
        for (_, _, future), outcome in zip(jobs, outcomes, strict=True):
            if isinstance(outcome, Exception):
                future.set_exception(outcome)
            else:
                future.set_result(outcome)


def _is_full(jobs: Sequence[Job], scores: int) -> bool:
    return scores >= MAX_SCORES_PER_COMMIT or len(jobs) >= MAX_REQUESTS_PER_COMMIT
