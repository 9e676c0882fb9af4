"""How a stream's traffic compares with its baseline."""

from dataclasses import dataclass
from datetime import datetime

from guardcal.domain.calibration.certification import carried_over
from guardcal.domain.calibration.summary import DriftStatus, Movement
from guardcal.domain.names import StreamName
from guardcal.runtime.queries.streams import serving
from guardcal.runtime.service import Service
from guardcal.stats.rates import Rate


@dataclass(frozen=True)
class DriftReport:
    """`baseline_threshold_fpr` is what a threshold certified on the baseline flags now."""

    status: DriftStatus
    median: Movement
    p99: Movement
    changed_at: datetime | None
    baseline_threshold_fpr: Rate


def drift_report(service: Service, stream: StreamName) -> DriftReport:
    found = serving(service, stream)
    with service.database.read() as connection:
        baseline, current = found.baseline(connection), found.current(connection)
    summary, fpr = found.published.summary, carried_over(baseline, current, found.state.policy)
    return DriftReport(summary.status, summary.median, summary.p99, summary.changed_at, fpr)
