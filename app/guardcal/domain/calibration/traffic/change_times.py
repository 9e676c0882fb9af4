"""When a change in the traffic began and ended, as times that can select its scores."""

from dataclasses import dataclass
from datetime import datetime, timedelta

from guardcal.domain.calibration.decisions import Decisions
from guardcal.domain.monitors.protocol import Moment, StreamEvent
from guardcal.stats.drift.evidence import Move

_TICK = timedelta(microseconds=1)
_SAME_CHANGE = 500
"""A quantile that starts to move within this many scores of the other's alarm shares its cause."""


@dataclass(frozen=True)
class Period:
    """An estimate. `since` is inclusive and `until` is not, as in a removal."""

    since: datetime
    until: datetime | None = None


def started_at(decisions: Decisions, move: Move) -> datetime:
    first = _first_sign(decisions, move)
    return _start(first.began, first.found)


def suspect_period(decisions: Decisions, move: Move) -> Period:
    """The scores to remove if the latest move in this direction was not real traffic."""
    first, since = _first_sign(decisions, move), started_at(decisions, move)
    latest = next((restart for restart in reversed(decisions.restarts) if restart.move), None)
    if latest is None or latest.move is None or latest.began.seq < first.found.seq:
        return Period(since)
    if latest.move[1] == move[1]:
        return Period(_start(latest.began, latest.start))
    # The end of a brief flood has no estimate of its own, only the alarm that soon follows it.
    estimated = latest.began.seq > first.found.seq
    ended = _start(latest.began, latest.start) if estimated else latest.start.at
    return Period(since, max(ended, since + _TICK))


def _first_sign(decisions: Decisions, move: Move) -> StreamEvent:
    """The quantile that raised its alarm sooner has the sharper estimate of the start."""
    began = decisions.shifts[move].began.seq
    same = (
        other
        for (_, direction), other in decisions.shifts.items()
        if direction == move[1] and began <= other.found.seq + _SAME_CHANGE
    )
    return min(same, key=lambda other: (other.found.seq, -other.began.seq))


def _start(began: Moment, found: Moment) -> datetime:
    """Just after the last normal score, unless that shares its time with the alarm."""
    return min(began.at + _TICK, found.at)
