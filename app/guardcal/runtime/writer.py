"""One write queue per process, so that concurrent requests share a transaction and its commit."""

import logging
import threading
import time
from collections import Counter, OrderedDict, deque
from collections.abc import Callable, Iterable, Sequence
from concurrent.futures import Future
from contextlib import nullcontext
from functools import partial
from itertools import takewhile
from operator import itemgetter
from typing import NamedTuple

from guardcal.domain.access import ANONYMOUS, Caller
from guardcal.domain.batch import Batch, Stored
from guardcal.domain.errors import UnavailableError
from guardcal.domain.names import StreamName
from guardcal.domain.stream_limits import StreamLimits
from guardcal.runtime import clock
from guardcal.runtime.rooms import Room
from guardcal.runtime.switching import switching_often
from guardcal.storage.db.database import Database
from guardcal.workflows.ingest import ingest

log = logging.getLogger(__name__)

MAX_SCORES_PER_COMMIT = 8_000
"""Enough to make a commit's own cost small, and few enough to leave another thread some work."""
MAX_REQUESTS_PER_COMMIT = 500
COMMITS_OF_A_KIND = 2
"""At once, since a COPY keeps one of Postgres's cores busy. A commit is either for keys that send
in bulk or for the others, so with one more thread than this, neither kind waits for the other."""
REST_RATIO = 4
"""While its streams' recalibration is behind, a bulk sender rests four times as long as it wrote.
A step gives up the interpreter hundreds of times, so it hardly moves beside a flood of posts."""
LONGEST_HOLD_SECONDS = 3.0
"""A rest ends once one of the key's posts has waited this long. The clients give up after 5 s."""
REPEATING_SECONDS = 3_600
"""How long after a duplicate a stream's ids are looked up before they are stored."""

Settle = Callable[[Stored | Exception], None]


class Job(NamedTuple):
    batch: Batch
    caller: Caller
    settle: Settle
    queued_at: float


