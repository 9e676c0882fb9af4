"""Thresholds from memory, and conditional replies."""

import asyncio
from contextlib import suppress

from fastapi import Response
from fastapi.concurrency import run_in_threadpool
from starlette.types import Scope

from guardcal.domain.access import Selection
from guardcal.domain.errors import UnavailableError
from guardcal.domain.names import StreamName
from guardcal.runtime.reading import stored_entry
from guardcal.runtime.service import Service
from guardcal.runtime.thresholds import Entry, etag_of
from guardcal.web.auth import header


def memory_suffices(service: Service) -> bool:
    """With several workers, a sibling may have promised a caller a newer threshold."""
    return service.thresholds.keeps_promises() or not service.database_up


async def entry_for(service: Service, name: StreamName) -> Entry:
    await _freshen(service)
    return service.thresholds.get(name) or await run_in_threadpool(stored_entry, service, name)


async def entries_for(service: Service, selection: Selection) -> list[tuple[StreamName, Entry]]:
    """In name order."""
    await _freshen(service)
    entries = service.thresholds.entries().items()
    covered = [(name, entry) for name, entry in entries if selection.covers(name)]
    return sorted(covered, key=lambda item: (item[0].source, item[0].detector))


async def _freshen(service: Service) -> None:
    if not memory_suffices(service):
        with suppress(UnavailableError):
            # Not on the requests' threads, which slow routes may all be holding.
            await asyncio.to_thread(service.thresholds.honour_promises)


def conditional(scope: Scope, body: bytes, etag: str | None = None) -> Response:
    etag = etag or etag_of(body)
    headers = {"ETag": etag, "Cache-Control": "no-cache"}
    known = header(scope, b"if-none-match")
    if known and (etag in known or known == "*"):
        return Response(status_code=304, headers=headers)
    return Response(body, headers=headers, media_type="application/json")
