"""Removing scores: a flood, a bad feed, or one person's data."""

from dataclasses import replace
from datetime import datetime

from guardcal.domain.access import Caller, Selection
from guardcal.storage import events, states, streams, totals
from guardcal.storage.db.database import Database
from guardcal.storage.db.shards import await_commits
from guardcal.storage.scores import rows, sums
from guardcal.storage.scores.rows import Criteria


def find(
    database: Database, selection: Selection, criteria: Criteria
) -> dict[int, tuple[int, int, int]]:
    """For each stream with any match: how many, and their first and last seq."""
    with database.read() as connection:
        stream_ids = streams.names(connection, selection)
        await_commits(connection, stream_ids)
        matches = {id: rows.matching(connection, id, criteria) for id in stream_ids}
    return {stream_id: match for stream_id, match in matches.items() if match[0]}


def remove(
    database: Database,
    selection: Selection,
    criteria: Criteria,
    caller: Caller,
    now: datetime,
    note: str | None = None,
) -> dict[int, int]:
    """How many scores went from each stream. The slow search comes before any lock is taken."""
    generation = database.generation
    matches = find(database, selection, criteria)
    # An erased person's group or ids must not live on in the event.
    by = [field for field, value in vars(criteria).items() if value is not None]
    detail = {"by": by, "since": criteria.since, "until": criteria.until, "note": note}
    with database.write(generation) as connection:
        names = {id: n for id, n in streams.names(connection, selection).items() if id in matches}
        for id in names:
            _, first, last = matches[id]
            counted = min(last, totals.lock(connection, id))
            totals.subtract(connection, id, sums.by_hour(connection, id, first, counted, criteria))
        benign = {id: rows.first_benign(connection, id, criteria, *matches[id][1:]) for id in names}
        removed = {id: rows.delete(connection, id, criteria, *matches[id][1:]) for id in names}
        # A removed score must not go on making others late. Ingest waits only from here.
        for head in streams.lock(connection, names.values()).values() if names else ():
            newest_at = rows.newest_live_time(connection, head.stream_id)
            streams.advance(connection, [replace(head, newest_at=newest_at)])
        for id, name in names.items():
            states.note_removal(connection, id, benign[id], now)
            event = {"removed": removed[id], **detail}
            events.add(connection, "removal", caller, now, event, **vars(name))
    return removed
