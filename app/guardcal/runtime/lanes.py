"""Threads for requests, in separate lanes, at which keys take turns."""

from asyncio import Semaphore
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager, nullcontext
from typing import TypeVar, TypeVarTuple
from weakref import WeakValueDictionary

from anyio import to_thread

from guardcal.domain.access import Caller
from guardcal.runtime.rooms import Room
from guardcal.runtime.settings import Settings
from guardcal.runtime.switching import switching_often
from guardcal.storage.db.abandoning import abandoned_when as abandoned_when

_T = TypeVar("_T")
_Arguments = TypeVarTuple("_Arguments")

SLOW_READ_THREADS = 3
"""For two keys and the operator. Each more would take the interpreter from quick requests."""
MAX_AUDITS = 16


class Lane:
    """Lets `threads` requests work at once: at most `each` of one key, and the last an operator's.

    A key's further requests wait behind its own, so they never queue ahead of another key's.
    """

    def __init__(self, threads: int, each: int) -> None:
        self.threads, self._each = threads, max(each, 1)
        self._all, self._tenants = Semaphore(threads), Semaphore(max(threads - 1, 1))
        self._keys = WeakValueDictionary[Caller, Semaphore]()

    @asynccontextmanager
    async def turn(self, caller: Caller) -> AsyncIterator[None]:
        own = self._keys.setdefault(caller, Semaphore(self._each))
        async with own, nullcontext() if caller.is_operator else self._tenants, self._all:
            with switching_often():
                yield

    async def run(
        self, caller: Caller, work: Callable[[*_Arguments], _T], *arguments: *_Arguments
    ) -> _T:
        async with self.turn(caller):
            return await to_thread.run_sync(work, *arguments)


class SlowLane(Lane):
    """For reads that may take seconds. Each claims a place in `queue` before it waits."""

    def __init__(self, threads: int, queue: Room) -> None:
        super().__init__(threads, each=1)
        self.queue = queue


class Lanes:
    def __init__(self, settings: Settings) -> None:
        threads = settings.database_connections
        self.quick = Lane(threads, each=threads // 2 if settings.admin_key else threads)
        self.slow_reads = SlowLane(
            SLOW_READ_THREADS, Room(settings.max_slow_reads, "Too many slow reads are waiting")
        )
        # One at a time bounds the memory that they take.
        self.audits = SlowLane(1, Room(MAX_AUDITS, "Too many audits are waiting"))
        self.scrapes = Lane(1, each=1)

    @property
    def threads(self) -> int:
        """Without the scrapes, which have threads of their own."""
        return self.quick.threads + self.slow_reads.threads + self.audits.threads
