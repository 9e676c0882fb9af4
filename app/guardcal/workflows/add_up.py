"""Bringing hourly totals up to date: read without a lock, and commit if nothing changed."""

import logging
import random
from collections.abc import Iterator
from datetime import datetime, timedelta

from guardcal.domain.analysis.totals import changes_among
from guardcal.domain.errors import NotFoundError, UnavailableError, changing_too_quickly
from guardcal.storage import totals
from guardcal.storage.db.database import Database
from guardcal.storage.db.shards import await_commits
from guardcal.storage.scores import sums
from guardcal.storage.totals import TotalsProgress

log = logging.getLogger(__name__)

VERSIONS_PER_STEP = 2_000
"""A few megabytes of history."""
BACKLOG = 10_000
QUIET_WAIT = timedelta(minutes=30)
"""How long fewer than BACKLOG scores may wait, so that a fleet of trickles costs few commits."""
MAX_LOST_RACES = 50


def add_up_due(database: Database, now: datetime) -> Iterator[None]:
    """One round of the background loop. Yields after each step, so that the caller can stop."""
    with database.read() as connection:
        due = totals.due(connection, BACKLOG, now - QUIET_WAIT)
    # Replicas that walked the list in one order would all do the same work at once.
    random.shuffle(due)
    for stream_id in due:
        try:
            yield from add_up(database, stream_id, now)
        except (NotFoundError, UnavailableError):
            pass  # It is left for the next round.
        except Exception:
            log.exception("Adding up the totals of stream %d failed", stream_id)


def add_up(database: Database, stream_id: int, now: datetime) -> Iterator[None]:
    """Count every score and version that had been committed when this began."""
    generation = database.generation
    with database.read() as connection:
        target = seen = totals.progress(connection, stream_id)
    stalled = 0
    while seen.seq < target.last_seq or seen.version < target.last_version:
        _step(database, generation, stream_id, seen, now)
        yield
        with database.read() as connection:
            before, seen = seen, totals.progress(connection, stream_id)
        stalled += (seen.seq, seen.version) == (before.seq, before.version)
        if stalled > MAX_LOST_RACES:
            raise changing_too_quickly()


def _step(
    database: Database, generation: int, stream_id: int, seen: TotalsProgress, now: datetime
) -> None:
    with database.read() as connection:
        await_commits(connection, [stream_id])
        first = sums.next_seq(connection, stream_id, seen.seq) or seen.last_seq + 1
        through = min(first + sums.STEP - 1, seen.last_seq)
        hours = sums.by_hour(connection, stream_id, first, through)
        versions = totals.versions_after(connection, stream_id, seen.version, VERSIONS_PER_STEP)
        last = totals.changes(connection, stream_id, newest=1) if versions else []
    version = versions[-1].version if versions else seen.version
    with database.write(generation) as connection:
        if totals.advance(connection, stream_id, seen, through, version, now):
            totals.add(connection, stream_id, hours)
            totals.add_changes(
                connection, stream_id, changes_among(versions, last[0] if last else None)
            )
