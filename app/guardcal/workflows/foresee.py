"""What a person's change would do to a stream: the real step, with nothing committed."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from datetime import datetime

import numpy as np

from guardcal.domain.calibration.choosing.pinning import would_flag
from guardcal.domain.calibration.record import Threshold
from guardcal.domain.calibration.record_views import as_level, flagged_by_panel
from guardcal.domain.calibration.step import step
from guardcal.domain.calibration.window import RECENT_SIZE, Bounds, PastScores, gathered
from guardcal.domain.policy import mirror
from guardcal.domain.scores import Scores
from guardcal.stats.arrays import Ints
from guardcal.stats.rates import Rate, rate_of
from guardcal.storage import attack_suites
from guardcal.storage.db.database import Connection
from guardcal.storage.published import CalibratedStream
from guardcal.storage.states import Snapshot
from guardcal.text.statement import statement
from guardcal.workflows.recalibrate import MAX_SCORES_PER_STEP


@dataclass(frozen=True)
class Outlook:
    record: Threshold
    flagged: Rate | None
    """The current benign scores that its threshold flags, less any that would be removed."""
    levels: dict[str, "Outlook"]


@dataclass(frozen=True)
class Forecast:
    before: Outlook
    after: Outlook


class _Without:
    """A stream's past, as if some of its scores had been removed."""

    def __init__(self, past: PastScores, gone: Sequence[int]) -> None:
        self._past, self._gone = past, np.array(gone, np.int64)

    def between(self, after: int, through: int) -> Scores:
        return self._kept(self._past.between(after, through))

    def first_live(self, after: int, through: int, limit: int) -> Scores:
        return self._kept(self._past.first_live(after, through, limit + len(self._gone)))[:limit]

    def last_live(self, after: int, through: int, limit: int) -> Scores:
        return self._kept(self._past.last_live(after, through, limit + len(self._gone)))[-limit:]

    def among(self, seqs: Ints) -> Scores:
        return self._kept(self._past.among(seqs))

    def evidence(self, bounds: Bounds, max_attacks: int) -> Scores:
        wider = replace(bounds, size=max(bounds.size, RECENT_SIZE) + len(self._gone))
        return self._kept(self._past.evidence(wider, max_attacks + len(self._gone)))

    def _kept(self, scores: Scores) -> Scores:
        return scores.without(np.isin(scores.seq, self._gone))


def foresee(
    connection: Connection,
    found: CalibratedStream,
    changed: Snapshot,
    gone: Sequence[int],
    now: datetime,
) -> Forecast:
    """`changed` is the stream as the change would store it, and `gone` the seqs it would remove."""
    state, stream, past = found.state, changed.stream, _Without(found.reader(connection), gone)
    bounds, most = state.bounds(now), stream.tuning.max_attacks
    suite = attack_suites.risks_of(connection, stream.name.detector, stream.policy.flag)
    through = min(changed.last_seq, state.cursor + MAX_SCORES_PER_STEP)
    state, evidence = step(
        replace(stream, loan=changed.borrower.loan if changed.borrower else None),
        state,
        gathered(past.evidence(bounds, most), bounds, most, suite),
        past,
        past.between(state.cursor, through),
        through=through,
        now=now,
        wording=statement,
        requests=changed.requests,
        force=True,
    )
    assert state.published, "a forced step always publishes"

    def outlook(record: Threshold) -> Outlook:
        views = {name: as_level(record, name) for name in record.levels}
        levels = {name: Outlook(view, flagged(view), {}) for name, view in views.items()}
        return Outlook(record, flagged(record), levels)

    def flagged(record: Threshold) -> Rate | None:
        if record.threshold is not None:
            return would_flag(mirror(record.threshold, record.flag), state.decisions, evidence)
        flags = flagged_by_panel(record, evidence.window.newest(RECENT_SIZE))
        return None if flags is None else rate_of(int(flags.sum()), len(flags))

    return Forecast(outlook(found.published.record), outlook(state.published.record))
