"""When a change in the traffic began and ended, as times that can select its scores."""

from dataclasses import dataclass
from datetime import datetime, timedelta

from guardcal.domain.monitors.drift import Drift, Shift

_TICK = timedelta(microseconds=1)
_SAME_CHANGE = 500
"""A quantile that starts to move within this many scores of the other's alarm shares its cause."""


@dataclass(frozen=True)
class Period:
    """An estimate. `since` is inclusive and `until` is not, as in a removal."""

    since: datetime
    until: datetime | None = None


def started_at(drift: Drift, shift: Shift) -> datetime:
    return _start(_first_sign(drift, shift))


def suspect_period(drift: Drift, shift: Shift) -> Period:
    """The scores to remove if the latest move in this shift's direction was not real traffic."""
    first, latest = _first_sign(drift, shift), drift.restart
    since = _start(first)
    if latest is None or latest.began < first.alarm:
        return Period(since)
    if latest.direction == first.direction:
        return Period(_start(latest))
    # The end of a brief flood has no estimate of its own, only the alarm that soon follows it.
    ended = _start(latest) if latest.began > first.alarm else latest.alarm_at
    return Period(since, max(ended, since + _TICK))


def _first_sign(drift: Drift, shift: Shift) -> Shift:
    """The quantile that raised its alarm sooner has the sharper estimate of the start."""
    same = (
        other
        for other in drift.shifts
        if other.direction == shift.direction and shift.began <= other.alarm + _SAME_CHANGE
    )
    return min(same, key=lambda other: (other.alarm, -other.began))


def _start(shift: Shift) -> datetime:
    """Just after the last normal score, unless that shares its time with the alarm."""
    return min(shift.began_at + _TICK, shift.alarm_at)
