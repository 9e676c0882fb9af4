"""Sending every alert, one message each, to GUARDCAL_WEBHOOK_URL."""

import asyncio
import logging
import random
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from datetime import datetime, timedelta

from guardcal.storage import outbox
from guardcal.storage.db.database import Connection, Database
from guardcal.storage.outbox import Delivery
from guardcal.workflows.channels.posting import FailedPost, backoff, post
from guardcal.workflows.channels.signing import signed_headers

log = logging.getLogger(__name__)

AT_ONCE = 10


@dataclass(frozen=True)
class Webhook:
    url: str = field(repr=False)
    """May itself be a credential, so it is never logged."""
    secret: bytes | None = field(repr=False)
    timeout: timedelta


def deliver_next(
    database: Database, webhook: Webhook, clock: Callable[[], datetime], rng: random.Random
) -> bool:
    """Try the oldest notifications that are due, a few at once.

    False if none was accepted. The caller then pauses, so that a long queue for a receiver
    that is down floods neither it nor the log.
    """
    with database.read() as connection:
        if not outbox.any_due(connection, clock()):
            return False
    generation = database.generation
    with database.write(generation) as connection:
        claimed = outbox.claim(connection, AT_ONCE, clock(), lease=1.5 * webhook.timeout)
    outcomes = asyncio.run(_post_all(webhook, claimed, clock()))
    with database.write(generation) as connection:
        _settle(connection, dict(zip(claimed, outcomes, strict=True)), clock(), rng)
    return None in outcomes


def _settle(
    connection: Connection,
    outcomes: dict[Delivery, FailedPost | None],
    now: datetime,
    rng: random.Random,
) -> None:
    asked = timedelta()
    for delivery, failure in outcomes.items():
        if failure is None:
            outbox.finish(connection, delivery)
            continue
        attempt = (delivery.message_id, delivery.attempts, failure.cause)
        log.warning("Webhook %s failed on attempt %d: %s", *attempt)
        outbox.postpone(connection, delivery, now + backoff(delivery.attempts, rng))
        asked = max(asked, failure.rest_asked(now))
    if asked:
        # It is the receiver that needs the rest, so the whole queue waits.
        outbox.postpone_all(connection, now + asked)


async def _post_all(
    webhook: Webhook, deliveries: Sequence[Delivery], now: datetime
) -> Sequence[FailedPost | None]:
    return await asyncio.gather(*(_post(webhook, each, now) for each in deliveries))


async def _post(webhook: Webhook, delivery: Delivery, now: datetime) -> FailedPost | None:
    headers = signed_headers(webhook.secret, delivery.message_id, delivery.body, now)
    return await post(webhook.url, delivery.body, headers, webhook.timeout)
