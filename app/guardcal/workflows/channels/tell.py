"""Telling one channel its news: one message at a time and in order, whichever replica sends it."""

import asyncio
import logging
import random
import uuid
from collections.abc import Callable
from dataclasses import dataclass, replace
from datetime import UTC, datetime, timedelta
from http import HTTPStatus

from pydantic_core import to_json

from guardcal.domain.alerts import Alert
from guardcal.domain.incidents import Cause, Incident, Message, agenda
from guardcal.domain.names import StreamName
from guardcal.storage import channels
from guardcal.storage.channels import Turn
from guardcal.storage.db.database import Connection, Database
from guardcal.workflows.channels.bodies import bodies
from guardcal.workflows.channels.channel import Channel
from guardcal.workflows.channels.posting import FailedPost, backoff, post
from guardcal.workflows.channels.signing import signed_headers, signing_key

log = logging.getLogger(__name__)

_STOPPED = datetime(9000, 1, 1, tzinfo=UTC)
"""How long a channel rests after a 410, unless `resume` ends it."""


@dataclass(frozen=True)
class Destination:
    """A channel, and the settings that sending to it takes."""

    name: str
    channel: Channel
    base_url: str
    timeout: timedelta
    lull: timedelta
    patience: timedelta
    """How long a message is retried for."""


def tell_next(
    database: Database, destination: Destination, clock: Callable[[], datetime], rng: random.Random
) -> bool:
    """Try the channel's next message. False if none was due, or it was not accepted."""
    channel, now = destination.channel.id, clock()
    with database.read() as connection:
        if not channels.has_work(connection, channel, now):
            return False
    with database.write() as connection:
        # Time for PagerDuty's two posts, and to spare.
        turn = channels.claim(connection, channel, now, until=now + 2.5 * destination.timeout)
        message = turn and (turn.message or _compose(connection, destination, turn, now))
    if not (turn and message):
        return False
    failure = _send(destination, message, now)
    with database.write() as connection:
        if failure:
            _after_failure(connection, destination, turn, message, failure, clock(), rng)
        else:
            channels.finish(connection, turn, None)
    return failure is None


def resume(database: Database) -> None:
    """Give every channel that answered 410 another try, and forget messages that were given up."""
    with database.write() as connection:
        channels.resume(connection, _STOPPED)


def send_trial(destination: Destination, now: datetime) -> FailedPost | None:
    """A made-up alert that takes a real one's form. PagerDuty's is resolved straight away."""
    name, severity, key = (
        StreamName("guardcal-test"),
        destination.channel.severity,
        uuid.uuid4().hex,
    )
    words = "This is a test from `guardcal channels test`. Nothing is wrong."
    url = f"{destination.base_url}/"
    alert = Alert(
        0, name.source, name.detector, "test", "firing", severity, None, words, url, now, None
    )
    incident = Incident(key, Cause("test", None), now, now, severity, {0: name}, (name,))
    message = Message(f"msg_{key}", now, incident, None, (alert,))
    failure = _send(destination, message, now)
    if failure or destination.channel.kind != "pagerduty":
        return failure
    return _send(destination, replace(message, incident=replace(incident, firing={})), now)


def _compose(
    connection: Connection, destination: Destination, turn: Turn, now: datetime
) -> Message | None:
    found = agenda(
        turn.incidents, channels.take_notices(connection, turn.channel), now, destination.lull
    )
    channels.save(connection, turn, found)
    return found.message


def _send(destination: Destination, message: Message, now: datetime) -> FailedPost | None:
    channel = destination.channel
    for body in bodies(channel, message, destination.base_url):
        text, headers = to_json(body).decode(), {}
        if channel.kind == "webhook":
            headers = signed_headers(signing_key(channel.secret), message.id, text, now)
        if failure := asyncio.run(post(str(channel.url), text, headers, destination.timeout)):
            return failure
    return None


def _after_failure(
    connection: Connection,
    destination: Destination,
    turn: Turn,
    message: Message,
    failure: FailedPost,
    now: datetime,
    rng: random.Random,
) -> None:
    name, attempt = destination.name, turn.attempts + 1
    # Slack and PagerDuty answer 400 to a message that they will never take.
    hopeless = failure.status == HTTPStatus.BAD_REQUEST and destination.channel.kind != "webhook"
    if failure.status == HTTPStatus.GONE:
        log.error("Channel %s answered 410, and is stopped until guardcal is restarted", name)
        channels.postpone(connection, turn, failure.cause, _STOPPED)
    elif hopeless or now - message.at > destination.patience:
        log.error(
            "Channel %s: gave up on a message at attempt %d: %s", name, attempt, failure.cause
        )
        channels.finish(connection, turn, failure.cause)
    else:
        log.warning("Channel %s failed on attempt %d: %s", name, attempt, failure.cause)
        rest = max(backoff(attempt, rng), failure.rest_asked(now))
        channels.postpone(connection, turn, failure.cause, now + rest)
