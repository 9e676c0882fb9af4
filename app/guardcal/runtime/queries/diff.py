"""Comparing two detectors, each at the threshold that it serves, on the sources that have both."""

import numpy as np

from guardcal.domain.access import Selection
from guardcal.domain.analysis.rollout import (
    FleetDiff,
    NotCompared,
    PairCounts,
    SourceCounts,
    judge_rollout,
)
from guardcal.domain.errors import InvalidInputError, NotFoundError
from guardcal.domain.stamps import beyond
from guardcal.runtime.service import Service
from guardcal.stats.arrays import Bools, Floats
from guardcal.storage import attack_suites
from guardcal.storage.db.database import Connection
from guardcal.storage.scores import pairs
from guardcal.storage.scores.pairs import ServedCutoff

MOST_SCORES = 600_000
"""Of each label, shared equally: a default window for each of 60 sources, which takes seconds."""


def diff_detectors(
    service: Service, visible: Selection, old: str, new: str, confidence: float
) -> FleetDiff:
    if old == new:
        raise InvalidInputError("new: must be another detector than old.")
    with service.database.read() as connection:
        olds, news = (_cutoffs(connection, visible, detector) for detector in (old, new))
        suites = _paired_suites(connection, old, new)
        most = MOST_SCORES // max(len(olds.keys() & news.keys()), 1)
        counts, not_compared = [], []
        # A source with only the new detector has nothing to lose.
        for source, before in olds.items():
            if before and (after := news.get(source)):
                benign = pairs.count_pairs(connection, before, after, "benign", most)
                attacks = _attacks(connection, before, after, suites, most)
                thresholds = (before.threshold, after.threshold)
                counts.append(SourceCounts(source, *thresholds, benign, attacks))
            elif source in news:
                reason = f"{new if before else old} serves no threshold yet"
                not_compared.append(NotCompared(source, reason))
            else:
                not_compared.append(NotCompared(source, f"it has no stream for {new}"))
    return judge_rollout(old, new, counts, not_compared, confidence)


def _cutoffs(
    connection: Connection, visible: Selection, detector: str
) -> dict[str, ServedCutoff | None]:
    if found := pairs.cutoffs(
        connection, Selection(visible.patterns, visible.source, detector, panels=False)
    ):
        return found
    which = f"source matching {visible.source}" if visible.source else "source"
    raise NotFoundError(f"No {which} has detector {detector!r}. GET /v1/sources lists the streams.")


def _paired_suites(connection: Connection, old: str, new: str) -> tuple[Floats, Floats] | None:
    """The two suites' scores for the same attacks: by id, or else by position."""
    before, after = attack_suites.find(connection, old), attack_suites.find(connection, new)
    if before is None or after is None:
        return None
    if before.ids and after.ids:
        in_old = {id: position for position, id in enumerate(before.ids)}
        partner = np.array([in_old.get(id, -1) for id in after.ids])
        return before.scores[partner[partner >= 0]], after.scores[partner >= 0]
    return (before.scores, after.scores) if len(before.scores) == len(after.scores) else None


def _attacks(
    connection: Connection,
    old: ServedCutoff,
    new: ServedCutoff,
    suites: tuple[Floats, Floats] | None,
    most: int,
) -> PairCounts:
    """The streams' own attacks if any pair up, and otherwise the detectors' suites."""
    own = pairs.count_pairs(connection, old, new, "attack", most)
    if own.pairs or suites is None:
        return own
    by_old, by_new = _caught(suites[0], old), _caught(suites[1], new)
    cells = (by_old & ~by_new, by_new & ~by_old, by_old & by_new)
    return PairCounts(len(by_old), *(int(cell.sum()) for cell in cells))


def _caught(scores: Floats, cutoff: ServedCutoff) -> Bools:
    return beyond(scores, cutoff.threshold, cutoff.flag)
