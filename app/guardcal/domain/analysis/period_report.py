"""What a stream promised and measured over a period, as a whole and day by day."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from datetime import UTC, date, datetime, time, timedelta

from guardcal.domain.alerts import Alert
from guardcal.domain.analysis import statuses
from guardcal.domain.analysis.statuses import StatusPeriod
from guardcal.domain.analysis.totals import HOUR, Hours, StatusChange, sum_of
from guardcal.stats.histogram import combined
from guardcal.stats.rates import Rate, rate_of

_DAY = timedelta(days=1)
IN_TRANSIT = timedelta(minutes=1)
"""A live score may be this much older than its arrival, through batching and unequal clocks."""
_FEED_FAULTS = {"censored_feed": "censored_feed", "stuck": "constant_scores"}
"""From a kind of alert to the reason that goes with it. Under a pin, there is only the alert."""


@dataclass(frozen=True)
class PeriodFigures:
    """`scores` are benign. `certified_share` is of the time, and null if nothing was served.

    The rates cannot be trusted if `distorted_by` has `censored_feed` or `constant_scores`.

    `imported_scores` are those of `scores` that date from before the stream was served, and were
    sent afterwards. `live_fpr` is `measured_fpr` without them: only it bears on the promise.
    """

    scores: int
    measured_fpr: Rate
    reported_fpr: Rate
    certified_share: float | None
    status_seconds: dict[str, float]
    distorted_by: list[str]
    imported_scores: int
    live_fpr: Rate


@dataclass(frozen=True)
class DayFigures(PeriodFigures):
    """A day in UTC. `budget` is the largest of that day. The quantiles are within 0.8%."""

    date: date
    budget: float | None
    median: float | None
    p99: float | None


@dataclass(frozen=True)
class StreamPast:
    """What is kept of a stream from `since` to `until`. `changes` may reach beyond those."""

    since: datetime
    until: datetime
    hours: Hours
    changes: Sequence[StatusChange]
    alerts: Sequence[Alert]
    imported: Hours = field(default_factory=dict)
    """The part of `hours` that dates from before the stream was served."""

    def periods(self) -> list[StatusPeriod]:
        return statuses.periods_between(self.changes, self.since, self.until)


def lasted_into(alert: Alert, since: datetime, until: datetime) -> bool:
    return alert.started_at < until and (alert.resolved_at is None or alert.resolved_at > since)


def end_of_imports(created_at: datetime, hours: Hours, changes: Sequence[StatusChange]) -> datetime:
    """The time before which a score can only have been imported: as a rule, the stream's creation.

    A stream can wait empty for its import. Then scores that met a threshold are older than its
    first one, and that is the time.
    """
    first = next((change for change in changes if change.status != "warming_up"), None)
    if first is None or first is changes[0]:
        return created_at
    earlier = (totals for hour, totals in hours.items() if hour + HOUR + IN_TRANSIT <= first.at)
    return first.at if sum_of(earlier).measured else created_at


def figures(past: StreamPast, confidence: float) -> PeriodFigures:
    periods = past.periods()
    faults = {_FEED_FAULTS.get(alert.kind) for alert in past.alerts} | {p.reason for p in periods}
    whole, imported = sum_of(past.hours.values()), sum_of(past.imported.values())
    return PeriodFigures(
        whole.scores,
        *statuses.rates_of_hours(past.hours, past.changes, confidence),
        certified_share=statuses.certified_share(periods),
        status_seconds=statuses.seconds_by_status(periods),
        distorted_by=[reason for reason in _FEED_FAULTS.values() if reason in faults],
        imported_scores=imported.scores,
        live_fpr=rate_of(
            whole.flagged - imported.flagged, whole.measured - imported.measured, confidence
        ),
    )


def days(past: StreamPast, confidence: float) -> list[DayFigures]:
    """Each day that has scores or a status, oldest first."""
    by_day = defaultdict[date, Hours](dict)
    for hour, totals in past.hours.items():
        by_day[hour.date()][hour] = totals
    if periods := past.periods():
        day = _midnight(periods[0].since.date())
        while day < past.until:
            by_day.setdefault(day.date(), {})
            day += _DAY
    return [_day(past, day, by_day[day], confidence) for day in sorted(by_day)]


def _day(whole: StreamPast, day: date, hours: Hours, confidence: float) -> DayFigures:
    since, until = max(whole.since, _midnight(day)), min(whole.until, _midnight(day) + _DAY)
    alerts = [alert for alert in map(_from_onset, whole.alerts) if lasted_into(alert, since, until)]
    imported = {hour: whole.imported[hour] for hour in hours if hour in whole.imported}
    past = StreamPast(since, until, hours, whole.changes, alerts, imported)
    median = p99 = None
    if hours:
        histogram = combined([totals.histogram for totals in hours.values()])
        sign = 1 if statuses.flag_before(past.changes, until) == "above" else -1
        risks = histogram if sign == 1 else histogram.mirrored()
        median, p99 = (risk and sign * risk for risk in map(risks.quantile, (0.5, 0.99)))
    budget = max((period.budget for period in past.periods()), default=None)
    return DayFigures(
        **vars(figures(past, confidence)), date=day, budget=budget, median=median, p99=p99
    )


def _from_onset(alert: Alert) -> Alert:
    """A faulty feed distorts the rates from when it began, which may be days before its alarm."""
    if alert.kind not in _FEED_FAULTS or "since" not in alert.facts:
        return alert
    onset = datetime.fromisoformat(alert.facts["since"])
    return replace(alert, started_at=min(alert.started_at, onset))


def _midnight(day: date) -> datetime:
    return datetime.combine(day, time(), UTC)
