"""Steering a stream's threshold by hand: pins, and accepting its traffic."""

from guardcal.domain.access import Caller
from guardcal.domain.calibration.record import Threshold
from guardcal.domain.names import StreamName
from guardcal.domain.policy import MAIN, Pin
from guardcal.runtime import clock
from guardcal.runtime.commands.recalibration import (
    recalibrated,
    recalibrated_or_pending,
    served_now,
)
from guardcal.runtime.queries.streams import id_of
from guardcal.runtime.service import Service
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
    service: Service, name: StreamName, caller: Caller, note: str | None = None
) -> Threshold:
    # First take in the scores already posted, since they are among those being accepted.
    before = recalibrated(service, id_of(service, name))
    stream_id = accept(service.database, name, caller, clock.now(), note)
    return recalibrated_or_pending(service, stream_id, before)
