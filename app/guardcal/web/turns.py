"""Giving each request that needs a thread its turn in a lane."""

import asyncio
from collections.abc import AsyncIterator, Callable
from contextlib import AsyncExitStack, asynccontextmanager
from inspect import iscoroutinefunction
from typing import Any, TypeVar

from anyio import CancelScope
from fastapi import Request

from guardcal.domain.errors import AbandonedError
from guardcal.runtime.lanes import Lanes, SlowLane, abandoned_when
from guardcal.web.auth import holder_of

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
        async with lanes.quick.turn(holder_of(request.scope)):
            yield


@asynccontextmanager
async def slow_turn(request: Request, lane: SlowLane) -> AsyncIterator[None]:
    """If the caller hangs up, the request leaves the queue, or stops at its next query."""
    caller, waiting = holder_of(request.scope), CancelScope()

    async def watch() -> None:
        while (await request.receive())["type"] != "http.disconnect":
            pass
        waiting.cancel()

    async with AsyncExitStack() as held:
        held.enter_context(lane.queue.claim(caller, 1))
        watcher = asyncio.create_task(watch())
        held.callback(watcher.cancel)
        with waiting:
            await held.enter_async_context(lane.turn(caller))
        if watcher.done():
            raise AbandonedError
        with abandoned_when(watcher.done):
            yield
