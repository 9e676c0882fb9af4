"""Reading a stream's scores, to export or to review."""

import random
from collections.abc import Iterator
from contextlib import closing

import numpy as np

from guardcal.domain.analysis.review import Reviewable, draw
from guardcal.domain.names import StreamName
from guardcal.runtime.queries.streams import id_of, serving
from guardcal.runtime.service import Service
from guardcal.storage.scores import reviews, rows
from guardcal.storage.scores.rows import StoredScore

PART = 500
"""Scores that an export holds at once: a few megabytes if they have every tag at full length."""


def scores_to_export(
    service: Service, stream: StreamName, after: int, window: bool, flagged: bool | None
) -> tuple[Iterator[list[StoredScore]], int | None]:
    """The scores after a seq and, for a window, a checksum that changes when it moves.

    Each part is read when it is asked for, and may be empty. No connection is held between parts.
    """

    def read(stream_id: int, after: int, seqs: list[int] | None = None) -> list[StoredScore]:
        with service.database.read() as connection:
            return rows.page(
                connection, stream_id, after=after, limit=PART, flagged=flagged, seqs=seqs
            )

    def all_parts(stream_id: int, after: int) -> Iterator[list[StoredScore]]:
        while part := read(stream_id, after):
            yield part
            after = part[-1].seq

    if not window:
        return all_parts(id_of(service, stream), after), None
    found = serving(service, stream)
    with service.database.read() as connection:
        stream_id, seqs = found.snapshot.id, np.sort(found.sample(connection).window.seq)
    starts = range(np.searchsorted(seqs, after, side="right"), len(seqs), PART)
    parts = (read(stream_id, after, seqs[start : start + PART].tolist()) for start in starts)
    return parts, int(seqs.sum()) % 2**62


def review_sample(service: Service, stream: StreamName, n: int, by: str | None) -> list[Reviewable]:
    """Up to `n` unreviewed scores at random; with `by`, that many for each value of the tag."""
    found = serving(service, stream)
    recent = found.state.policy.window_size
    with (
        service.database.read() as connection,
        closing(reviews.candidates(connection, found.snapshot.id, recent)) as candidates,
    ):
        return draw(candidates, n, by, random.Random())
