"""What a pin, an acceptance or a removal would do, before anyone commits to it."""

from dataclasses import dataclass, replace

from guardcal.domain.calibration.acceptance_record import Accepted, acceptable
from guardcal.domain.calibration.choosing.pinning import require_order, require_pinnable
from guardcal.domain.calibration.intake.rewinding import FURTHEST_BACK
from guardcal.domain.calibration.record_views import as_level
from guardcal.domain.calibration.state import Requests
from guardcal.domain.names import StreamName
from guardcal.domain.policy import MAIN, Pin
from guardcal.runtime import clock
from guardcal.runtime.queries.streams import calibrated_stream
from guardcal.runtime.service import Service
from guardcal.storage.scores import rows
from guardcal.storage.scores.rows import Criteria
from guardcal.workflows.foresee import Forecast, foresee


@dataclass(frozen=True)
class Preview:
    """`forecast` is None if nothing would change, or if a removal is too large to try out."""

    changes: bool
    forecast: Forecast | None = None
    accepted: Accepted | None = None
    removed: int = 0
    removed_attacks: int = 0


def of_pin(service: Service, name: StreamName, pin: Pin | None, level: str) -> Preview:
    """None clears the pin."""
    found = calibrated_stream(service, name)
    stream, record = found.snapshot.stream, found.published.record
    require_pinnable(stream, level)
    pins = {other: each for other, each in stream.pins.items() if other != level}
    if pin:
        require_order(stream, record, level, pin, clock.now())
        pins[level] = pin
    elif as_level(record, level).pin is None:
        return Preview(changes=False)
    main = pins.pop(MAIN, None)
    changed = replace(found.snapshot, stream=replace(stream, pin=main, level_pins=pins))
    with service.database.read() as connection:
        return Preview(True, foresee(connection, found, changed, (), clock.now()))


def of_acceptance(service: Service, name: StreamName) -> Preview:
    found = calibrated_stream(service, name)
    if (accepted := acceptable(found.state)) is None:
        return Preview(changes=False)
    changed = replace(found.snapshot, requests=Requests(accept=True))
    with service.database.read() as connection:
        return Preview(True, foresee(connection, found, changed, (), clock.now()), accepted)


def of_removal(service: Service, name: StreamName, criteria: Criteria) -> Preview:
    found = calibrated_stream(service, name)
    stream_id = found.snapshot.id
    with service.database.read() as connection:
        count, first, last = rows.matching(connection, stream_id, criteria)
        attacks = rows.matching_attacks(connection, stream_id, criteria)
        counted = Preview(changes=count > 0, removed=count, removed_attacks=attacks)
        if not 0 < count <= FURTHEST_BACK:
            return counted
        benign = rows.first_benign(connection, stream_id, criteria, first, last)
        changed = replace(found.snapshot, requests=Requests(removed_from=benign))
        gone = rows.matching_seqs(connection, stream_id, criteria, FURTHEST_BACK)
        return replace(counted, forecast=foresee(connection, found, changed, gone, clock.now()))
