"""Finding a stream for a read, calibrating it first if it is too new or has just been changed."""

from guardcal.domain.errors import NotFoundError, UnavailableError
from guardcal.domain.names import StreamName
from guardcal.runtime.service import Service
from guardcal.runtime.thresholds import Entry
from guardcal.storage import records, states, streams
from guardcal.storage.published import Serving


def serving(service: Service, name: StreamName) -> Serving:
    for _ in range(3):
        with service.database.read() as connection:
            stream_id = streams.require(connection, name)
            seen = states.load(connection, stream_id, service.settings.tuning)
        if seen.state and seen.state.published and not seen.amendment_pending:
            return Serving(seen, seen.state, seen.state.published)
        service.calibrator.catch_up(stream_id)
    raise UnavailableError("The stream is changing too quickly. Try again shortly.")


def stored_entry(service: Service, name: StreamName) -> Entry:
    """The threshold as the database has it now."""
    with service.database.read() as connection:
        found = records.current(connection, name)
        stream_id = found[0].stream_id if found else streams.require(connection, name)
    if found and found[0].record:
        service.thresholds.put(found[0])
    else:
        service.calibrator.catch_up(stream_id)
    if (entry := service.thresholds.get(name)) is None:
        raise NotFoundError("The stream has been deleted.")
    return entry
