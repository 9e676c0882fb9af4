"""One process's share of a client: its queue, and the thread that does all the talking."""

import os
import queue
import random
import threading
import time
from collections.abc import Iterable
from concurrent.futures import Future
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

from guardcal.client._http import Address, Connection, RequestError
from guardcal.client._log import Log
from guardcal.client._outbox import BATCH_SIZE, Outbox
from guardcal.client._queue import Entry, ScoreQueue
from guardcal.client._refresh import Refresher
from guardcal.client._served import Heard
from guardcal.client._values import Name

POST_SECONDS = 1.0
FIRST_RETRY_SECONDS = 0.25
MAX_RETRY_SECONDS = 15.0

_STREAM_REFUSALS = (403, 409)
"""The key may not write to this source, or there are too many streams. Others may be fine."""


@dataclass(frozen=True)
class Options:
    address: Address
    api_key: str = field(repr=False)
    cache_dir: Path | None
    refresh_seconds: float
    timeout: float
    max_queue: int


class Backoff:
    def __init__(self, rng: random.Random) -> None:
        self._rng = rng
        self._delay = FIRST_RETRY_SECONDS
        self.until = 0.0
        self.asked_until = 0.0
        """What the service asked for in Retry-After. Even a flush waits for this."""

    def failed(self, error: RequestError) -> None:
        now = time.monotonic()
        self.asked_until = now + error.retry_after
        self.until = self.asked_until + self._delay * self._rng.uniform(0.5, 1)
        self._delay = min(2 * self._delay, MAX_RETRY_SECONDS)

    def reset(self) -> None:
        self._delay, self.until = FIRST_RETRY_SECONDS, self.asked_until


