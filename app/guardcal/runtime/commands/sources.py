"""Deleting a stream."""

from collections.abc import Sequence
from contextlib import suppress

from guardcal.domain.access import Caller
from guardcal.domain.errors import UnavailableError
from guardcal.domain.names import StreamName
from guardcal.runtime import clock
from guardcal.runtime.service import Service
from guardcal.workflows import delete


def delete_stream(service: Service, name: StreamName, caller: Caller) -> None:
    audience = service.settings.audience
    stream_id = delete.delete_stream(service.database, name, audience, caller, clock.now())
    forget_streams(service, [stream_id])


def forget_streams(service: Service, deleted: Sequence[int]) -> None:
    for stream_id in deleted:
        service.calibrator.windows.put(stream_id, None)
    with suppress(UnavailableError):  # The stream is deleted all the same.
        service.thresholds.refresh()
