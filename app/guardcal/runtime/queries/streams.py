"""Finding a stream for a read, calibrating it first if it is too new or has just been changed."""

from guardcal.domain.errors import changing_too_quickly
from guardcal.domain.names import StreamName
from guardcal.runtime.service import Service
from guardcal.storage import states, streams
from guardcal.storage.published import CalibratedStream


def id_of(service: Service, name: StreamName) -> int:
    with service.database.read() as connection:
        return streams.require(connection, name)


def calibrated_stream(service: Service, name: StreamName) -> CalibratedStream:
    """The stream's stored state, with no change by a person still waiting to be applied."""
    for _ in range(3):
        with service.database.read() as connection:
            stream_id = streams.require(connection, name)
            seen = states.load(connection, stream_id, service.settings.tuning)
        if seen.state and seen.state.published and not seen.amendment_pending:
            return CalibratedStream(seen, seen.state, seen.state.published)
        service.calibrator.catch_up(stream_id)
    raise changing_too_quickly()
