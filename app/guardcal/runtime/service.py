"""One running process: its caches, its writer and its background loops."""

import gc
import logging
import random
import threading
import time
from collections.abc import Callable, Iterable, Iterator
from functools import partial

from guardcal.domain.errors import UnavailableError
from guardcal.runtime import clock
from guardcal.runtime.calibrator import Calibrator
from guardcal.runtime.keyring import Keyring
from guardcal.runtime.lanes import Lanes
from guardcal.runtime.settings import Settings
from guardcal.runtime.thresholds import ThresholdCache
from guardcal.runtime.timekeeper import Timekeeper
from guardcal.runtime.worker_signal import WorkerSignal
from guardcal.runtime.writer import COMMITS_OF_A_KIND, Writer
from guardcal.storage.db.database import Database
from guardcal.workflows.add_up import add_up_due
from guardcal.workflows.channels.tell import Destination, resume, tell_next
from guardcal.workflows.channels.webhook import deliver_next
from guardcal.workflows.lend import LEND_SECONDS
from guardcal.workflows.prune import prune

log = logging.getLogger(__name__)

POLL_SECONDS = 0.5
TEND_SECONDS = 2
STOP_SECONDS = 5
STEPS_AT_ONCE = 2
"""On Postgres, where half of a step is spent waiting for it."""
OBJECTS_PER_COLLECTION = 20_000
"""With Python's 700, waiting requests are walked again and again: a tenth of a small write."""
TOTALS_SECONDS = 60
"""A read brings the hourly totals up to date itself. Their loop only keeps that work small."""

Work = Callable[[], Iterable[None]]
"""One round of a loop. It yields wherever it may be abandoned."""


class Service:
    def __init__(self, settings: Settings) -> None:
        self.settings = settings
        self.lanes = Lanes(settings)
        self.database = database = Database(
            settings.database_url.get_secret_value(), connections=self.lanes.threads
        )
        self.timekeeper = Timekeeper(database, settings.tuning)
        self.thresholds = ThresholdCache(database, WorkerSignal())
        admin_key = settings.admin_key
        self.keyring = Keyring(database, admin_key.get_secret_value()) if admin_key else None
        self.calibrator = Calibrator(database, self.thresholds, settings)
        self.writer = Writer(
            database,
            limits=settings.stream_limits,
            max_pending=settings.max_pending_scores,
            is_behind=self.calibrator.is_behind,
            note_sender=self.calibrator.note_sender,
        )
        self._following = True
        self._stopping = threading.Event()
        # SQLite takes one writer at a time.
        self._writing = [
            threading.Thread(target=self.writer.run, name="writer", daemon=True)
            for _ in range(1 if database.is_sqlite else COMMITS_OF_A_KIND + 1)
        ]
        self._loops = [
            self._loop("watch", _in_one_go(database.check), POLL_SECONDS),
            self._loop("tend", _in_one_go(database.tend), TEND_SECONDS),
            self._loop("clock", _in_one_go(self.timekeeper.read_clock), POLL_SECONDS),
            self._loop("set back", self.timekeeper.set_back, POLL_SECONDS),
            self._loop("follow", self._follow, POLL_SECONDS),
            *(
                self._loop("recalibrate", lambda: self.calibrator.work(heavy=False), POLL_SECONDS)
                for _ in range(1 if database.is_sqlite else STEPS_AT_ONCE)
            ),
            self._loop("heavy recalibrate", lambda: self.calibrator.work(heavy=True), POLL_SECONDS),
            self._loop("lend", self._lend, LEND_SECONDS),
            self._loop("totals", lambda: add_up_due(database, clock.now()), TOTALS_SECONDS),
            self._loop("prune", self._prune, settings.prune_seconds),
        ]
        if settings.webhook:
            self._loops.append(self._loop("deliver", self._deliver, POLL_SECONDS))
        # A thread each, so that one that hangs delays no other.
        self._loops += [
            self._loop(
                f"channel {destination.name}", partial(self._tell, destination), POLL_SECONDS
            )
            for destination in settings.destinations
        ]

    @property
    def database_up(self) -> bool:
        return self.database.up and self._following

    def start(self) -> None:
        """Returns once every threshold is in memory."""
        self.database.check()
        self.timekeeper.read_clock()
        self._refresh()
        if self.settings.channels:
            resume(self.database)
        # A full collection would otherwise walk every imported module, with all threads stopped.
        gc.freeze()
        gc.set_threshold(OBJECTS_PER_COLLECTION)
        for thread in (*self._writing, *self._loops):
            thread.start()

    def stop(self) -> None:
        """Writes what was accepted. The loops' work is safe to drop: it will be found again."""
        self.writer.close()
        # The loops stop afterwards: only the watch can free a writer from a frozen database.
        for thread in self._writing:
            thread.join()
        self._stopping.set()
        deadline = time.monotonic() + STOP_SECONDS
        for thread in self._loops:
            thread.join(deadline - time.monotonic())
        self.database.close()

    def _refresh(self) -> None:
        self.thresholds.refresh()
        if self.keyring:
            self.keyring.refresh()

    def _follow(self) -> Iterable[None]:
        following = False
        try:
            self._refresh()
            following = True
        finally:
            self._following = following
        return ()

    def _lend(self) -> Iterable[None]:
        self.calibrator.loans.review(self.database, clock.now())
        return ()

    def _prune(self) -> Iterator[None]:
        return prune(self.database, self.settings.retention, self.settings.tuning, clock.now())

    def _deliver(self) -> Iterator[None]:
        webhook, rng = self.settings.webhook, random.Random()
        while webhook and deliver_next(self.database, webhook, clock.now, rng):
            yield

    def _tell(self, destination: Destination) -> Iterator[None]:
        rng = random.Random()
        while tell_next(self.database, destination, clock.now, rng):
            yield

    def _loop(self, name: str, work: Work, every: float) -> threading.Thread:
        def run() -> None:
            while not self._stopping.is_set():
                try:
                    for _ in work():
                        if self._stopping.is_set():
                            return
                except UnavailableError:
                    pass  # The database has logged why.
                except Exception:
                    log.exception("The %s loop failed, and will try again", name)
                self._stopping.wait(every)

        return threading.Thread(target=run, name=name, daemon=True)


def _in_one_go(action: Callable[[], object]) -> Work:
    def work() -> Iterable[None]:
        action()
        return ()

    return work
