"""Notifications waiting to be delivered. One is written with its alert, and deleted once sent."""

import uuid
from dataclasses import dataclass
from datetime import datetime

import sqlalchemy as sa
from pydantic import TypeAdapter

from guardcal.domain.alerts import Alert, Notification, notification
from guardcal.storage.database import Connection
from guardcal.storage.tables import deliveries

_c = deliveries.c
_BODY = TypeAdapter(Notification)
_earlier = deliveries.alias("earlier")
_NEXT = (
    sa.select(_c.id, _c.message_id, _c.body, _c.attempts)
    .where(
        _c.next_attempt_at <= sa.bindparam("now"),
        # "Resolved" never overtakes "firing".
        ~sa.exists().where(_earlier.c.alert_id == _c.alert_id, _earlier.c.id < _c.id),
    )
    .order_by(_c.next_attempt_at, _c.id)
    .limit(1)
)


@dataclass(frozen=True)
class Delivery:
    id: int
    message_id: str
    body: str
    attempts: int


def enqueue(connection: Connection, alert: Alert, now: datetime) -> None:
    connection.execute(
        deliveries.insert().values(
            alert_id=alert.id,
            message_id=f"msg_{uuid.uuid4().hex}",
            body=_BODY.dump_json(notification(alert)).decode(),
            created_at=now,
            attempts=0,
            next_attempt_at=now,
        )
    )


def next_due(connection: Connection, now: datetime) -> Delivery | None:
    row = connection.execute(_NEXT, {"now": now}).first()
    return Delivery(*row) if row else None


def claim(connection: Connection, delivery: Delivery, until: datetime) -> bool:
    """False if another replica was first. If this one dies, the claim lapses."""
    unclaimed = deliveries.update().where(_c.id == delivery.id, _c.attempts == delivery.attempts)
    update = unclaimed.values(attempts=delivery.attempts + 1, next_attempt_at=until)
    return bool(connection.execute(update).rowcount)


def postpone(connection: Connection, delivery: Delivery, until: datetime) -> None:
    connection.execute(
        deliveries.update().where(_c.id == delivery.id).values(next_attempt_at=until)
    )


def finish(connection: Connection, delivery: Delivery) -> None:
    connection.execute(deliveries.delete().where(_c.id == delivery.id))


def backlog(connection: Connection) -> tuple[int, datetime | None]:
    """How many are waiting, and since when."""
    count, oldest = connection.execute(sa.select(sa.func.count(), sa.func.min(_c.created_at))).one()
    return count, oldest
