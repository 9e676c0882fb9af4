"""Giving each request that needs a thread its turn in a lane."""

import asyncio
from collections.abc import AsyncIterator, Callable, Iterator
from contextlib import AsyncExitStack, asynccontextmanager, suppress
from inspect import iscoroutinefunction
from typing import Any, TypeVar

from anyio import CancelScope, to_thread
from fastapi import Request, Response
from starlette.types import Receive, Scope, Send

from guardcal.domain.errors import AbandonedError
from guardcal.runtime.lanes import Lanes, SlowLane, abandoned_when
from guardcal.web.auth import caller_or_stranger

_Route = TypeVar("_Route", bound=Callable[..., Any])

_SLOW_ROUTES: dict[Callable[..., Any], Callable[[Lanes], SlowLane]] = {}


def slow_read(route: _Route) -> _Route:
    """Marks a synchronous route that changes nothing, and whose work grows with what is stored."""
    _SLOW_ROUTES[route] = lambda lanes: lanes.slow_reads
    return route


def audit(route: _Route) -> _Route:
    """Marks a slow read that may also take much memory."""
    _SLOW_ROUTES[route] = lambda lanes: lanes.audits
    return route


async def take_turn(request: Request) -> AsyncIterator[None]:
    """Every route's dependency. An async route takes a turn itself, if it comes to need one."""
    route, lanes = request.scope["route"].endpoint, request.app.state.service.lanes
    if iscoroutinefunction(route):
        yield
    elif lane_of := _SLOW_ROUTES.get(route):
        async with slow_turn(request, lane_of(lanes)):
            yield
    else:
        async with lanes.quick.turn(caller_or_stranger(request.scope)):
            yield


@asynccontextmanager
async def slow_turn(request: Request, lane: SlowLane) -> AsyncIterator[None]:
    """If the caller hangs up, the request leaves the queue, or stops at its next query."""
    with lane.queue.claim(caller_or_stranger(request.scope), 1):
        async with _turn_unless_gone(request, lane):
            yield


class SlowStream(Response):
    """A reply whose parts each take a turn, so that a caller who stops reading holds no thread.

    An error in the first part is an ordinary refusal. A later one breaks off the reply.
    """

    def __init__(self, lane: SlowLane, parts: Iterator[bytes], media_type: str) -> None:
        super().__init__(media_type=media_type)
        del self.headers["content-length"]
        self._lane, self._parts = lane, parts

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        request = Request(scope, receive)
        with self._lane.queue.claim(caller_or_stranger(scope), 1):
            part = await self._next(request)
            await send({"type": "http.response.start", "status": 200, "headers": self.raw_headers})
            with suppress(AbandonedError):
                while part is not None:
                    await send({"type": "http.response.body", "body": part, "more_body": True})
                    part = await self._next(request)
                await send({"type": "http.response.body"})

    async def _next(self, request: Request) -> bytes | None:
        async with _turn_unless_gone(request, self._lane):
            return await to_thread.run_sync(next, self._parts, None)


@asynccontextmanager
async def _turn_unless_gone(request: Request, lane: SlowLane) -> AsyncIterator[None]:
    waiting = CancelScope()

    async def watch() -> None:
        while (await request.receive())["type"] != "http.disconnect":
            pass
        waiting.cancel()

    async with AsyncExitStack() as held:
        watcher = asyncio.create_task(watch())
        held.callback(watcher.cancel)
        with waiting:
            await held.enter_async_context(lane.turn(caller_or_stranger(request.scope)))
        if watcher.done():
            raise AbandonedError
        with abandoned_when(watcher.done):
            yield
