"""One process's share of a client: its queue, and the thread that does all the talking."""

import os
import queue
import random
import threading
import time
from collections.abc import Callable, Iterable, Iterator, Mapping
from concurrent.futures import Future
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

from ._courier import MAX_AWAITED
from ._http import Address, Connection, RequestError
from ._log import Log
from ._outbox import BATCH_SIZE, Outbox, Outcome
from ._queue import Scored, ScoreQueue
from ._refresh import Refresher
from ._served import Heard
from ._values import Name, storable, storable_tags

POST_SECONDS = 1.0
FIRST_RETRY_SECONDS = 0.25
MAX_RETRY_SECONDS = 15.0

_STREAM_REFUSALS = (403, 409)
"""The key may not write to this source, or there are too many streams. Others may be fine."""

_PANEL_REFUSALS = (*_STREAM_REFUSALS, 404, 422)
"""The service may also lack the panel, or have other members for it."""


Chore = Callable[[], object]


def _nothing() -> None:
    pass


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
        self.closing = self.stopped = False
        self._options = options
        self._names = names
        self._pid = os.getpid()
        self._connection = Connection(options.address, options.api_key, options.timeout)
        self._refresher = Refresher(self._connection, heard, options.cache_dir, self.log)
        self._outbox = Outbox(self.queue, self._connection, self.log)
        self._posting = Backoff(self.rng)
        self._refused: dict[Name, Backoff] = {}
        self._post_at = time.monotonic() + POST_SECONDS
        self._refresh_at = self._no_refresh_until = 0.0
        self._names_asked = self._overflows = 0
        self._mailbox: queue.SimpleQueue[Future[bool] | None] = queue.SimpleQueue()

    def start(self) -> None:
        threading.Thread(target=self._run, name="guardcal-client", daemon=True).start()

    def submit(
        self,
        name: Name,
        score: Scored,
        now: float,
        id_: object,
        group: object,
        tags: Mapping[str, object] | None,
        shared: object,
    ) -> None:
        """Queue an `Entry`, from values as the guardrail gave them."""
        labels = storable_tags(tags, self.log) if tags else None
        request = None if id_ is None else storable(id_, self.log)
        user = None if group is None else storable(group, self.log)
        waiting = self.queue.add(name, (score, now, request, user, labels, shared))
        if waiting == BATCH_SIZE and now >= self._posting.until:
            self._post_at = 0.0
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
            self._post_at = 0.0  # Should the thread be in a long round, it posts meanwhile.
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
        return self.queue.stats().queued > 0 or bool(self._outbox.unawaited())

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
                while flush is None:  # Each new guard wakes us, and one round serves them all.
                    flush = self._mailbox.get_nowait()

    def _pause(self) -> float:
        now = time.monotonic()
        until_post, until_refresh = max(0, self._post_at - now), self._refresh_at - now
        return until_refresh if 0 < until_refresh < until_post else until_post

    def _round(self, *, flushing: bool) -> RequestError | None:
        """Posting and refreshing can each take long, so each lets the other in when it is due."""
        try:
            self._report_overflow()
            if flushing:
                post_error = self._post(flushing=True)
                wait_error = self._await() if self._posting.until <= time.monotonic() else None
                refresh_error = self._refresh(flushing=True, meanwhile=self._post)
                return post_error or wait_error or refresh_error
            self._post(meanwhile=self._refresh)
            return self._refresh(meanwhile=self._post)
        except Exception as error:  # If this thread died, the thresholds would freeze unnoticed.
            self.log.problem(type(error).__name__, f"Unexpected {error!r}; the client carries on.")
            self._post_at = time.monotonic() + POST_SECONDS
            return RequestError(repr(error))
        finally:
            # An idle connection would be closed by the other end, or inherited by a fork.
            self._connection.close()

    def _refresh(
        self, *, flushing: bool = False, meanwhile: Chore = _nothing
    ) -> RequestError | None:
        now, names = time.monotonic(), list(self._names)
        if now < self._no_refresh_until:
            return RequestError("Asked to wait.", retry_after=self._no_refresh_until - now)
        due = names if flushing or now >= self._refresh_at else names[self._names_asked :]
        if not (due and self._running()):
            return None
        self._names_asked = len(names)
        try:
            for _ in self._refresher.refresh(due):
                if not self._running():
                    return None
                meanwhile()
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

    def _post(self, *, flushing: bool = False, meanwhile: Chore = _nothing) -> RequestError | None:
        """Post what is waiting now and no more, so that a round ends under any load."""
        now = time.monotonic()
        if flushing:
            for backoff in (self._posting, *self._refused.values()):
                backoff.reset()
        elif now < self._post_at:
            return None
        self._post_at = now + POST_SECONDS
        if now < self._posting.until:
            return RequestError("Asked to wait.", retry_after=self._posting.until - now)
        held = {name for name, backoff in self._refused.items() if now < backoff.until}
        owed = [item for item in self._outbox.owed().items() if item[0] not in held]
        # In a random order, so that a stream that always fails cannot keep the rest waiting.
        self.rng.shuffle(owed)
        error = self._follow(self._outbox.post(dict(owed), wait=flushing), meanwhile)
        return error or (RequestError("Asked to wait.") if held else None)

    def _await(self) -> RequestError | None:
        if self.closing and len(self._outbox.unawaited()) > MAX_AWAITED:
            return None  # It would hold up the exit for seconds, and the scores are safe.
        return self._follow(self._outbox.await_recalibration(), meanwhile=self._post)

    def _follow(self, requests: Iterator[list[Outcome]], meanwhile: Chore) -> RequestError | None:
        refusal = None
        try:
            for outcomes in requests:
                refusal = self._note(outcomes) or refusal
                if not self._running():
                    break
                meanwhile()
        except RequestError as error:
            self._posting.failed(error)
            self._report("post", error)
            return error
        return refusal

    def _note(self, outcomes: list[Outcome]) -> RequestError | None:
        """Gives a refusal that holds back one stream, and raises one that holds back all."""
        refusal = failure = None
        for name, error in outcomes:
            if error is None:
                self._posting.reset()
                self._refused.pop(name, None)
                self.log.recovered(name, f"Scores for {name} are being posted again.")
            elif error.status in (_PANEL_REFUSALS if name.is_panel else _STREAM_REFUSALS):
                self._refused.setdefault(name, Backoff(self.rng)).failed(error)
                self.log.problem(name, f"{error} Scores for {name} stay queued.")
                refusal = error
            else:
                failure = error
        if failure:
            raise failure
        if outcomes:
            self.log.recovered("post", "Scores are being posted again.")
        return refusal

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
