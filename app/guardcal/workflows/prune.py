"""Deleting what has aged out, in transactions small enough to hold nothing up."""

import logging
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from datetime import datetime, timedelta
from functools import partial

from guardcal.domain.errors import NotFoundError
from guardcal.domain.state import Span, State, Tuning
from guardcal.storage import retention, states
from guardcal.storage.database import Connection, Database

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Retention:
    scores: timedelta
    history: timedelta
    """Also events and resolved alerts."""
    idempotency_keys: timedelta
    deliveries: timedelta


def prune(database: Database, keep: Retention, tuning: Tuning, now: datetime) -> Iterator[None]:
    """Yields after each step, so that the caller can stop."""
    yield from clear_deleted(database)
    ages: dict[retention.Log, timedelta] = {
        "receipts": keep.idempotency_keys,
        "events": keep.history,
        "alerts": keep.history,
    }
    for name, age in ages.items():
        yield from _drain(database, partial(retention.trim_log, log=name, before=now - age))
    with database.write() as connection:
        if abandoned := retention.trim_log(connection, "deliveries", now - keep.deliveries):
            log.error("Gave up on %d webhook notifications that were never accepted", abandoned)
    with database.read() as connection:
        created_before = now - min(keep.scores, keep.history)
        stream_ids = retention.candidates(connection, created_before, tuning.max_attacks)
    for stream_id in stream_ids:
        yield from _prune_stream(database, stream_id, keep, tuning, now)
        yield


def clear_deleted(database: Database) -> Iterator[None]:
    return _drain(database, retention.clear_deleted)


def _prune_stream(
    database: Database, stream_id: int, keep: Retention, tuning: Tuning, now: datetime
) -> Iterator[None]:
    yield from _drain(database, lambda c: retention.trim_history(c, stream_id, now - keep.history))
    try:
        with database.read() as connection:
            seen = states.load(connection, stream_id, tuning)
    except NotFoundError:
        return
    if seen.state is None or seen.amendment_pending:
        return  # Until it is recalibrated, there is no telling what it needs.
    yield from _drain(
        database, lambda c: retention.trim_attacks(c, stream_id, tuning.max_attacks, seen.cursor)
    )
    for first, last in _unneeded(seen.state):
        while first <= last:
            with database.write() as connection:
                end = retention.trim_scores(connection, stream_id, first, last, now - keep.scores)
            if end is None:
                break
            first = end + 1
            yield


def _unneeded(state: State) -> Iterator[Span]:
    """The spans up to the cursor that nothing spares."""
    first = 1
    for start, end in sorted(state.spared()):
        if start <= end:
            yield first, start - 1
            first = max(first, end + 1)
    yield first, state.published.bounds.through if state.published else 0


def _drain(database: Database, delete_some: Callable[[Connection], int]) -> Iterator[None]:
    while True:
        with database.write() as connection:
            found = delete_some(connection)
        if not found:
            return
        yield
