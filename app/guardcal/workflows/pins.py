"""Pinning a stream's threshold by hand, and ending the pin."""

from datetime import datetime

from guardcal.domain.access import THE_SERVICE, Caller
from guardcal.domain.calibration.choosing.pinning import require_order, require_pinnable
from guardcal.domain.errors import ConflictError, NotFoundError
from guardcal.domain.names import StreamName
from guardcal.domain.policy import MAIN, Pin
from guardcal.storage import events, history, states, streams
from guardcal.storage.db.database import Connection, Database


def threshold_of_version(
    database: Database, name: StreamName, version: int, level: str = MAIN
) -> float:
    """The number to pin in order to roll back."""
    with database.read() as connection:
        stream_id = streams.require(connection, name)
        stream, _ = states.as_set(connection, stream_id)
        found = history.past(connection, stream_id, before_version=version + 1)
    require_pinnable(stream, level)
    if not found or (record := found[0]).version != version:
        raise NotFoundError(f"The history of {name} has no version {version}.")
    served = record if level == MAIN else record.levels.get(level)
    if served is None or served.threshold is None:
        which = "" if level == MAIN else f" for level {level}"
        raise ConflictError(
            f"Version {version} served no threshold{which}, so it cannot be pinned."
        )
    if record.flag != stream.policy.flag:
        raise ConflictError(
            f"Version {version} flagged scores {record.flag} its threshold, "
            f"and the policy now flags those {stream.policy.flag}."
        )
    return served.threshold


def set_pin(
    database: Database,
    name: StreamName,
    pin: Pin | None,
    caller: Caller,
    now: datetime,
    note: str | None = None,
    level: str = MAIN,
) -> int:
    """None clears the pin, and `note` says why. Asking for what is already so is not logged."""
    with database.write() as connection:
        stream_id = streams.require(connection, name)
        states.lock(connection, stream_id)
        pins = end_expired_pins(connection, stream_id, name, now)
        stream, served = states.as_set(connection, stream_id)
        require_pinnable(stream, level)
        if (old := pins.pop(level, None)) == pin:
            return stream_id
        if pin:
            require_order(stream, served, level, pin, now)
            pins[level] = pin
            events.add(connection, "pin", caller, now, vars(pin) | _of(level), **vars(name))
        elif old:
            detail = {"threshold": old.threshold, "note": note, **_of(level)}
            events.add(connection, "unpin", caller, now, detail, **vars(name))
        states.save_pins(connection, stream_id, pins)
        states.touch(connection, [stream_id], now)
    return stream_id


def end_expired_pins(
    connection: Connection, stream_id: int, name: StreamName, now: datetime
) -> dict[str, Pin]:
    """Log each expiry once, under its own time, and give the pins that are left.

    The transaction must hold the stream's state.
    """
    pins = states.pins_of(connection, stream_id)
    for level, pin in list(pins.items()):
        if pin.expires_at and not pin.holds_at(now):
            del pins[level]
            states.save_pins(connection, stream_id, pins)
            detail = {"threshold": pin.threshold, **_of(level)}
            events.add(connection, "pin_expired", THE_SERVICE, pin.expires_at, detail, **vars(name))
    return pins


def _of(level: str) -> dict[str, str]:
    return {} if level == MAIN else {"level": level}
