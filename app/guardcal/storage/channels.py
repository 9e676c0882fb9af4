"""What each channel has been told, and has yet to be. A channel is known here only by a digest."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from datetime import datetime

import sqlalchemy as sa
from pydantic import TypeAdapter

from guardcal.domain.alerts import Alert
from guardcal.domain.incidents import NOTICED, Agenda, Incident, Message, Notice
from guardcal.storage.db.database import Connection
from guardcal.storage.db.dialect import among, upsert
from guardcal.storage.db.tables import channel_states, notices

_c = channel_states.c
_ALERT, _MESSAGE = TypeAdapter(Alert), TypeAdapter(Message)
_INCIDENTS = TypeAdapter(tuple[Incident, ...])


@dataclass(frozen=True)
class Turn:
    """One replica's right to work on a channel."""

    channel: str
    until: datetime
    incidents: tuple[Incident, ...]
    message: Message | None
    """One that was not delivered, and must go before any other."""
    attempts: int


def enqueue(connection: Connection, channels: Iterable[str], alert: Alert, now: datetime) -> None:
    parts = {name: alert.facts[name] for name in NOTICED if name in alert.facts}
    text = _ALERT.dump_json(replace(alert, facts=parts, actions=())).decode()
    if rows := [{"channel": c, "alert": text, "created_at": now, "seen": False} for c in channels]:
        connection.execute(notices.insert(), rows)


def has_work(connection: Connection, channel: str, now: datetime) -> bool:
    own = _c.channel == channel
    unseen = sa.exists().where(notices.c.channel == channel, ~notices.c.seen)
    due, resting = (sa.exists().where(own, c) for c in (_c.due_at <= now, _c.rests_until > now))
    return bool(connection.scalar(sa.select((unseen | due) & ~resting)))


def claim(connection: Connection, channel: str, now: datetime, until: datetime) -> Turn | None:
    """None if the channel is resting, or another replica has it. A claim lapses by itself."""
    insert = upsert(connection, channel_states)
    claiming = insert.values(
        channel=channel, incidents="[]", attempts=0, rests_until=until
    ).on_conflict_do_update(
        index_elements=[_c.channel],
        set_={"rests_until": until},
        where=_c.rests_until.is_(None) | (_c.rests_until <= now),
    )
    row = connection.execute(claiming.returning(channel_states)).first()
    if row is None:
        return None
    message = _MESSAGE.validate_json(row.message) if row.message else None
    return Turn(channel, until, _INCIDENTS.validate_json(row.incidents), message, row.attempts)


def take_notices(connection: Connection, channel: str) -> list[Notice]:
    """Those waiting, oldest first. From now on they no longer count as work, until one is due."""
    own = notices.c.channel == channel
    connection.execute(notices.update().where(own, ~notices.c.seen).values(seen=True))
    rows = connection.execute(sa.select(notices).where(own, notices.c.seen).order_by(notices.c.id))
    return [Notice(row.id, row.created_at, _ALERT.validate_json(row.alert)) for row in rows]


def save(connection: Connection, turn: Turn, agenda: Agenda) -> None:
    """With no message to send, this also ends the turn."""
    connection.execute(notices.delete().where(among(connection, notices.c.id, agenda.done)))
    _update(
        connection,
        turn,
        incidents=_INCIDENTS.dump_json(agenda.incidents).decode(),
        message=_MESSAGE.dump_json(agenda.message).decode() if agenda.message else None,
        due_at=agenda.due_at,
        rests_until=turn.until if agenda.message else None,
    )


def finish(connection: Connection, turn: Turn, failure: str | None) -> None:
    """The message was delivered, or given up on for this reason."""
    _update(connection, turn, message=None, attempts=0, rests_until=None, failure=failure)


def postpone(connection: Connection, turn: Turn, failure: str, until: datetime) -> None:
    _update(connection, turn, attempts=turn.attempts + 1, rests_until=until, failure=failure)


def resume(connection: Connection, stopped_until: datetime) -> None:
    stopped = channel_states.update().where(_c.rests_until == stopped_until)
    connection.execute(stopped.values(rests_until=None))
    connection.execute(channel_states.update().where(_c.message.is_(None)).values(failure=None))


def failing(connection: Connection) -> Sequence[str]:
    """The channels whose last attempt failed."""
    return connection.scalars(sa.select(_c.channel).where(_c.failure.is_not(None))).all()


def _update(connection: Connection, turn: Turn, **values: object) -> None:
    """Does nothing if the turn has lapsed and gone to another replica."""
    ours = (_c.channel == turn.channel, _c.rests_until == turn.until)
    connection.execute(channel_states.update().where(*ours).values(values))
