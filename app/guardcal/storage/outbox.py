"""Notifications waiting to be delivered. One is written with its alert, and deleted once sent."""

import uuid
from dataclasses import dataclass
from datetime import datetime, timedelta

import sqlalchemy as sa
from pydantic import TypeAdapter

from guardcal.domain.alerts import Alert, Notification, notification
from guardcal.storage.db.database import Connection
from guardcal.storage.db.tables import alerts, deliveries

_c = deliveries.c
_BODY = TypeAdapter(Notification)
_API_ONLY = {"data": {"facts", "actions"}}
_earlier = deliveries.alias("earlier")
_own, _previous = alerts.alias("own"), alerts.alias("previous")
# "Resolved" never overtakes its "firing".
_behind_own_alert = sa.exists().where(_earlier.c.alert_id == _c.alert_id, _earlier.c.id < _c.id)
# Nor does a new "firing" overtake the last "resolved", which would then seem to end it.
_behind_previous_alert = sa.exists().where(
    _own.c.id == _c.alert_id,
    *(_previous.c[name] == _own.c[name] for name in ("source", "detector", "kind")),
    _previous.c.id < _own.c.id,
    _earlier.c.alert_id == _previous.c.id,
)


@dataclass(frozen=True)
class Delivery:
    id: int
    message_id: str
    body: str
    attempts: int
    """This one included."""


def enqueue(connection: Connection, alert: Alert, now: datetime) -> None:
    connection.execute(
        deliveries.insert().values(
            alert_id=alert.id,
            message_id=f"msg_{uuid.uuid4().hex}",
            body=_BODY.dump_json(notification(alert), exclude=_API_ONLY).decode(),
            created_at=now,
            attempts=0,
            next_attempt_at=now,
        )
    )


def any_due(connection: Connection, now: datetime) -> bool:
    return connection.execute(_due(now).limit(1)).first() is not None


def claim(connection: Connection, most: int, now: datetime, *, lease: timedelta) -> list[Delivery]:
    """Reserve the oldest deliveries that are due. If this replica dies, the claim lapses."""
    free = _due(now).limit(most).with_for_update(skip_locked=True, of=deliveries)
    claimed = (
        deliveries.update()
        .where(_c.id.in_(connection.scalars(free).all()))
        .values(attempts=_c.attempts + 1, next_attempt_at=now + lease)
        .returning(_c.id, _c.message_id, _c.body, _c.attempts)
    )
    return [Delivery(*row) for row in sorted(connection.execute(claimed))]


def _due(now: datetime) -> sa.Select[int]:
    ready = (_c.next_attempt_at <= now, ~_behind_own_alert, ~_behind_previous_alert)
    return sa.select(_c.id).where(*ready).order_by(_c.id)


def postpone(connection: Connection, delivery: Delivery, until: datetime) -> None:
    """Schedule another attempt, unless the claim has lapsed and gone to another replica."""
    ours = deliveries.update().where(_c.id == delivery.id, _c.attempts == delivery.attempts)
    connection.execute(ours.values(next_attempt_at=until))


def postpone_all(connection: Connection, until: datetime) -> None:
    # Waiting for another replica's rows could deadlock.
    sooner = sa.select(_c.id).where(_c.next_attempt_at < until).with_for_update(skip_locked=True)
    connection.execute(deliveries.update().where(_c.id.in_(sooner)).values(next_attempt_at=until))


def finish(connection: Connection, delivery: Delivery) -> None:
    connection.execute(deliveries.delete().where(_c.id == delivery.id))


def backlog(connection: Connection) -> tuple[int, datetime | None]:
    """How many notifications are waiting, and when the oldest was made."""
    count, oldest = connection.execute(sa.select(sa.func.count(), sa.func.min(_c.created_at))).one()
    return count, oldest
