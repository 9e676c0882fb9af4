"""Sending alerts to the operator's webhook, signed as Standard Webhooks describes."""

import asyncio
import base64
import hmac
import logging
import random
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from datetime import UTC, datetime, timedelta
from email.utils import parsedate_to_datetime
from functools import cache

import httpx

from guardcal.storage import outbox
from guardcal.storage.db.database import Connection, Database
from guardcal.storage.outbox import Delivery

log = logging.getLogger(__name__)

# Both would write the URL to any root handler that asks for INFO or DEBUG.
logging.getLogger("httpx").setLevel(logging.WARNING)
logging.getLogger("httpcore").setLevel(logging.WARNING)

AT_ONCE = 10
FIRST_RETRY_SECONDS = 2
LONGEST_RETRY_SECONDS = 300
LONGEST_RETRY_AFTER_SECONDS = 3_600

# Loading the trusted certificates costs far more than a delivery does.
_tls = cache(httpx.create_ssl_context)


@dataclass(frozen=True)
class Webhook:
    url: str = field(repr=False)
    """May itself be a credential, so it is never logged."""
    secret: bytes | None = field(repr=False)
    timeout: timedelta


@dataclass(frozen=True)
class _Failure:
    cause: str
    retry_after: str = ""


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
    outcomes: dict[Delivery, _Failure | None],
    now: datetime,
    rng: random.Random,
) -> None:
    asked = 0.0
    for delivery, failure in outcomes.items():
        if failure is None:
            outbox.finish(connection, delivery)
            continue
        attempt = (delivery.message_id, delivery.attempts, failure.cause)
        log.warning("Webhook %s failed on attempt %d: %s", *attempt)
        outbox.postpone(connection, delivery, now + _backoff(delivery.attempts, rng))
        asked = max(asked, _seconds_asked(failure.retry_after, now))
    if asked:
        # It is the receiver that needs the rest, so the whole queue waits.
        outbox.postpone_all(connection, now + timedelta(seconds=asked))


async def _post_all(
    webhook: Webhook, deliveries: Sequence[Delivery], now: datetime
) -> Sequence[_Failure | None]:
    return await asyncio.gather(*(_post(webhook, each, now) for each in deliveries))


async def _post(webhook: Webhook, delivery: Delivery, now: datetime) -> _Failure | None:
    """Under one deadline: httpx's own start again with every byte that trickles in."""
    headers = _headers(webhook.secret, delivery, now)
    try:
        async with (
            httpx.AsyncClient(timeout=None, verify=_tls()) as client,
            asyncio.timeout(webhook.timeout.total_seconds()),
            client.stream("POST", webhook.url, content=delivery.body, headers=headers) as reply,
        ):
            if reply.is_success:
                return None
            return _Failure(f"status {reply.status_code}", reply.headers.get("retry-after", ""))
    except Exception as error:
        # Of any kind, and by type alone: an error's text may quote the URL.
        return _Failure(_types(error))


def _headers(secret: bytes | None, delivery: Delivery, now: datetime) -> dict[str, str]:
    timestamp = str(int(now.timestamp()))
    headers = {
        "content-type": "application/json",
        "user-agent": "guardcal",
        "webhook-id": delivery.message_id,
        "webhook-timestamp": timestamp,
    }
    if secret:
        signed = f"{delivery.message_id}.{timestamp}.{delivery.body}".encode()
        signature = base64.b64encode(hmac.digest(secret, signed, "sha256")).decode()
        headers["webhook-signature"] = f"v1,{signature}"
    return headers


def _types(error: BaseException) -> str:
    """With the root cause, which tells a refused connection from a bad certificate or name."""
    root = error
    while isinstance(error, httpx.ConnectError) and (cause := root.__cause__ or root.__context__):
        root = cause
    return type(error).__name__ + ("" if root is error else f" ({type(root).__name__})")


def _backoff(attempts: int, rng: random.Random) -> timedelta:
    longest = min(FIRST_RETRY_SECONDS * 2 ** min(attempts - 1, 20), LONGEST_RETRY_SECONDS)
    return timedelta(seconds=longest * rng.uniform(0.5, 1))


def _seconds_asked(retry_after: str, now: datetime) -> float:
    try:
        if retry_after.isdecimal():
            seconds = float(retry_after)
        else:
            # HTTP dates are in UTC, even in the old form that does not say so.
            until = parsedate_to_datetime(retry_after)
            seconds = (until.replace(tzinfo=until.tzinfo or UTC) - now).total_seconds()
    except (ValueError, OverflowError):
        return 0
    return min(seconds, LONGEST_RETRY_AFTER_SECONDS)
