"""Opening and resolving alerts, with their notifications, inside the caller's transaction."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime

from guardcal.domain.calibration.state import Finding
from guardcal.domain.names import StreamName
from guardcal.storage import alerts, outbox
from guardcal.storage.db.database import Connection


@dataclass(frozen=True)
class Audience:
    base_url: str
    has_webhook: bool


def announce(
    connection: Connection,
    audience: Audience,
    stream_id: int,
    name: StreamName,
    findings: Sequence[Finding],
    now: datetime,
) -> None:
    for alert in alerts.reconcile(connection, stream_id, name, findings, now, audience.base_url):
        if audience.has_webhook:
            outbox.enqueue(connection, alert, now)
