"""Noticing that much of the traffic arrives as backfill, which the other monitors do not see."""

from dataclasses import dataclass
from datetime import datetime

import numpy as np

from guardcal.domain.alerts import Facts
from guardcal.domain.monitors.protocol import Context, Moment, Monitor, StreamEvent, cleared
from guardcal.domain.scores import Scores
from guardcal.domain.times import HOUR_MICROS, from_micros

KIND = "late_scores"

_RECENT = 500
"""Arrivals. Enough to tell a fifth from a tenth, and few enough to clear soon after a fix."""
_TOO_MANY = 0.2
_FEW_AGAIN = 0.1
"""An open alert ends below this, so that a share near a fifth does not make it flap."""
_LASTING = HOUR_MICROS
"""An import of old scores is over sooner; a slow clock is not."""


@dataclass(frozen=True)
class Lateness:
    recent: str = ""
    """A character for each of the latest arrivals: 1 if it was late, else 0."""
    since: int | None = None
    """From when too many have been late, without an hour's break."""
    last: int = 0
    """When the last late score arrived."""

    @property
    def share(self) -> float:
        return self.recent.count("1") / max(len(self.recent), 1)


def advance(sums: Lateness, scores: Scores, context: Context) -> tuple[Lateness, list[StreamEvent]]:
    digits = (scores.late[-_RECENT:].view(np.uint8) + ord("0")).tobytes().decode()
    recent, late = (sums.recent + digits)[-_RECENT:], scores.arrived[scores.late]
    now, last = int(scores.arrived[-1]), int(late[-1]) if len(late) else sums.last
    share, since = Lateness(recent).share, sums.since
    if share <= _TOO_MANY or last < now - _LASTING:
        since = None
    elif since is None or (len(late) and late[0] > sums.last + _LASTING):
        since = last
    here, events = Moment(int(scores.seq[-1]), from_micros(now)), []
    if KIND in context.open and share < _FEW_AGAIN:
        events.append(cleared(KIND, here))
    elif KIND not in context.open and since is not None and last >= since + _LASTING:
        events.append(StreamEvent(KIND, "raised", here, here))
    return Lateness(recent, since, last), events


def warns_until(sums: Lateness | None) -> datetime | None:
    """Until when the record carries a warning, if no further score is late."""
    return None if sums is None or sums.since is None else from_micros(sums.last + _LASTING)


def _facts(sums: Lateness, raised: StreamEvent) -> Facts:
    return {"count": sums.recent.count("1"), "total": len(sums.recent)}


LATENESS = Monitor(KIND, Lateness(), advance, despite=("late", "stuck", "censored"), facts=_facts)
