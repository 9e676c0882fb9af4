"""The overrides of the service, of each detector and of each stream, and what they add up to."""

import json
from collections.abc import Collection
from dataclasses import dataclass
from typing import Any

import sqlalchemy as sa

from guardcal.domain.errors import stream_deleted
from guardcal.domain.names import StreamName
from guardcal.domain.panels import Member
from guardcal.domain.policy import Flag, Layers, Overrides, Pin, Policy, inherit
from guardcal.domain.rules import Inheritance
from guardcal.storage import panels, rules
from guardcal.storage.codecs import decode_pins
from guardcal.storage.db.database import Connection
from guardcal.storage.db.dialect import Condition, among, matching
from guardcal.storage.db.tables import SERVICE_WIDE, policies, stream_state, streams

# SQLite refuses a condition 1,000 deep, and well before that a plain scan is as quick.
_MOST_PATTERNS_IN_SQL = 100


@dataclass(frozen=True)
class Heir:
    """A stream that inherits a policy, with the overrides and pins that it sets for itself."""

    id: int
    name: StreamName
    own: Overrides
    pins: dict[str, Pin]
    """Its pins, by level."""


def lock(connection: Connection) -> None:
    """Changes take turns, since two that are each valid may not be together."""
    row = sa.select(policies.c.detector).where(policies.c.detector == SERVICE_WIDE)
    connection.execute(row.with_for_update())


def _overrides_of(detector: sa.ColumnElement[str] | str) -> sa.ScalarSelect[str]:
    query = sa.select(policies.c.overrides).where(policies.c.detector == detector)
    return query.scalar_subquery()


INHERITED = (
    _overrides_of(SERVICE_WIDE).label("service_overrides"),
    _overrides_of(streams.c.detector).label("detector_overrides"),
    rules.DIGEST.label("rules_digest"),
)
"""Columns for a query on `streams` and `stream_state`, so that its policy costs no second one."""

_LAYERS = (
    sa.select(streams.c.source, streams.c.detector, stream_state.c.overrides, *INHERITED)
    .join_from(streams, stream_state)
    .where(streams.c.id == sa.bindparam("id"))
)


def in_force(connection: Connection, row: sa.Row[Any]) -> Policy:
    """A stream's policy, from a row with its name, its overrides and the INHERITED columns."""
    return inherit(*_layers_in(connection, row).values())


def members_of(connection: Connection, row: sa.Row[Any], flag: Flag) -> tuple[Member, ...]:
    """For a row as above, of a panel whose policy has this `flag`.

    A member's own `flag` comes first, be it its detector's, a rule's or its own stream's.
    """
    weights = panels.weights_of(connection, row.detector) or {}
    names = list(weights)
    shared = sa.select(policies).where(among(connection, policies.c.detector, names))
    detectors = {detector: json.loads(text) for detector, text in connection.execute(shared)}
    inherited = Inheritance({"flag": flag}, detectors, rules.load(connection, row.rules_digest))
    alone = (streams.c.source == row.source) & among(connection, streams.c.detector, names)
    own = {heir.name.detector: heir.own for heir in _heirs(connection, alone)}
    return tuple(
        Member(name, weight, inherited.policy(StreamName(row.source, name), own.get(name, {})).flag)
        for name, weight in weights.items()
    )


def of_stream(connection: Connection, stream_id: int) -> Layers:
    row: Any = connection.execute(_LAYERS, {"id": stream_id}).first()
    if row is None:
        raise stream_deleted()
    return _layers_in(connection, row)


def _layers_in(connection: Connection, row: sa.Row[Any]) -> Layers:
    texts = (row.service_overrides, row.detector_overrides, row.overrides)
    service, detector, own = (json.loads(text or "{}") for text in texts)
    index = rules.load(connection, row.rules_digest)
    name = StreamName(row.source, row.detector)
    return Inheritance(service, {name.detector: detector}, index).layers(name, own)


def shared(connection: Connection, detector: str | None) -> Layers:
    """The service's overrides and then, if one is named, the detector's."""
    levels = {"service": SERVICE_WIDE} | ({} if detector is None else {"detector": detector})
    row = connection.execute(sa.select(*map(_overrides_of, levels.values()))).one()
    return {origin: json.loads(text or "{}") for origin, text in zip(levels, row, strict=True)}


def save(connection: Connection, detector: str | None, overrides: Overrides) -> None:
    text, level = json.dumps(overrides), detector or SERVICE_WIDE
    update = policies.update().where(policies.c.detector == level).values(overrides=text)
    if not connection.execute(update).rowcount:
        connection.execute(policies.insert().values(detector=level, overrides=text))


def inheritance(connection: Connection) -> Inheritance:
    detectors = {d: json.loads(text) for d, text in connection.execute(sa.select(policies))}
    service, index = detectors.pop(SERVICE_WIDE), rules.current(connection)
    return Inheritance(service, detectors, index, panels.all_weights(connection))


def heir(connection: Connection, stream_id: int) -> Heir:
    if not (found := _heirs(connection, streams.c.id == stream_id)):
        raise stream_deleted()
    return found[0]


def heirs_of(connection: Connection, detector: str | None) -> list[Heir]:
    """The streams of a detector, or all of them."""
    return _heirs(connection, sa.true() if detector is None else streams.c.detector == detector)


def heirs_with_overrides(connection: Connection) -> list[Heir]:
    return _heirs(connection, stream_state.c.overrides != "{}")


def heirs_matching(connection: Connection, patterns: Collection[tuple[str, str]]) -> list[Heir]:
    """At least the streams that match one of these source and detector patterns."""
    if len(patterns) > _MOST_PATTERNS_IN_SQL:
        return heirs_of(connection, None)
    conditions = (
        matching(connection, streams.c.source, source)
        & matching(connection, streams.c.detector, detector)
        for source, detector in patterns
    )
    return _heirs(connection, sa.or_(sa.false(), *conditions))


def _heirs(connection: Connection, which: Condition) -> list[Heir]:
    name, state = (streams.c.source, streams.c.detector), stream_state.c
    query = sa.select(streams.c.id, *name, state.overrides, state.pin, state.level_pins)
    rows = connection.execute(query.join(stream_state).where(which).order_by(*name))
    return [
        Heir(id, StreamName(source, detector), json.loads(own), decode_pins(*pins))
        for id, source, detector, own, *pins in rows
    ]
