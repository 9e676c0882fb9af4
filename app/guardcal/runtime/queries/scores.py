"""Reading a stream's scores, to export or to review."""

import random
from collections.abc import Callable
from contextlib import closing

import numpy as np

from guardcal.domain.analysis.review import Reviewable, draw
from guardcal.domain.names import StreamName
from guardcal.runtime.queries.streams import id_of, serving
from guardcal.runtime.service import Service
from guardcal.storage.scores import reviews, rows
from guardcal.storage.scores.rows import StoredScore

ReadPage = Callable[[int, int], list[StoredScore]]
"""Gives the scores after a seq, up to a count."""


def page_reader(
    service: Service, stream: StreamName, window: bool, flagged: bool | None
) -> tuple[ReadPage, int | None]:
    """A function that reads pages and, for a window, a checksum that changes when it moves."""
    if not window:
        stream_id, seqs = id_of(service, stream), None
    else:
        found = serving(service, stream)
        with service.database.read() as connection:
            stream_id, seqs = found.snapshot.id, np.sort(found.sample(connection).window.seq)

    def read(after: int, limit: int) -> list[StoredScore]:
        wanted = None
        if seqs is not None:
            wanted = seqs[seqs > after][: limit if flagged is None else None].tolist()
        with service.database.read() as connection:
            return rows.page(
                connection, stream_id, after=after, limit=limit, flagged=flagged, seqs=wanted
            )

    return read, None if seqs is None else int(seqs.sum()) % 2**62


def review_sample(service: Service, stream: StreamName, n: int, by: str | None) -> list[Reviewable]:
    """Up to `n` unreviewed scores at random; with `by`, that many for each value of the tag."""
    found = serving(service, stream)
    recent = found.state.policy.window_size
    with (
        service.database.read() as connection,
        closing(reviews.candidates(connection, found.snapshot.id, recent)) as candidates,
    ):
        return draw(candidates, n, by, random.Random())
