"""Counting what two streams' thresholds flag among the requests that both have scored."""

from collections import Counter
from dataclasses import dataclass

import sqlalchemy as sa

from guardcal.domain.access import Selection
from guardcal.domain.analysis.rollout import PairCounts
from guardcal.domain.policy import Flag
from guardcal.domain.scores import Label
from guardcal.stats.paired import disagreement_effect
from guardcal.storage.db.database import Connection
from guardcal.storage.db.dialect import selected
from guardcal.storage.db.tables import scores, stream_state, streams
from guardcal.storage.scores.read import IS_ATTACK, IS_BENIGN

_c = scores.c


@dataclass(frozen=True)
class ServedCutoff:
    stream_id: int
    threshold: float
    flag: Flag


def cutoffs(connection: Connection, selection: Selection) -> dict[str, ServedCutoff | None]:
    """What one detector's streams serve, by source in order. None where there is no threshold."""
    state = stream_state.c
    query = sa.select(streams.c.source, streams.c.id, state.threshold, state.flag)
    query = query.join(stream_state).where(selected(connection, streams, selection))
    return {
        source: None if threshold is None else ServedCutoff(id, threshold, flag)
        for source, id, threshold, flag in connection.execute(query.order_by(streams.c.source))
    }


def count_pairs(
    connection: Connection, old: ServedCutoff, new: ServedCutoff, label: Label, most: int
) -> PairCounts:
    """Among the new stream's `most` newest scores of this label. The database does the counting."""
    newest = (
        sa.select(_c.id, _c.score, _c.group)
        .where(_c.stream_id == new.stream_id, IS_ATTACK if label == "attack" else IS_BENIGN)
        .order_by(_c.seq.desc())
        .limit(most)
        .subquery()
    )
    by_old, by_new = _flagged(_c.score, old), _flagged(newest.c.score, new)
    group = sa.case((by_old != by_new, sa.func.coalesce(newest.c.group, _c.group)))
    pairs = (
        sa.select(by_old.label("by_old"), by_new.label("by_new"), group.label("sender"))
        .join_from(newest, scores, (_c.stream_id == old.stream_id) & (_c.id == newest.c.id))
        .where(_c.id.is_not(None), _c.label == label)
        .subquery()
    )
    cells, leads, ungrouped = Counter[tuple[int, int]](), Counter[str](), 0
    cell = (pairs.c.by_old, pairs.c.by_new, pairs.c.sender)
    tally = sa.select(*cell, sa.func.count()).group_by(*cell)
    for old_flags, new_flags, sender, count in connection.execute(tally):
        cells[old_flags, new_flags] += count
        if sender is not None:
            leads[sender] += (new_flags - old_flags) * count
        elif old_flags != new_flags:
            ungrouped += count
    only_old, only_new = cells[1, 0], cells[0, 1]
    effect = disagreement_effect(list(leads.values()), ungrouped, only_old + only_new)
    return PairCounts(cells.total(), only_old, only_new, cells[1, 1], effect)


def _flagged(score: sa.ColumnElement[float], cutoff: ServedCutoff) -> sa.ColumnElement[int]:
    passes = score > cutoff.threshold if cutoff.flag == "above" else score < cutoff.threshold
    return sa.case((passes, 1), else_=0)
