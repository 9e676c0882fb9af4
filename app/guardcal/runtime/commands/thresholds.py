"""Steering a stream's threshold by hand: pins, and accepting its traffic."""

from collections.abc import Collection

from guardcal.domain.access import Caller
from guardcal.domain.calibration.decisions import ACCEPTABLE
from guardcal.domain.calibration.record import Threshold
from guardcal.domain.errors import ConflictError
from guardcal.domain.names import StreamName
from guardcal.domain.policy import MAIN, Pin
from guardcal.runtime import clock
from guardcal.runtime.commands.recalibration import (
    recalibrated,
    recalibrated_or_pending,
    served_now,
)
from guardcal.runtime.queries.streams import calibrated_stream, id_of
from guardcal.runtime.service import Service
from guardcal.text.labels import label
from guardcal.workflows import pins
from guardcal.workflows.accept import accept


def set_pin(
    service: Service,
    name: StreamName,
    pin: Pin | None,
    caller: Caller,
    note: str | None = None,
    level: str = MAIN,
) -> Threshold:
    """None removes the pin, and `note` says why."""
    before = served_now(service, name)
    stream_id = pins.set_pin(service.database, name, pin, caller, clock.now(), note, level)
    return recalibrated_or_pending(service, stream_id, before)


def accept_traffic(
    service: Service,
    name: StreamName,
    caller: Caller,
    note: str | None = None,
    only: Collection[str] = ACCEPTABLE,
) -> Threshold:
    """Refused if it would resolve a kind of alarm that is not in `only`."""
    # First take in the scores already posted, since they are among those being accepted.
    before = recalibrated(service, id_of(service, name))
    conditions = calibrated_stream(service, name).state.conditions
    if others := [label(kind) for kind in ACCEPTABLE if kind in conditions and kind not in only]:
        raise ConflictError(f"Nothing was accepted, because of a new alarm: {', '.join(others)}.")
    stream_id = accept(service.database, name, caller, clock.now(), note)
    return recalibrated_or_pending(service, stream_id, before)
