"""Listing alerts and events, newest first."""

from dataclasses import replace

from guardcal.domain.access import HIDDEN, Caller, Selection
from guardcal.domain.alerts import Alert, AlertState
from guardcal.runtime.service import Service
from guardcal.storage import alerts, events
from guardcal.storage.events import Event


def list_alerts(
    service: Service, selection: Selection, state: AlertState | None, limit: int, before: int | None
) -> list[Alert]:
    base_url = service.settings.audience.base_url
    with service.database.read() as connection:
        return alerts.listing(
            connection, selection, base_url, limit=limit, state=state, before=before
        )


def list_events(
    service: Service, selection: Selection, caller: Caller, limit: int, before: int | None
) -> list[Event]:
    with service.database.read() as connection:
        found = events.listing(
            connection, selection, limit=limit, with_keys=caller.has("admin"), before=before
        )
    return [as_read_by(caller, event) for event in found]


def as_read_by(caller: Caller, event: Event) -> Event:
    """The event without the patterns that this caller could not read elsewhere."""
    if event.kind == "rules" and not caller.is_operator:
        return replace(
            event,
            detail=event.detail | dict.fromkeys(event.detail.keys() & {"rules", "panels"}, HIDDEN),
        )
    if event.kind == "policy":
        parts = {k: caller.view_of(v) for k, v in event.detail.items() if isinstance(v, dict)}
        return replace(event, detail=event.detail | parts)
    return event
