"""Opening and resolving alerts, with their notifications, inside the caller's transaction."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime

from guardcal.domain.alerts import Finding
from guardcal.domain.names import StreamName
from guardcal.storage import alerts, channels, outbox
from guardcal.storage.db.database import Connection
from guardcal.text.advice import summary
from guardcal.workflows.channels.channel import Channel


@dataclass(frozen=True)
class Audience:
    base_url: str
    has_webhook: bool
    channels: Sequence[Channel] = ()


def announce(
    connection: Connection,
    audience: Audience,
    stream_id: int,
    name: StreamName,
    findings: Sequence[Finding],
    now: datetime,
) -> None:
    worded = [(finding, summary(name, finding)) for finding in findings]
    changed, risen = alerts.reconcile(connection, stream_id, name, worded, now, audience.base_url)
    for alert in changed if audience.has_webhook else ():
        outbox.enqueue(connection, alert, now)
    for alert in (*changed, *risen):
        # Any channel may have heard of one that resolves: its severity or the routing can change.
        told = {c.id for c in audience.channels if alert.state == "resolved" or c.covers(alert)}
        channels.enqueue(connection, told, alert, now)
