"""Keeping thresholds up to date: in the background, or at once for a caller who waits."""

import logging
import random
import threading
import time
from collections import defaultdict
from collections.abc import Iterator
from contextlib import nullcontext
from datetime import timedelta
from functools import partial
from weakref import WeakValueDictionary

from guardcal.domain.access import Caller
from guardcal.domain.calibration.choosing.lending import tenant_of
from guardcal.domain.errors import NotFoundError, UnavailableError, changing_too_quickly
from guardcal.runtime import clock
from guardcal.runtime.pacing import Pacing
from guardcal.runtime.rota import Queues, Rota
from guardcal.runtime.settings import Settings
from guardcal.runtime.switching import switching_often
from guardcal.runtime.thresholds import ThresholdCache
from guardcal.runtime.windows import WindowCache
from guardcal.storage import states, streams
from guardcal.storage.db.database import Database, SwitchedError
from guardcal.storage.states import DueStream
from guardcal.workflows.lend import LoanBook
from guardcal.workflows.recalibrate import Recalibrated, recalibrate

log = logging.getLogger(__name__)

RETRY_FAILED_AFTER = timedelta(seconds=10)
MAX_LOST_RACES = 50
HEAVY_SCORES = 50_000
"""A step that reads more takes a noticeable part of a second."""


class Calibrator:
    def __init__(self, database: Database, thresholds: ThresholdCache, settings: Settings) -> None:
        self._database, self._thresholds = database, thresholds
        self._tuning, self._audience = settings.tuning, settings.audience
        self._locks = WeakValueDictionary[int, threading.Lock]()
        self._locks_lock = threading.Lock()
        self.windows = WindowCache(settings.window_cache_bytes)
        self.loans = LoanBook()
        self._pacing = {heavy: Pacing(settings.publish_seconds) for heavy in (False, True)}
        self._senders: dict[int, Caller] = {}
        self._rotas = {heavy: Rota(partial(self._due_by_tenant, heavy)) for heavy in (False, True)}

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
                    self._thresholds.signal_change()
                    return done.current.record
        raise changing_too_quickly()

    def work(self, *, heavy: bool) -> Iterator[None]:
        """Recalibrate each stream that is due, and again while any has a backlog.

        Steps that may read many scores are `heavy`, and have a loop of their own, so that the rest
        never wait for one.
        """
        rota = self._rotas[heavy]
        while (stream_id := rota.take()) is not None:
            with switching_often() if heavy else nullcontext():
                done = self._step_unless_busy(stream_id)
            if done and done.cursor < done.last_seq:
                rota.note_backlog()
            yield

    def note_sender(self, stream_id: int, caller: Caller) -> None:
        """From now on the stream takes its turns as this key's tenant's, and not its creator's.

        Otherwise all that the operator imported, or that release 0.1.0 made, would share one turn.
        """
        self._senders[stream_id] = caller

    def is_behind(self, caller: Caller) -> bool:
        """Whether many streams of this key's tenant are waiting for their turn."""
        return self._rotas[False].is_behind(tenant_of(caller))

    def _due_by_tenant(self, heavy: bool) -> Queues:
        with self._database.read() as connection:
            due = states.due(connection, clock.now())
        # Replicas that walked the list in one order would all do the same work at once.
        random.shuffle(due)
        queues = defaultdict[str | None, list[int]](list)
        own = [self._as_senders(stream) for stream in due if self._is_heavy(stream) == heavy]
        for stream in self._pacing[heavy].ripe(own, time.monotonic()):
            queues[stream.tenant].append(stream.id)
        return queues

    def _as_senders(self, stream: DueStream) -> DueStream:
        sender = self._senders.get(stream.id)
        return stream._replace(tenant=tenant_of(sender)) if sender else stream

    def _is_heavy(self, stream: DueStream) -> bool:
        large = self.windows.is_large(stream.id)
        # Until this process has seen the window, it may hold every score of the stream.
        to_read = stream.last_seq if large is None else stream.last_seq - stream.cursor
        return large or to_read * stream.columns > HEAVY_SCORES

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
        generation = self._database.generation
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
        except SwitchedError:
            return None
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
            self._thresholds.put(done.current, generation)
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
