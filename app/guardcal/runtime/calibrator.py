"""Keeping thresholds up to date: in the background, or at once for a caller who waits."""

import logging
import random
import threading
from collections.abc import Iterator
from datetime import timedelta
from weakref import WeakValueDictionary

from guardcal.domain.errors import NotFoundError, UnavailableError
from guardcal.runtime import clock
from guardcal.runtime.settings import Settings
from guardcal.runtime.thresholds import ThresholdCache
from guardcal.runtime.windows import WindowCache
from guardcal.storage import states, streams
from guardcal.storage.db.database import Database
from guardcal.workflows.lend import LoanBook
from guardcal.workflows.recalibrate import Recalibrated, recalibrate

log = logging.getLogger(__name__)

RETRY_FAILED_AFTER = timedelta(seconds=10)
MAX_LOST_RACES = 50


class Calibrator:
    def __init__(self, database: Database, thresholds: ThresholdCache, settings: Settings) -> None:
        self._database, self._thresholds = database, thresholds
        self._tuning, self._audience = settings.tuning, settings.audience
        self._locks = WeakValueDictionary[int, threading.Lock]()
        self._locks_lock = threading.Lock()
        self.windows = WindowCache(settings.window_cache_bytes)
        self.loans = LoanBook()

    def catch_up(self, stream_id: int) -> str:
        """Recalibrate on everything committed so far, and give the threshold record."""
        target, lost = None, 0
        with self._lock(stream_id):
            while lost < MAX_LOST_RACES:
                if (done := self._step(stream_id, force=True)) is None:
                    lost += 1
                    continue
                target = done.last_seq if target is None else target
                if done.cursor >= target and done.current.record:
                    self._thresholds.promise()
                    return done.current.record
        raise UnavailableError("The stream is changing too quickly. Try again shortly.")

    def work(self) -> Iterator[None]:
        """Recalibrate each stream that is due, and again while any has a backlog."""
        backlog = True
        while backlog:
            backlog = False
            with self._database.read() as connection:
                due = states.due(connection, clock.now())
            # Replicas that walked the list in one order would all do the same work at once.
            random.shuffle(due)
            for stream_id in due:
                done = self._step_unless_busy(stream_id)
                backlog = backlog or bool(done and done.cursor < done.last_seq)
                yield

    def _step_unless_busy(self, stream_id: int) -> Recalibrated | None:
        lock = self._lock(stream_id)
        if not lock.acquire(blocking=False):
            return None
        try:
            return self._step(stream_id, force=False)
        except (NotFoundError, UnavailableError):
            return None  # The trouble may be this stream's alone.
        finally:
            lock.release()

    def _step(self, stream_id: int, *, force: bool) -> Recalibrated | None:
        try:
            done = recalibrate(
                self._database,
                stream_id,
                self.windows.get(stream_id),
                tuning=self._tuning,
                audience=self._audience,
                now=clock.now(),
                force=force,
                book=self.loans,
            )
        except (NotFoundError, UnavailableError):
            raise
        except Exception as error:
            self._note_failure(stream_id)
            raise UnavailableError(
                "The stream cannot be recalibrated just now; the service's log says why. "
                "Nothing is lost, and it will be tried again."
            ) from error
        if done:
            self.windows.put(stream_id, done.warm)
            self._thresholds.put(done.current)
        return done

    def _note_failure(self, stream_id: int) -> None:
        self.windows.put(stream_id, None)
        now = clock.now()
        with self._database.write() as connection:
            log.exception("Recalibrating %s failed", streams.name_of(connection, stream_id))
            states.mark_failed(connection, stream_id, now, now + RETRY_FAILED_AFTER)

    def _lock(self, stream_id: int) -> threading.Lock:
        with self._locks_lock:
            return self._locks.setdefault(stream_id, threading.Lock())
