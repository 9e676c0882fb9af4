"""Opening and resolving alerts, with their notifications, inside the caller's transaction."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime

from guardcal.domain.alerts import Finding
from guardcal.domain.names import StreamName
from guardcal.storage import alerts, outbox
from guardcal.storage.db.database import Connection
from guardcal.text.advice import summary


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
    worded = [(finding, summary(name, finding)) for finding in findings]
    for alert in alerts.reconcile(connection, stream_id, name, worded, now, audience.base_url):
        if audience.has_webhook:
            outbox.enqueue(connection, alert, now)
