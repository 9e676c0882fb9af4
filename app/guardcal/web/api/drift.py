"""Whether a stream's traffic has moved, and accepting that it has."""

from dataclasses import dataclass
from datetime import datetime

from fastapi import APIRouter

from guardcal.domain.calibration.certification import carried_over
from guardcal.domain.calibration.record import Threshold
from guardcal.domain.calibration.summary import DriftStatus, Movement
from guardcal.runtime import clock
from guardcal.runtime.reading import serving
from guardcal.stats.rates import Rate
from guardcal.storage import streams
from guardcal.storage.codecs import RECORD
from guardcal.web.dependencies import STREAM, AdminStream, AnyCaller, ReadStream, TheService
from guardcal.workflows import intervene

router = APIRouter(tags=["Drift"])


@dataclass(frozen=True)
class DriftReport:
    """`baseline_threshold_fpr` is what a threshold certified on the baseline flags now."""

    status: DriftStatus
    median: Movement
    p99: Movement
    changed_at: datetime | None
    baseline_threshold_fpr: Rate


@router.get(f"{STREAM}/drift")
def get_drift(stream: ReadStream, service: TheService) -> DriftReport:
    """`current` is up to the last 2,000 scores since the latest change began."""
    found = serving(service, stream)
    with service.database.read() as connection:
        baseline, current = found.baseline(connection), found.current(connection)
    summary, fpr = found.published.summary, carried_over(baseline, current, found.state.policy)
    return DriftReport(summary.status, summary.median, summary.p99, summary.changed_at, fpr)


@router.post(f"{STREAM}/baseline")
def accept_traffic(stream: AdminStream, caller: AnyCaller, service: TheService) -> Threshold:
    """Make what followed the latest alarm the new baseline. With none open, nothing changes."""
    with service.database.read() as connection:
        stream_id = streams.require(connection, stream)
    service.calibrator.catch_up(stream_id)
    stream_id = intervene.accept(service.database, stream, caller, clock.now())
    return RECORD.validate_json(service.calibrator.catch_up(stream_id))
