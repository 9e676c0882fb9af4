"""Deleting what has aged out, in transactions small enough to hold nothing up."""

import logging
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass
from datetime import datetime, timedelta
from functools import partial

from guardcal.domain.analysis.totals import start_of_hour
from guardcal.domain.calibration.state import State, Tuning
from guardcal.domain.errors import ConflictError, NotFoundError, UnavailableError
from guardcal.domain.rhythm.hours import Span
from guardcal.storage import keys, retention, states, timekeeping, totals
from guardcal.storage.db.database import Connection, Database
from guardcal.storage.states import Snapshot
from guardcal.workflows.add_up import add_up

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Retention:
    scores: timedelta
    history: timedelta
    idempotency_keys: timedelta
    deliveries: timedelta
    totals: timedelta

    @property
    def logs(self) -> timedelta:
        """Events and resolved alerts explain both past thresholds and the report."""
        return max(self.history, self.totals)


def prune(database: Database, keep: Retention, tuning: Tuning, now: datetime) -> Iterator[None]:
    """Yields after each step, so that the caller can stop."""
    with database.read() as connection:
        if readings := timekeeping.load(connection):
            now = now if readings.settled else min(now, readings.trusted)
    yield from _drain(database.write, retention.clear_deleted)
    yield from _prune_logs(database, keep, now)
    with database.read() as connection:
        created_before = now - min(keep.scores, keep.history, keep.totals)
        stream_ids = retention.candidates(connection, created_before, tuning.max_attacks)
    for stream_id in stream_ids:
        try:
            yield from _prune_stream(database, stream_id, keep, tuning, now)
        except (NotFoundError, ConflictError, UnavailableError):
            pass  # It is left for the next round.
        except Exception:
            log.exception("Pruning stream %d failed", stream_id)
        yield


def _prune_logs(database: Database, keep: Retention, now: datetime) -> Iterator[None]:
    ages: dict[retention.Log, timedelta] = {
        "receipts": keep.idempotency_keys,
        "events": keep.logs,
        "alerts": keep.logs,
    }
    for name, age in ages.items():
        yield from _drain(database.write, partial(retention.trim_log, log=name, before=now - age))
    retried_until = now - keep.idempotency_keys
    yield from _drain(database.write, partial(keys.forget_origins, before=retried_until))
    yield from _drain(database.write, partial(_give_up, before=now - keep.deliveries))


def _give_up(connection: Connection, before: datetime) -> int:
    abandoned = retention.trim_log(connection, "deliveries", before)
    if abandoned := abandoned + retention.trim_log(connection, "notices", before):
        log.error("Gave up on %d webhook notifications that were never accepted", abandoned)
    return abandoned


def _prune_stream(
    database: Database, stream_id: int, keep: Retention, tuning: Tuning, now: datetime
) -> Iterator[None]:
    generation = database.generation
    # Nothing goes until it is in the hourly totals.
    yield from add_up(database, stream_id, now)
    with database.read() as connection:
        counted = totals.progress(connection, stream_id)

    def trim_past(connection: Connection) -> int:
        versions = retention.trim_history(
            connection, stream_id, now - keep.history, counted.version
        )
        return versions + retention.trim_totals(
            connection, stream_id, start_of_hour(now - keep.totals)
        )

    yield from _drain(partial(database.write, generation), trim_past)
    with database.read() as connection:
        seen = states.load(connection, stream_id, tuning)
        readings = timekeeping.load(connection)
    if seen.state is None or seen.amendment_pending:
        return  # Until it is recalibrated, there is no telling what it needs.
    write = partial(_unless_amended, database, generation, seen)
    yield from _drain(
        write, lambda c: retention.trim_attacks(c, stream_id, tuning.max_attacks, seen.cursor)
    )
    if readings and not readings.settled:
        return  # A clock that is ahead may have ended the window too soon.
    for first, unneeded_through in _unneeded(seen.state):
        last = min(unneeded_through, counted.seq)
        while first <= last:
            with write() as connection:
                end = retention.trim_scores(connection, stream_id, first, last, now - keep.scores)
            if end is None:
                break
            first = end + 1
            yield


@contextmanager
def _unless_amended(database: Database, generation: int, seen: Snapshot) -> Iterator[Connection]:
    """A larger window or a removal can make old scores needed again."""
    with database.write(generation) as connection:
        yield connection
        # Checked last: a removal also locks scores and then the state, so they cannot deadlock.
        if not retention.still_at(connection, seen.id, seen.epoch):
            raise ConflictError("The stream was changed while it was being pruned.")


def _unneeded(state: State) -> Iterator[Span]:
    """The spans up to the cursor that nothing spares."""
    first = 1
    for start, end in sorted(state.spared()):
        if start <= end:
            yield first, start - 1
            first = max(first, end + 1)
    yield first, state.published.bounds.through if state.published else 0


def _drain(
    write: Callable[[], AbstractContextManager[Connection]],
    delete_some: Callable[[Connection], int],
) -> Iterator[None]:
    while True:
        with write() as connection:
            found = delete_some(connection)
        if not found:
            return
        yield
