"""Thresholds from memory, and conditional replies."""

import asyncio
from contextlib import suppress

from fastapi import Response
from starlette.types import Scope

from guardcal.api.gate import header
from guardcal.domain.access import Selection
from guardcal.domain.errors import UnavailableError
from guardcal.domain.names import StreamName
from guardcal.runtime.reading import stored_entry
from guardcal.runtime.service import Service
from guardcal.runtime.thresholds import Entry, etag_of

CHECK_SECONDS = 1
"""How long a read waits for the database before it answers from memory."""


def memory_suffices(service: Service) -> bool:
    """With several workers, a sibling may have promised a caller a newer threshold."""
    return service.settings.workers == 1 or not service.database_up


async def entry_for(service: Service, name: StreamName) -> Entry:
    entry = service.thresholds.get(name)
    if entry is None:
        return await asyncio.to_thread(stored_entry, service, name)
    if not memory_suffices(service):
        with suppress(UnavailableError, TimeoutError):
            checked = asyncio.to_thread(stored_entry, service, name)
            return await asyncio.wait_for(checked, CHECK_SECONDS)
    return entry


async def entries_for(service: Service, selection: Selection) -> list[tuple[StreamName, Entry]]:
    """In name order."""
    if not memory_suffices(service):
        with suppress(UnavailableError, TimeoutError):
            await asyncio.wait_for(asyncio.to_thread(service.thresholds.refresh), CHECK_SECONDS)
    entries = service.thresholds.entries().items()
    covered = [(name, entry) for name, entry in entries if selection.covers(name)]
    return sorted(covered, key=lambda item: (item[0].source, item[0].detector))


def conditional(scope: Scope, body: bytes, etag: str | None = None) -> Response:
    etag = etag or etag_of(body)
    headers = {"ETag": etag, "Cache-Control": "no-cache"}
    known = header(scope, b"if-none-match")
    if known and (etag in known or known == "*"):
        return Response(status_code=304, headers=headers)
    return Response(body, headers=headers, media_type="application/json")