class Worker:
    def __init__(self, options: Options, heard: dict[Name, Heard], names: Iterable[Name]) -> None:
        self.log = Log()
        self.queue = ScoreQueue(options.max_queue)
        self.rng = random.Random()  # Our own, so that a seeded program draws what it would have.
        self.stopped = False
        self._options = options
        self._names = names
        self._pid = os.getpid()
        self._connection = Connection(options.address, options.api_key, options.timeout)
        self._refresher = Refresher(self._connection, heard, options.cache_dir, self.log)
        self._outboxes: dict[Name, Outbox] = {}
        self._posting = Backoff(self.rng)
        self._refused: dict[Name, Backoff] = {}
        self._refresh_at = self._no_refresh_until = 0.0
        self._names_asked = self._overflows = 0
        self._mailbox: queue.SimpleQueue[Future[bool] | None] = queue.SimpleQueue()

    def start(self) -> None:
        threading.Thread(target=self._run, name="guardcal-client", daemon=True).start()

    def submit(self, name: Name, entry: Entry) -> None:
        if self.queue.add(name, entry) == BATCH_SIZE and time.monotonic() >= self._posting.until:
            self.wake()
        if self.stopped:
            self.log.problem("closed", "The client is closed, so scores are no longer posted.")

    def wake(self) -> None:
        if not self.stopped:
            self._mailbox.put(None)

    def flush(self, deadline: float) -> bool:
        """Called from other threads, which therefore never wait on a socket themselves."""
        backoff, dropped = Backoff(self.rng), self.queue.stats().dropped
        while not self.stopped:
            sent = self.queue.stats().sent
            outcome: Future[bool] = Future()
            self._mailbox.put(outcome)
            try:
                done = outcome.result(max(0, deadline - time.monotonic()))
                return done and self.queue.stats().dropped == dropped
            except TimeoutError:
                outcome.cancel()
                return False
            except RequestError as error:
                if self.queue.stats().sent > sent:
                    backoff.reset()
                backoff.failed(error)
                if not (error.transient and self._has_unfinished()) or backoff.until > deadline:
                    return False
                time.sleep(max(0, backoff.until - time.monotonic()))
        return False

    def _has_unfinished(self) -> bool:
        """Scores are worth retrying for. A refresh alone is not: it would hold up a start."""
        outboxes = list(self._outboxes.values())
        return self.queue.stats().queued > 0 or any(box.recalibration_due for box in outboxes)

    def stop(self) -> None:
        self.stopped = True
        self._mailbox.put(None)

    def _running(self) -> bool:
        # Under gevent this thread is a greenlet, and a copy of it survives a fork.
        return not self.stopped and self._pid == os.getpid()

    def _run(self) -> None:
        flush = None
        while self._running():
            if flush and not flush.set_running_or_notify_cancel():
                flush = None
            error = self._round(flushing=flush is not None)
            if flush and error:
                flush.set_exception(error)
            elif flush:
                flush.set_result(not self.stopped)
            flush = None
            with suppress(queue.Empty):
                flush = self._mailbox.get(timeout=self._pause())

    def _pause(self) -> float:
        until_refresh = self._refresh_at - time.monotonic()
        return until_refresh if 0 < until_refresh < POST_SECONDS else POST_SECONDS

    def _round(self, *, flushing: bool) -> RequestError | None:
        try:
            self._report_overflow()
            post_error = self._post(flushing=flushing)
            refresh_error = self._refresh(flushing=flushing)
            return post_error or refresh_error
        except Exception as error:  # If this thread died, the thresholds would freeze unnoticed.
            self.log.problem(type(error).__name__, f"Unexpected {error!r}; the client carries on.")
            return RequestError(repr(error))
        finally:
            # An idle connection would be closed by the other end, or inherited by a fork.
            self._connection.close()

    def _refresh(self, *, flushing: bool = False) -> RequestError | None:
        now, names = time.monotonic(), list(self._names)
        if now < self._no_refresh_until:
            return RequestError("Asked to wait.", retry_after=self._no_refresh_until - now)
        due = names if flushing or now >= self._refresh_at else names[self._names_asked :]
        if not (due and self._running()):
            return None
        self._names_asked = len(names)
        try:
            self._refresher.refresh(due)
        except RequestError as error:
            self._no_refresh_until = time.monotonic() + error.retry_after
            self._report("refresh", error)
            return error
        finally:
            if due is names:
                pause = self._options.refresh_seconds * self.rng.uniform(0.75, 1.25)
                self._refresh_at = time.monotonic() + pause
        self.log.recovered("refresh", "Thresholds are being refreshed again.")
        return None

    def _post(self, *, flushing: bool) -> RequestError | None:
        if flushing:
            for backoff in (self._posting, *self._refused.values()):
                backoff.reset()
        if (pause := self._posting.until - time.monotonic()) > 0:
            return RequestError("Asked to wait.", retry_after=pause)
        # In a random order, so that a stream that always fails cannot keep the rest waiting.
        backlog = list(self.queue.backlog().items())
        self.rng.shuffle(backlog)
        refusal = None
        for name, waiting in backlog:
            if name in self._refused and time.monotonic() < self._refused[name].until:
                refusal = RequestError("Asked to wait.")
                continue
            try:
                self._drain(name, waiting, flushing=flushing)
            except RequestError as error:
                if error.status not in _STREAM_REFUSALS:
                    self._posting.failed(error)
                    self._report("post", error)
                    return error
                self._refused.setdefault(name, Backoff(self.rng)).failed(error)
                self.log.problem(name, f"{error} Scores for {name} stay queued.")
                refusal = error
        return refusal

    def _drain(self, name: Name, waiting: int, *, flushing: bool) -> None:
        """Post what was waiting when the round began, so that a round ends under any load."""
        if name not in self._outboxes:
            self._outboxes[name] = Outbox(name, self.queue, self._connection, self.log)
        outbox = self._outboxes[name]
        owed = waiting + outbox.unconfirmed
        while owed > 0 and self._running():
            owed = outbox.post(owed, wait=flushing)
            self._posting.reset()
            self._refused.pop(name, None)
            self.log.recovered("post", "Scores are being posted again.")
            self.log.recovered(name, f"Scores for {name} are being posted again.")
            if not flushing and time.monotonic() >= self._refresh_at:
                self._refresh()
        if flushing and self._running():
            outbox.await_recalibration()

    def _report(self, task: str, error: RequestError) -> None:
        if self.stopped:
            return
        self.log.problem(
            task,
            f"{error} Guards keep their last threshold or their fallback, and scores stay queued.",
            cause="unavailable" if error.transient else error.status,
        )

    def _report_overflow(self) -> None:
        if self.queue.overflows > self._overflows:
            self._overflows = self.queue.overflows
            self.log.problem(
                "overflow",
                f"The queue is full at {self._options.max_queue} scores, so the oldest are being "
                "dropped. Client.stats() counts them.",
            )
        elif self.queue.stats().queued < self._options.max_queue / 2:
            self.log.recovered("overflow", "The queue has room again.")
