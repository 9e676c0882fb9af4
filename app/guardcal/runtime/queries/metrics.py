"""What a metrics scrape reads from the database."""

from dataclasses import dataclass
from datetime import datetime

from guardcal.domain.access import Caller, Selection
from guardcal.domain.alerts import Alert
from guardcal.runtime import clock
from guardcal.runtime.service import Service
from guardcal.storage import alerts, backlog, channels, metrics, outbox
from guardcal.storage.backlog import Backlog
from guardcal.storage.metrics import StreamMetrics


@dataclass(frozen=True)
class PendingWork:
    recalibration: Backlog
    webhooks: int
    oldest_webhook_at: datetime | None
    channels_failing: dict[str, bool]


@dataclass(frozen=True)
class StoredMetrics:
    streams: list[StreamMetrics]
    firing: list[Alert]
    work: PendingWork | None
    """None for a caller who is limited to some sources."""


def stored_metrics(service: Service, caller: Caller) -> StoredMetrics:
    selection, work = Selection(caller.sources), None
    with service.database.read() as connection:
        found = list(metrics.of_oldest(connection, selection, service.settings.max_metric_streams))
        # Only the number of streams bounds these: one past the limit above must still page someone.
        firing = alerts.firing(connection, selection)
        if caller.sees_everything:
            behind = backlog.measure(connection, clock.now())
            failing = channels.failing(connection)
            by_name = {
                destination.name: destination.channel.id in failing
                for destination in service.settings.destinations
            }
            work = PendingWork(behind, *outbox.backlog(connection), by_name)
    return StoredMetrics(found, firing, work)
