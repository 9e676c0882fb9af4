"""Accepting a stream's changed traffic as normal."""

from datetime import datetime

from guardcal.domain.access import Caller
from guardcal.domain.calibration.acceptance_record import acceptable
from guardcal.domain.calibration.state import Tuning
from guardcal.domain.names import StreamName
from guardcal.storage import events, states, streams
from guardcal.storage.db.database import Database


def accept(
    database: Database, name: StreamName, caller: Caller, now: datetime, note: str | None = None
) -> int:
    """With no alarm to accept, nothing changes and nothing is logged."""
    with database.write() as connection:
        stream_id = streams.require(connection, name)
        states.lock(connection, stream_id)
        seen = states.load(connection, stream_id, Tuning())
        if seen.state and not seen.requests.accept and (accepted := acceptable(seen.state)):
            states.request_accept(connection, stream_id, now)
            detail = {**vars(accepted), "note": note}
            events.add(connection, "accept", caller, now, detail, **vars(name))
    return stream_id
