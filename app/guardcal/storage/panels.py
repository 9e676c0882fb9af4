"""The `panels` table: each panel's members and weights. Its budget is in `policies`."""

import json
from collections.abc import Iterable, Mapping

import sqlalchemy as sa

from guardcal.storage.db.database import Connection
from guardcal.storage.db.tables import panels, streams

_c = panels.c

Weights = dict[str, float]
"""By member, in name order."""


def weights_of(connection: Connection, detector: str) -> Weights | None:
    text = connection.scalar(sa.select(_c.weights).where(_c.detector == detector))
    return None if text is None else dict(json.loads(text))


def all_weights(connection: Connection) -> dict[str, Weights]:
    """By the panel's detector, in name order."""
    rows = connection.execute(sa.select(panels).order_by(_c.detector))
    return {detector: json.loads(text) for detector, text in rows}


def save(connection: Connection, detector: str, weights: Mapping[str, float]) -> None:
    delete(connection, detector)
    text = json.dumps(weights, sort_keys=True)
    connection.execute(panels.insert().values(detector=detector, weights=text))


def delete(connection: Connection, detector: str) -> None:
    connection.execute(panels.delete().where(_c.detector == detector))


def stream_ids(connection: Connection, source: str | None = None) -> list[int]:
    """The ids of every panel's streams, or only of one source's."""
    query = sa.select(streams.c.id).where(streams.c.members.is_not(None))
    return list(connection.scalars(query.where(streams.c.source == source) if source else query))


def sources_using(connection: Connection, detector: str, *, posted: bool = False) -> list[str]:
    """Those that have a stream with this detector, panel or not; or that have `posted` to one."""
    query = sa.select(streams.c.source).where(streams.c.detector == detector)
    query = query.where(streams.c.last_seq > 0) if posted else query
    return list(connection.scalars(query.order_by(streams.c.source)))


def set_members(connection: Connection, detector: str, names: Iterable[str]) -> bool:
    """On each of the panel's streams that has others. False if one of those has requests."""
    listed = json.dumps(sorted(names))
    others = (streams.c.detector == detector) & (streams.c.members != listed)
    changed = streams.update().where(others).values(members=listed).returning(streams.c.last_seq)
    return not any(connection.scalars(changed).all())
