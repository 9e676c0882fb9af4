"""How every stream stands, for the list that a person on call starts from."""

import sys
from dataclasses import dataclass
from datetime import datetime, timedelta

from guardcal.domain.access import Selection
from guardcal.domain.alerts import AlertKind, Severity
from guardcal.domain.names import StreamName
from guardcal.runtime import clock
from guardcal.runtime.service import Service
from guardcal.storage import alerts, events, streams
from guardcal.storage.db.database import Connection
from guardcal.storage.events import Event
from guardcal.storage.streams import Overview

ACCEPTANCE_SHOWN = timedelta(days=3)
"""Long enough for whoever comes back from a weekend."""


@dataclass(frozen=True)
class Standing:
    stream: Overview
    severities: dict[AlertKind, Severity]
    """The severity of each of its open alerts."""
    accepted: Event | None


def standings(service: Service, selection: Selection) -> list[Standing]:
    """In name order."""
    with service.database.read() as connection:
        found = streams.overviews(connection, selection, limit=sys.maxsize)
        firing = alerts.firing(connection, selection)
        accepted = acceptances(connection, selection, clock.now())
    severities = {stream.name: dict[AlertKind, Severity]() for stream in found}
    for alert in firing:
        severities.get(StreamName(alert.source, alert.detector), {})[alert.kind] = alert.severity
    return [Standing(each, severities[each.name], accepted.get(each.name)) for each in found]


def acceptances(
    connection: Connection, selection: Selection, now: datetime
) -> dict[StreamName, Event]:
    """Each stream's latest acceptance, if it is recent."""
    since = now - ACCEPTANCE_SHOWN
    found = events.latest(connection, selection, limit=sys.maxsize, kind="accept", since=since)
    return {StreamName(event.source or "", event.detector or ""): event for event in found[::-1]}
