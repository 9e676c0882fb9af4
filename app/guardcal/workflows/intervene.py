"""What a person can do to one stream: pin its threshold, accept its traffic, or delete it."""

from datetime import datetime

from guardcal.domain.access import Caller
from guardcal.domain.errors import ConflictError, NotFoundError
from guardcal.domain.names import StreamName
from guardcal.domain.policy import Pin, inherit
from guardcal.storage import events, history, policies, states, streams
from guardcal.storage.db.database import Database
from guardcal.workflows.announce import Audience, announce


def threshold_of_version(database: Database, name: StreamName, version: int) -> float:
    """The number to pin in order to roll back."""
    with database.read() as connection:
        stream_id = streams.require(connection, name)
        found = history.past(connection, stream_id, before_version=version + 1)
        flag = inherit(*policies.of_stream(connection, stream_id).values()).flag
    if not found or found[0].version != version:
        raise NotFoundError(f"The history of {name} has no version {version}.")
    if found[0].threshold is None:
        raise ConflictError(f"Version {version} served no threshold, so it cannot be pinned.")
    if found[0].flag != flag:
        raise ConflictError(
            f"Version {version} flagged scores {found[0].flag} its threshold, "
            f"and the policy now flags those {flag}."
        )
    return found[0].threshold


def set_pin(
    database: Database, name: StreamName, pin: Pin | None, caller: Caller, now: datetime
) -> int:
    with database.write() as connection:
        stream_id = streams.require(connection, name)
        states.set_pin(connection, stream_id, pin, now)
        detail = vars(pin) if pin else None
        events.add(connection, "pin" if pin else "unpin", caller, now, detail, **vars(name))
    return stream_id


def accept(database: Database, name: StreamName, caller: Caller, now: datetime) -> int:
    with database.write() as connection:
        stream_id = streams.require(connection, name)
        states.request_accept(connection, stream_id, now)
        events.add(connection, "accept", caller, now, None, **vars(name))
    return stream_id


def delete_stream(
    database: Database, name: StreamName, audience: Audience, caller: Caller, now: datetime
) -> int:
    with database.write() as connection:
        stream_id = streams.require(connection, name)
        if streams.delete(connection, stream_id):
            announce(connection, audience, stream_id, name, (), now)
            events.add(connection, "deletion", caller, now, None, **vars(name))
    return stream_id
