"""Deleting a stream."""

from contextlib import suppress

from guardcal.domain.access import Caller
from guardcal.domain.errors import UnavailableError
from guardcal.domain.names import StreamName
from guardcal.runtime import clock
from guardcal.runtime.service import Service
from guardcal.workflows import intervene


def delete_stream(service: Service, name: StreamName, caller: Caller) -> None:
    audience = service.settings.audience
    stream_id = intervene.delete_stream(service.database, name, audience, caller, clock.now())
    service.calibrator.windows.put(stream_id, None)
    with suppress(UnavailableError):  # The stream is deleted all the same.
        service.thresholds.refresh()
