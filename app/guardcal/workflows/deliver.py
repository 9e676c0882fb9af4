"""Sending alerts to the operator's webhook, signed as Standard Webhooks describes."""

import asyncio
import base64
import hmac
import logging
import random
from collections.abc import Callable
from dataclasses import dataclass, field
from datetime import UTC, datetime, timedelta
from email.utils import parsedate_to_datetime

import httpx

from guardcal.storage import outbox
from guardcal.storage.database import Database
from guardcal.storage.outbox import Delivery

log = logging.getLogger(__name__)

FIRST_RETRY_SECONDS = 2
LONGEST_RETRY_SECONDS = 600
LONGEST_RETRY_AFTER_SECONDS = 86_400


@dataclass(frozen=True)
class Webhook:
    url: str = field(repr=False)
    """May itself be a credential, so it is never logged."""
    secret: bytes | None = field(repr=False)
    timeout: timedelta


def deliver_next(
    database: Database, webhook: Webhook, clock: Callable[[], datetime], rng: random.Random
) -> bool:
    """Try the notification that has been due longest. False if none is."""
    with database.read() as connection:
        delivery = outbox.next_due(connection, clock())
    if delivery is None:
        return False
    with database.write() as connection:
        if not outbox.claim(connection, delivery, clock() + 1.5 * webhook.timeout):
            return True
    wait = _attempt(webhook, delivery, clock(), rng)
    with database.write() as connection:
        if wait is None:
            outbox.finish(connection, delivery)
        else:
            outbox.postpone(connection, delivery, clock() + timedelta(seconds=wait))
    return True


def _attempt(
    webhook: Webhook, delivery: Delivery, now: datetime, rng: random.Random
) -> float | None:
    """None once it is delivered; otherwise the seconds to wait."""
    backoff = min(FIRST_RETRY_SECONDS * 2.0 ** min(delivery.attempts, 20), LONGEST_RETRY_SECONDS)
    backoff *= rng.uniform(0.5, 1)
    try:
        reply = asyncio.run(_post(webhook, delivery, now))
    except (httpx.HTTPError, TimeoutError) as error:
        log.warning("Webhook %s failed: %s", delivery.message_id, type(error).__name__)
        return backoff
    if reply.is_success:
        return None
    log.warning("Webhook %s was answered with %d", delivery.message_id, reply.status_code)
    asked = _retry_after(reply.headers.get("retry-after", ""), now)
    return max(backoff, min(asked, LONGEST_RETRY_AFTER_SECONDS))


async def _post(webhook: Webhook, delivery: Delivery, now: datetime) -> httpx.Response:
    """Async for the one deadline: httpx's own start again with every byte that trickles in."""
    timestamp = str(int(now.timestamp()))
    headers = {
        "content-type": "application/json",
        "webhook-id": delivery.message_id,
        "webhook-timestamp": timestamp,
    }
    if webhook.secret:
        signed = f"{delivery.message_id}.{timestamp}.{delivery.body}".encode()
        signature = base64.b64encode(hmac.digest(webhook.secret, signed, "sha256")).decode()
        headers["webhook-signature"] = f"v1,{signature}"
    async with (
        httpx.AsyncClient(timeout=None) as client,
        asyncio.timeout(webhook.timeout.total_seconds()),
        client.stream("POST", webhook.url, content=delivery.body, headers=headers) as reply,
    ):
        return reply


def _retry_after(header: str, now: datetime) -> float:
    if header.isdecimal():
        return float(header)
    try:
        return (parsedate_to_datetime(header).astimezone(UTC) - now).total_seconds()
    except (ValueError, OverflowError):
        return 0