class Writer:
    def __init__(
        self,
        database: Database,
        *,
        limits: StreamLimits,
        max_pending: int,
        is_behind: Callable[[Caller], bool] = lambda caller: False,
        note_sender: Callable[[int, Caller], None] = lambda stream_id, caller: None,
    ) -> None:
        self._database, self._limits = database, limits
        self._is_behind, self._note_sender = is_behind, note_sender
        self._resting_until: dict[Caller, float] = {}
        self._queues: dict[StreamName, deque[Job]] = {}
        """The stream that has waited longest comes first."""
        self._writing: set[StreamName] = set()
        self._commits = Counter[bool]()
        """How many are under way, by whether they are for bulk senders."""
        self._repeated_at = OrderedDict[StreamName, float]()
        """When each stream last sent an id that was stored already, longest ago first."""
        self._changed = threading.Condition()
        self._closed = False
        self._pending = Room(max_pending, "Too many scores are waiting to be written")
        """Scores queued or being written."""

    def submit(self, batch: Batch, caller: Caller = ANONYMOUS) -> Future[Stored]:
        """Queue a batch. The future is done once its scores are committed."""
        future = Future[Stored]()
        future.set_running_or_notify_cancel()

        def settle(outcome: Stored | Exception) -> None:
            if isinstance(outcome, Exception):
                future.set_exception(outcome)
            else:
                future.set_result(outcome)

        self._queue([Job(batch, caller, settle, time.monotonic())], caller)
        return future

    def submit_all(
        self, batches: Sequence[Batch], caller: Caller
    ) -> Future[list[Stored | Exception]]:
        """Queue all of the batches or none. The future gives each one's outcome."""
        future, outcomes = Future[list[Stored | Exception]](), dict[int, Stored | Exception]()
        future.set_running_or_notify_cancel()

        def settle(place: int, outcome: Stored | Exception) -> None:
            outcomes[place] = outcome
            if len(outcomes) == len(batches):
                future.set_result([outcomes[i] for i in range(len(batches))])

        now = time.monotonic()
        jobs = [Job(batch, caller, partial(settle, i), now) for i, batch in enumerate(batches)]
        self._queue(jobs, caller)
        if not batches:
            future.set_result([])
        return future

    def _queue(self, jobs: Sequence[Job], caller: Caller) -> None:
        scores = sum(len(job.batch.score) for job in jobs)
        with self._changed:
            if self._closed:
                raise UnavailableError("The service is shutting down. Try again shortly.")
            self._pending.take(caller, scores)
            for job in jobs:
                self._queues.setdefault(job.batch.stream, deque()).append(job)
            self._changed.notify()

    def run(self) -> None:
        """Write queued batches. Returns after `close`, once everything submitted is written.

        Several threads may run this. They take different streams, so none waits for another's lock.
        """
        while taken := self._take():
            jobs, bulk = taken
            began, beside_bulk = time.monotonic(), not bulk and self._commits[True]
            with switching_often() if beside_bulk else nullcontext():
                self._write(jobs)
            with self._changed:
                self._commits[bulk] -= 1
                if bulk:
                    self._rest({job.caller for job in jobs}, time.monotonic() - began)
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
            while not (ready := self._ready()):
                if self._closed and not self._queues:
                    return None
                rests = self._resting_until.values()
                self._changed.wait(min(rests) - time.monotonic() if rests else None)
            # The key with least waiting goes first, so a trickle does not queue behind a flood.
            ready.sort(key=itemgetter(0))
            bulk = _is_bulk(ready[0][0])
            self._commits[bulk] += 1
            for _, name in takewhile(lambda each: _is_bulk(each[0]) == bulk, ready):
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

    def _ready(self) -> list[tuple[int, StreamName]]:
        """The streams that could be written now, each after its sender's backlog."""
        full = {bulk for bulk, count in self._commits.items() if count >= COMMITS_OF_A_KIND}
        now = time.monotonic()
        rests = () if self._closed else self._resting_until.items()
        self._resting_until = {key: end for key, end in rests if end > now}
        backlogs = {
            key: n
            for key, n in self._pending.held.items()
            if _is_bulk(n) not in full and key not in self._resting_until
        }
        if not backlogs:
            return []
        found = ((backlogs.get(queue[0].caller), name) for name, queue in self._queues.items())
        return [(backlog, name) for backlog, name in found if backlog and name not in self._writing]

    def _rest(self, callers: Iterable[Caller], took: float) -> None:
        now = time.monotonic()
        for caller in filter(self._is_behind, callers):
            waiting = (q[0].queued_at for q in self._queues.values() if q[0].caller == caller)
            latest = min(waiting, default=now) + LONGEST_HOLD_SECONDS
            self._resting_until[caller] = min(now + REST_RATIO * took, latest)

    def _write(self, jobs: Sequence[Job]) -> None:
        batches = [job.batch for job in jobs]
        callers = {job.batch.stream: job.caller for job in reversed(jobs)}
        outcomes: Sequence[Stored | Exception]
        try:
            outcomes = ingest(
                self._database, batches, clock.now, self._limits, callers, self._repeating(callers)
            )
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
        # The lock also keeps two threads from settling one request's batches at once.
        with self._changed:
            for job, outcome in zip(jobs, outcomes, strict=True):
                if isinstance(outcome, Stored):
                    self._note_sender(outcome.stream_id, job.caller)
                    if outcome.receipt.duplicates:
                        self._repeated_at[job.batch.stream] = time.monotonic()
                        self._repeated_at.move_to_end(job.batch.stream)
                job.settle(outcome)

    def _repeating(self, names: Iterable[StreamName]) -> set[StreamName]:
        since, times = time.monotonic() - REPEATING_SECONDS, self._repeated_at
        with self._changed:
            while times and next(iter(times.values())) < since:
                times.popitem(last=False)
            return {name for name in names if name in times}


def _is_bulk(backlog: int) -> bool:
    return backlog >= MAX_SCORES_PER_COMMIT


def _is_full(jobs: Sequence[Job], scores: int) -> bool:
    return scores >= MAX_SCORES_PER_COMMIT or len(jobs) >= MAX_REQUESTS_PER_COMMIT
