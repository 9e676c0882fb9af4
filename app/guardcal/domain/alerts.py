"""Alerts as data. The sentences, commands and buttons are made from it where they are shown."""

from dataclasses import dataclass, field
from datetime import datetime
from typing import Any, Literal
from urllib.parse import urlencode

from guardcal.domain.names import DEFAULT_DETECTOR, StreamName
from guardcal.stats.drift.evidence import Direction

AlertKind = str
AlertState = Literal["firing", "resolved"]
Severity = Literal["warning", "critical"]
Facts = dict[str, Any]
"""Values that JSON can hold, with times in ISO 8601."""


@dataclass(frozen=True)
class Action:
    """Something that a person can do about an alert. `kind` may gain values in later releases."""

    kind: Literal["accept", "remove", "pin", "unpin", "set_policy", "show_policy", "show_drift"]
    arguments: Facts = field(default_factory=dict)


@dataclass(frozen=True)
class Finding:
    """An alert that should be open. Scores among its facts are in the detector's own scale."""

    kind: AlertKind
    severity: Severity
    direction: Direction | None
    facts: Facts
    actions: tuple[Action, ...]


@dataclass(frozen=True)
class Alert:
    """`summary` puts `facts` and `actions` into words; both are empty for an alert from 0.1.0.

    `kind` and `severity` may gain values in later releases.
    """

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
    facts: Facts = field(default_factory=dict)
    actions: tuple[Action, ...] = ()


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


def page_path(name: StreamName, below: str = "", /, **query: object) -> str:
    """The stream's page on the dashboard, or one below it."""
    detector = None if name.detector == DEFAULT_DETECTOR else name.detector
    given = {k: v for k, v in {"detector": detector, **query}.items() if v is not None}
    path = f"/streams/{name.source}/{below}".removesuffix("/")
    return f"{path}?{urlencode(given)}" if given else path
