"""Recording the labels that people gave to stored scores."""

from collections.abc import Mapping
from dataclasses import dataclass
from datetime import datetime
from typing import get_args

from guardcal.domain.access import Caller
from guardcal.domain.errors import InvalidInputError
from guardcal.domain.names import StreamName
from guardcal.domain.scores import Label
from guardcal.storage import events, states, streams, totals
from guardcal.storage.db.database import Database
from guardcal.storage.scores import reviews, sums


@dataclass(frozen=True)
class Reviewed:
    """`relabelled` of the `reviewed` changed their label. No score has an id in `unknown`."""

    reviewed: int
    relabelled: int
    unknown: list[str]


def review(
    database: Database, name: StreamName, labels: Mapping[str, Label], caller: Caller, now: datetime
) -> tuple[int, Reviewed]:
    """A score that was pruned or erased while people worked must not cost them the other labels."""
    with database.write() as connection:
        stream_id = streams.require(connection, name)
        counted = totals.lock(connection, stream_id)
        stored = reviews.lock(connection, stream_id, list(labels))
        if not stored:
            raise InvalidInputError(
                f"reviews: {name} has no score with any of these ids. "
                "Check the source and the detector."
            )
        changed = [seq for id, (seq, label) in stored.items() if labels[id] != label]
        in_totals = [seq for seq in changed if seq <= counted]
        totals.subtract(connection, stream_id, sums.of_seqs(connection, stream_id, in_totals))
        for label in get_args(Label):
            seqs = [seq for id, (seq, _) in stored.items() if labels[id] == label]
            reviews.mark(connection, stream_id, seqs, label)
        totals.add(connection, stream_id, sums.of_seqs(connection, stream_id, in_totals))
        if changed:
            states.note_removal(connection, stream_id, min(changed), now)
        detail = {"reviewed": len(stored), "relabelled": len(changed)}
        events.add(connection, "review", caller, now, detail, **vars(name))
    return stream_id, Reviewed(len(stored), len(changed), [id for id in labels if id not in stored])
