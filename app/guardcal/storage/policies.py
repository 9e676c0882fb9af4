"""The overrides of the service, of each detector and of each stream."""

import json
from collections.abc import Iterator
from datetime import datetime
from typing import Any

import sqlalchemy as sa

from guardcal.domain.names import StreamName
from guardcal.domain.policy import Flag, Overrides, Policy, inherit
from guardcal.storage.codecs import PIN
from guardcal.storage.db.database import Connection
from guardcal.storage.db.tables import SERVICE_WIDE, policies, stream_state, streams


def lock(connection: Connection) -> None:
    """Changes take turns, since two that are each valid may not be together."""
    row = sa.select(policies.c.detector).where(policies.c.detector == SERVICE_WIDE)
    connection.execute(row.with_for_update())


def inherited(detector: sa.ColumnElement[str] | str) -> sa.ScalarSelect[str]:
    query = sa.select(policies.c.overrides).where(policies.c.detector == detector)
    return query.scalar_subquery()


INHERITED = (
    inherited(SERVICE_WIDE).label("service_overrides"),
    inherited(streams.c.detector).label("detector_overrides"),
)
"""Columns for a query on `streams` and `stream_state`, so that its policy costs no second one."""


def in_force(connection: Connection, row: sa.Row[Any]) -> Policy:
    """A stream's policy, from its row with the INHERITED columns."""
    texts = (row.service_overrides, row.detector_overrides, row.overrides)
    return inherit(*(json.loads(text) for text in texts if text))


def layers(connection: Connection, detector: str | None) -> list[Overrides]:
    """The service's overrides and then, if one is named, the detector's."""
    levels = [SERVICE_WIDE] if detector is None else [SERVICE_WIDE, detector]
    row = connection.execute(sa.select(*map(inherited, levels))).one()
    return [json.loads(text or "{}") for text in row]


def stream_layers(connection: Connection, stream_id: int, detector: str) -> list[Overrides]:
    own = sa.select(stream_state.c.overrides).where(stream_state.c.stream_id == stream_id)
    return [*layers(connection, detector), json.loads(connection.scalar(own) or "{}")]


def save(connection: Connection, detector: str | None, overrides: Overrides) -> None:
    text, level = json.dumps(overrides), detector or SERVICE_WIDE
    update = policies.update().where(policies.c.detector == level).values(overrides=text)
    if not connection.execute(update).rowcount:
        connection.execute(policies.insert().values(detector=level, overrides=text))


def pinned_flags(connection: Connection, now: datetime) -> dict[StreamName, Flag]:
    """The side that each pinned stream flags."""
    levels = (inherited(SERVICE_WIDE), inherited(streams.c.detector), stream_state.c.overrides)
    query = sa.select(streams.c.source, streams.c.detector, stream_state.c.pin, *levels)
    query = query.join_from(streams, stream_state).where(stream_state.c.pin.is_not(None))
    return {
        StreamName(source, detector): inherit(*(json.loads(text or "{}") for text in texts)).flag
        for source, detector, pin, *texts in connection.execute(query)
        if PIN.validate_json(pin).holds_at(now)
    }


def every_combination(connection: Connection) -> Iterator[tuple[str, list[Overrides]]]:
    """Each policy in force anywhere, as its layers, with words for whose it is."""
    by_detector = {d: json.loads(text) for d, text in connection.execute(sa.select(policies))}
    service = by_detector.pop(SERVICE_WIDE)
    yield "the service", [service]
    for detector, overrides in by_detector.items():
        yield f"detector {detector!r}", [service, overrides]
    own = sa.select(streams.c.source, streams.c.detector, stream_state.c.overrides)
    own = own.join(stream_state).where(stream_state.c.overrides != "{}")
    for source, detector, text in connection.execute(own).all():
        whose = f"stream {StreamName(source, detector)}"
        yield whose, [service, by_detector.get(detector, {}), json.loads(text)]
