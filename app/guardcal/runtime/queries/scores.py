"""Reading a stream's scores, to export or to review."""

import random
from collections.abc import Iterator
from contextlib import closing
from typing import NamedTuple

import numpy as np

from guardcal.domain.analysis.review import Reviewable, draw
from guardcal.domain.names import StreamName
from guardcal.runtime.queries.streams import calibrated_stream
from guardcal.runtime.service import Service
from guardcal.storage import streams
from guardcal.storage.scores import reviews, rows
from guardcal.storage.scores.rows import StoredScore

PART = 500
"""Scores that an export holds at once: a few megabytes if they have every tag at full length."""


class Export(NamedTuple):
    parts: Iterator[list[StoredScore]]
    """Each is read when it is asked for, and may be empty. No connection is held between them."""
    members: list[str]
    window: int | None = None
    """For a window, a checksum that changes when it moves."""


def scores_to_export(
    service: Service, stream: StreamName, after: int, window_of: str | None, flagged: bool | None
) -> Export:
    """The scores after a seq. `window_of` keeps to the window of this level, or of MAIN."""
    with service.database.read() as connection:
        stream_id = streams.require(connection, stream)
        members = streams.members_of(connection, stream_id)

    def read(after: int, seqs: list[int] | None = None) -> list[StoredScore]:
        with service.database.read() as connection:
            return rows.page(
                connection,
                stream_id,
                after=after,
                limit=PART,
                flagged=flagged,
                seqs=seqs,
                members=members,
            )

    def all_parts(after: int) -> Iterator[list[StoredScore]]:
        while part := read(after):
            yield part
            after = part[-1].seq

    if window_of is None:
        return Export(all_parts(after), members)
    found = calibrated_stream(service, stream)
    with service.database.read() as connection:
        seqs = np.sort(found.sample(connection, window_of).window.seq)
    starts = range(np.searchsorted(seqs, after, side="right"), len(seqs), PART)
    parts = (read(after, seqs[start : start + PART].tolist()) for start in starts)
    return Export(parts, members, int(seqs.sum()) % 2**62)


def review_sample(service: Service, stream: StreamName, n: int, by: str | None) -> list[Reviewable]:
    """Up to `n` unreviewed scores at random; with `by`, that many for each value of the tag."""
    found = calibrated_stream(service, stream)
    recent = found.state.policy.window_size
    with (
        service.database.read() as connection,
        closing(reviews.candidates(connection, found.snapshot.id, recent)) as candidates,
    ):
        return draw(candidates, n, by, random.Random())
