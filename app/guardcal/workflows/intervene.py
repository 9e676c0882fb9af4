"""What a person can do to one stream: pin its threshold, accept its traffic, or delete it."""

from datetime import datetime

from guardcal.domain.access import THE_SERVICE, Caller
from guardcal.domain.calibration.accepting import acceptable
from guardcal.domain.calibration.state import Tuning
from guardcal.domain.errors import ConflictError, NotFoundError
from guardcal.domain.names import StreamName
from guardcal.domain.policy import Pin, inherit
from guardcal.storage import events, history, policies, states, streams
from guardcal.storage.db.database import Connection, Database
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
    database: Database,
    name: StreamName,
    pin: Pin | None,
    caller: Caller,
    now: datetime,
    note: str | None = None,
) -> int:
    """None clears the pin, and `note` says why. Asking for what is already so is not logged."""
    with database.write() as connection:
        stream_id = streams.require(connection, name)
        states.lock(connection, stream_id)
        end_expired_pin(connection, stream_id, name, now)
        if (old := states.pin_of(connection, stream_id)) == pin:
            return stream_id
        states.set_pin(connection, stream_id, pin, now)
        if pin:
            events.add(connection, "pin", caller, now, vars(pin), **vars(name))
        elif old:
            detail = {"threshold": old.threshold, "note": note}
            events.add(connection, "unpin", caller, now, detail, **vars(name))
    return stream_id


def end_expired_pin(
    connection: Connection, stream_id: int, name: StreamName, now: datetime
) -> None:
    """Log the expiry once, under its own time. The transaction must hold the stream's state."""
    pin = states.pin_of(connection, stream_id)
    if pin and pin.expires_at and not pin.holds_at(now):
        states.forget_pin(connection, stream_id)
        detail = {"threshold": pin.threshold}
        events.add(connection, "pin_expired", THE_SERVICE, pin.expires_at, detail, **vars(name))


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


def delete_stream(
    database: Database, name: StreamName, audience: Audience, caller: Caller, now: datetime
) -> int:
    with database.write() as connection:
        stream_id = streams.require(connection, name)
        if streams.delete(connection, stream_id):
            announce(connection, audience, stream_id, name, (), now)
            events.add(connection, "deletion", caller, now, None, **vars(name))
    return stream_id
