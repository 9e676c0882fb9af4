"""What each stream last published, for the metrics."""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from datetime import datetime

import sqlalchemy as sa
from pydantic import ValidationError

from guardcal.domain.access import Selection
from guardcal.domain.calibration.record import Threshold
from guardcal.domain.calibration.traffic.summary import Summary
from guardcal.storage.codecs import RECORD, SUMMARY
from guardcal.storage.db.database import Connection
from guardcal.storage.db.dialect import selected
from guardcal.storage.db.tables import stream_state, streams


@dataclass(frozen=True)
class StreamMetrics:
    record: Threshold
    summary: Summary
    last_score_at: datetime | None


def of_oldest(connection: Connection, selection: Selection, most: int) -> Iterator[StreamMetrics]:
    """The `most` oldest streams, so that new sources cannot displace those that people watch."""
    query = (
        sa.select(stream_state.c.record, stream_state.c.summary, streams.c.last_score_at)
        .join_from(streams, stream_state)
        .where(selected(connection, streams, selection), stream_state.c.record.is_not(None))
        .order_by(streams.c.id)
        .limit(most)
    )
    for record, summary, last_score_at in connection.execute(query).all():
        # One that a later release wrote must not fail the scrape, and hide every alert with it.
        with suppress(ValidationError):
            yield StreamMetrics(
                RECORD.validate_json(record), SUMMARY.validate_json(summary), last_score_at
            )
