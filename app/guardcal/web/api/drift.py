"""Whether a stream's traffic has moved, and accepting that it has."""

from fastapi import APIRouter, Response

from guardcal.domain.calibration.record import Threshold
from guardcal.runtime.commands import thresholds
from guardcal.runtime.queries.drift import DriftReport, drift_report
from guardcal.web.api.common.pending_changes import MAY_BE_PENDING, changed
from guardcal.web.dependencies import STREAM, AdminStream, AnyCaller, ReadStream, TheService
from guardcal.web.fields import NoteQuery
from guardcal.web.turns import slow_read

router = APIRouter(tags=["Drift"])


@router.get(f"{STREAM}/drift")
@slow_read
def get_drift(stream: ReadStream, service: TheService) -> DriftReport:
    """`current` is up to the last 2,000 scores since the latest change began."""
    return drift_report(service, stream)


@router.post(f"{STREAM}/baseline", responses=MAY_BE_PENDING)
def accept_traffic(
    stream: AdminStream,
    caller: AnyCaller,
    service: TheService,
    reply: Response,
    note: NoteQuery = None,
) -> Threshold:
    """Make what followed the latest alarm the new baseline. With none open, nothing changes."""
    return changed(thresholds.accept_traffic(service, stream, caller, note), reply)
