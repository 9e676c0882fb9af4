"""Undoing what a clock did while it was ahead, now that it has come back."""

import logging
from collections.abc import Callable, Iterator
from dataclasses import replace
from datetime import datetime

from guardcal.domain.access import Selection
from guardcal.domain.calibration import clock_set_back
from guardcal.domain.calibration.state import Tuning
from guardcal.domain.errors import NotFoundError, UnavailableError
from guardcal.domain.names import StreamName
from guardcal.storage import history, states, streams, timekeeping, totals
from guardcal.storage.db.database import Connection, Database
from guardcal.storage.scores import rows, sums

log = logging.getLogger(__name__)


def set_back(database: Database, tuning: Tuning, clock: Callable[[], datetime]) -> Iterator[None]:
    """Every stored time that is still to come becomes the present. Yields after each stream.

    It is safe to drop and to repeat, so replicas need not agree on who does it.
    """
    generation = database.generation
    with database.read() as connection:
        readings = timekeeping.load(connection)
        if not (readings and readings.came_back):
            return
        names = streams.names(connection, Selection())

    def now() -> datetime:
        # Should the clock fall behind meanwhile, what was stored at a trusted time stays as it is.
        return max(clock(), readings.trusted)

    for stream_id, name in names.items():
        try:
            with database.write(generation) as connection:
                _set_back_stream(connection, stream_id, name, tuning, now)
        except NotFoundError:
            pass
        except UnavailableError:
            raise
        except Exception:
            log.exception("Setting back the times of %s failed", name)
        yield
    for column in timekeeping.OTHER_TIMES:
        with database.write(generation) as connection:
            timekeeping.set_back_column(connection, column, now(), readings.furthest)
    with database.write(generation) as connection:
        timekeeping.note_set_back(connection, readings.furthest)
    log.warning("The clock had been ahead, as far as %s. Its times are set back", readings.furthest)


def _set_back_stream(
    connection: Connection,
    stream_id: int,
    name: StreamName,
    tuning: Tuning,
    clock: Callable[[], datetime],
) -> None:
    # The locks are taken in the order of a removal. The time is read under them.
    counted = totals.lock(connection, stream_id)
    head = streams.lock(connection, [name]).get(name)
    if head is None or head.stream_id != stream_id:
        return
    states.touch(connection, [stream_id], clock())
    now, again_from = clock(), []
    if ahead := timekeeping.scores_ahead(connection, stream_id, now):
        first, last = ahead
        in_totals = (connection, stream_id, first, min(last, counted))
        totals.subtract(connection, stream_id, sums.by_hour(*in_totals))
        timekeeping.set_back_scores(connection, stream_id, first, last, now)
        totals.add(connection, stream_id, sums.by_hour(*in_totals))
        newest_at = rows.newest_live_time(connection, stream_id)
        streams.advance(connection, [replace(head, newest_at=newest_at)])
        again_from.append(first)
    timekeeping.set_back_stream(connection, stream_id, now)
    history.set_back(connection, stream_id, now)
    if stored := states.load(connection, stream_id, tuning).state:
        state, seq = clock_set_back.set_back(stored, now)
        again_from += [] if seq is None else [seq]
        if again_from:
            timekeeping.replace_state(connection, stream_id, state)
            states.note_removal(connection, stream_id, min(again_from), now)
