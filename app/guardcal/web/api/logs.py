"""What has happened: alerts, and the changes that people made."""

from dataclasses import dataclass

from fastapi import APIRouter

from guardcal.domain.alerts import Alert, AlertState
from guardcal.runtime.queries import logs
from guardcal.storage.events import Event
from guardcal.web import paging
from guardcal.web.dependencies import Reader, Selected, TheService

router = APIRouter(tags=["Alerts and events"])


@dataclass(frozen=True)
class AlertPage:
    alerts: list[Alert]
    next_cursor: str | None


@dataclass(frozen=True)
class EventPage:
    events: list[Event]
    next_cursor: str | None


@router.get("/v1/alerts")
def list_alerts(
    selection: Selected,
    service: TheService,
    state: AlertState | None = None,
    limit: paging.Limit = paging.DEFAULT_LIMIT,
    cursor: paging.Cursor = None,
) -> AlertPage:
    """Newest first. Resolved ones stay listed, so none is lost between two polls."""
    found = logs.list_alerts(service, selection, state, limit + 1, paging.position(cursor))
    return AlertPage(*paging.page(found, limit, lambda alert: alert.id))


@router.get("/v1/events")
def list_events(
    selection: Selected,
    caller: Reader,
    service: TheService,
    limit: paging.Limit = paging.DEFAULT_LIMIT,
    cursor: paging.Cursor = None,
) -> EventPage:
    """Who changed what, and when. Newest first."""
    found = logs.list_events(service, selection, caller, limit + 1, paging.position(cursor))
    return EventPage(*paging.page(found, limit, lambda event: event.id))
