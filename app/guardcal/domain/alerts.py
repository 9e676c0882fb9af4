"""Alerts as people and receivers see them."""

from dataclasses import dataclass
from datetime import datetime
from typing import Literal
from urllib.parse import urlencode

from guardcal.domain.calibration.record import AlertKind
from guardcal.domain.calibration.state import Severity
from guardcal.domain.names import DEFAULT_DETECTOR, StreamName
from guardcal.stats.drift.evidence import Direction

AlertState = Literal["firing", "resolved"]


@dataclass(frozen=True)
class Alert:
    """`kind` and `severity` may gain values in later releases."""

    id: int
    source: str
    detector: str
    kind: AlertKind
    state: AlertState
    severity: Severity
    direction: Direction | None
    summary: str
    url: str
    started_at: datetime
    resolved_at: datetime | None


@dataclass(frozen=True)
class Notification:
    """A webhook's body."""

    type: Literal["alert.firing", "alert.resolved"]
    timestamp: datetime
    data: Alert


def notification(alert: Alert) -> Notification:
    if alert.resolved_at:
        return Notification("alert.resolved", alert.resolved_at, alert)
    return Notification("alert.firing", alert.started_at, alert)


def page_path(name: StreamName) -> str:
    """The stream's page on the dashboard."""
    query = (
        "" if name.detector == DEFAULT_DETECTOR else f"?{urlencode({'detector': name.detector})}"
    )
    return f"/streams/{name.source}{query}"
