"""One attempt to post a message, and how long to wait before the next. No URL is ever logged."""

import asyncio
import logging
import random
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from email.utils import parsedate_to_datetime
from functools import cache

import httpx

# Both would write the URL to any root handler that asks for INFO or DEBUG.
logging.getLogger("httpx").setLevel(logging.WARNING)
logging.getLogger("httpcore").setLevel(logging.WARNING)

FIRST_RETRY_SECONDS = 2
LONGEST_RETRY_SECONDS = 300
LONGEST_RETRY_AFTER_SECONDS = 3_600

# Loading the trusted certificates costs far more than a delivery does.
_tls = cache(httpx.create_ssl_context)


@dataclass(frozen=True)
class FailedPost:
    cause: str
    status: int | None = None
    retry_after: str = ""

    def rest_asked(self, now: datetime) -> timedelta:
        """What the receiver's Retry-After asks for, which may be nothing."""
        try:
            if self.retry_after.isdecimal():
                seconds = float(self.retry_after)
            else:
                # HTTP dates are in UTC, even in the old form that does not say so.
                until = parsedate_to_datetime(self.retry_after)
                seconds = (until.replace(tzinfo=until.tzinfo or UTC) - now).total_seconds()
        except (ValueError, OverflowError):
            seconds = 0
        return timedelta(seconds=min(max(seconds, 0), LONGEST_RETRY_AFTER_SECONDS))


async def post(
    url: str, body: str, headers: dict[str, str], timeout: timedelta
) -> FailedPost | None:
    """Under one deadline: httpx's own start again with every byte that trickles in."""
    headers = {"content-type": "application/json", "user-agent": "guardcal", **headers}
    try:
        async with (
            httpx.AsyncClient(timeout=None, verify=_tls()) as client,
            asyncio.timeout(timeout.total_seconds()),
            client.stream("POST", url, content=body, headers=headers) as reply,
        ):
            if reply.is_success:
                return None
            status = reply.status_code
            return FailedPost(f"status {status}", status, reply.headers.get("retry-after", ""))
    except Exception as error:
        # Of any kind, and by type alone: an error's text may quote the URL.
        return FailedPost(_types(error))


def backoff(attempts: int, rng: random.Random) -> timedelta:
    longest = min(FIRST_RETRY_SECONDS * 2 ** min(attempts - 1, 20), LONGEST_RETRY_SECONDS)
    return timedelta(seconds=longest * rng.uniform(0.5, 1))


def _types(error: BaseException) -> str:
    """With the root cause, which tells a refused connection from a bad certificate or name."""
    root = error
    while isinstance(error, httpx.ConnectError) and (cause := root.__cause__ or root.__context__):
        root = cause
    return type(error).__name__ + ("" if root is error else f" ({type(root).__name__})")
