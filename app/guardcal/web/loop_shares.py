"""Keeping one key's requests from taking all of the event loop, which reads and answers for all."""

import asyncio
import math
import time
import types
from collections import defaultdict
from collections.abc import Awaitable, Generator
from typing import Any

from starlette.types import ASGIApp, Receive, Scope, Send

from guardcal.domain.access import Caller
from guardcal.web.auth import PROBES, caller_or_stranger

LOOP_SHARE = 0.5
COMPANY_SECONDS = 5
"""How long after another key's request the loop counts as shared. Clients post more often."""
BURST_SECONDS = 0.004
"""Debt that holds nothing up: that of a few ordinary requests."""
_TURNS_TO_ARRIVE = 5
"""Turns of the loop in which a waiting connection is accepted, read and authenticated."""


class _Account:
    def __init__(self) -> None:
        self._clear_at = -math.inf
        self.queue = asyncio.Lock()

    @property
    def debt(self) -> float:
        """The seconds until its share has covered what it has used."""
        return self._clear_at - time.monotonic()

    def charge(self, seconds: float) -> None:
        self._clear_at = max(self._clear_at, time.monotonic() - seconds) + seconds / LOOP_SHARE

    def forgive(self) -> None:
        self._clear_at = -math.inf


class LoopShares:
    """While other keys are about, a key's next request waits until its share covers its last ones.

    It is charged for as long as they held the loop, which on a busy machine is far more than their
    CPU time. A key that is alone never waits.
    """

    def __init__(self, app: ASGIApp) -> None:
        self._app = app
        self._accounts = defaultdict[Caller, _Account](_Account)
        self._latest: Caller | None = None
        self._shared_until = -math.inf

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http" or scope["path"] in PROBES:
            return await self._app(scope, receive, send)
        caller = caller_or_stranger(scope)
        if self._latest not in (caller, None):
            self._shared_until = time.monotonic() + COMPANY_SECONDS
        self._latest = caller
        account = self._accounts[caller]
        async with account.queue:
            await self._settle(account)
        return await _charged_to(account, self._app(scope, receive, send))

    async def _settle(self, account: _Account) -> None:
        # Another key's request may have come while the loop was busy, and be still unread.
        for _ in range(_TURNS_TO_ARRIVE if account.debt > BURST_SECONDS else 0):
            await asyncio.sleep(0)
        if time.monotonic() >= self._shared_until:
            account.forgive()
        while (debt := account.debt) > BURST_SECONDS:
            await asyncio.sleep(debt - BURST_SECONDS / 2)


@types.coroutine
def _charged_to(account: _Account, work: Awaitable[None]) -> Generator[Any, None, None]:
    """Awaits `work`, timing each stretch between two of its own awaits."""
    steps = work.__await__()
    error: BaseException | None = None
    while True:
        began = time.monotonic()
        try:
            awaited = steps.throw(error) if error else next(steps)
        except StopIteration:
            return
        finally:
            account.charge(time.monotonic() - began)
        try:
            error = yield awaited
        except BaseException as thrown:  # Such as a cancellation, which is for `work` to handle.
            error = thrown
