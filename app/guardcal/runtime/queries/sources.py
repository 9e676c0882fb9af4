"""Listing streams."""

from guardcal.domain.access import Selection
from guardcal.domain.names import StreamName
from guardcal.runtime.service import Service
from guardcal.storage import streams


def list_streams(
    service: Service, selection: Selection, limit: int, after: StreamName | None
) -> list[streams.Overview]:
    with service.database.read() as connection:
        return streams.overviews(connection, selection, limit=limit, after=after)
