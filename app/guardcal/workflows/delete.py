"""Deleting a stream."""

from datetime import datetime

from guardcal.domain.access import Caller
from guardcal.domain.names import StreamName
from guardcal.storage import events, panels, states, streams
from guardcal.storage.db.database import Connection, Database
from guardcal.workflows.announce import Audience, announce


def delete_stream(
    database: Database, name: StreamName, audience: Audience, caller: Caller, now: datetime
) -> int:
    with database.write() as connection:
        stream_id = streams.require(connection, name)
        delete_within(connection, stream_id, name, audience, caller, now)
        # One of them may have taken a member's `flag` from this stream.
        states.touch(connection, panels.stream_ids(connection, name.source), now)
    return stream_id


def delete_within(
    connection: Connection,
    stream_id: int,
    name: StreamName,
    audience: Audience,
    caller: Caller,
    now: datetime,
) -> None:
    if streams.delete(connection, stream_id):
        announce(connection, audience, stream_id, name, (), now)
        events.add(connection, "deletion", caller, now, None, **vars(name))
