"""The periods that a stream spent in each status, and what it promised in each."""

from bisect import bisect_left
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from datetime import datetime

from guardcal.domain.analysis.totals import HOUR, Hours, StatusChange, sum_of
from guardcal.domain.policy import Flag
from guardcal.stats.rates import Rate, rate_of


@dataclass(frozen=True)
class StatusPeriod:
    """Only `certified` backs the promise. `status` and `reason` may gain values."""

    since: datetime
    until: datetime
    status: str
    reason: str | None
    budget: float
    confidence: float


def periods_between(
    changes: Sequence[StatusChange], since: datetime, until: datetime
) -> list[StatusPeriod]:
    """Oldest first, cut to these times. The time before a stream's first version is in none."""
    first = max(_served_before(changes, since), 0)
    within = changes[first : _served_before(changes, until) + 1]
    ends = [*(change.at for change in within[1:]), until]
    return [
        StatusPeriod(max(c.at, since), end, c.status, c.reason, c.budget, c.confidence)
        for c, end in zip(within, ends, strict=False)
        if max(c.at, since) < end
    ]


def seconds_by_status(periods: Iterable[StatusPeriod]) -> dict[str, float]:
    seconds = defaultdict[str, float](float)
    for period in periods:
        seconds[period.status] += (period.until - period.since).total_seconds()
    return dict(seconds)


def certified_share(periods: Iterable[StatusPeriod]) -> float | None:
    seconds = seconds_by_status(periods)
    return seconds.get("certified", 0.0) / sum(seconds.values()) if seconds else None


def flag_before(changes: Sequence[StatusChange], time: datetime) -> Flag:
    """The side that was flagged just before this time, or else when the stream began."""
    return changes[max(_served_before(changes, time), 0)].flag if changes else "above"


def rates_of_hours(
    hours: Hours, changes: Sequence[StatusChange], confidence: float
) -> tuple[Rate, Rate]:
    """The measured rate and the reported one. Each hour goes by the `flag` at its end."""
    counts = sum_of(hours.values())
    flags = sum(
        totals.counts.reported_flags(flag_before(changes, hour + HOUR))
        for hour, totals in hours.items()
    )
    measured = rate_of(counts.flagged, counts.measured, confidence)
    return measured, rate_of(flags, counts.reported, confidence)


def _served_before(changes: Sequence[StatusChange], time: datetime) -> int:
    """The index of the last change before this time, or -1."""
    return bisect_left(changes, time, key=lambda change: change.at) - 1
