"""What a backtest measures: a log's scores held against the thresholds of three rules."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import date, datetime, tzinfo

import numpy as np

from guardcal.domain.alerts import AlertKind, Severity
from guardcal.domain.calibration.record import Reason, Status
from guardcal.domain.names import StreamName
from guardcal.domain.policy import Policy, mirror
from guardcal.domain.times import from_micros
from guardcal.stats.arrays import Bools, Floats, Ints
from guardcal.stats.certificate import nth_largest
from guardcal.stats.rates import Rate, rate_of

_QUARTER_HOUR = 900_000_000
"""In microseconds. Every zone's offset is a whole number of these, so none spans two hours."""


@dataclass(frozen=True)
class ScoreLog:
    """One stream's scores, as parallel columns in order of time."""

    name: StreamName
    score: Floats
    time: Ints
    attack: Bools
    group: Ints


@dataclass(frozen=True)
class ServedAt:
    """What was served from this time until the next entry's."""

    at: datetime
    threshold: float | None
    status: Status
    reason: Reason | None


@dataclass(frozen=True)
class PastAlert:
    """`summary` says what opened it. If it never resolved, that ends with the advice then sent."""

    kind: AlertKind
    severity: Severity
    started_at: datetime
    resolved_at: datetime | None
    summary: str


@dataclass(frozen=True)
class Replayed:
    """What the service did with a log."""

    ends: Ints
    """For each batch, the position in the log after its last score."""
    served: Floats
    """For each score, the threshold served before its batch; NaN if there was none."""
    thresholds: list[ServedAt]
    alerts: list[PastAlert]


@dataclass(frozen=True)
class RuleRates:
    """The shares of benign scores and of attacks that a rule flagged. None without attacks."""

    fpr: Rate
    recall: Rate | None


@dataclass(frozen=True)
class Compared(RuleRates):
    """The service's rates, and those of the other two rules on the same scores."""

    cutoff: RuleRates | None
    percentile: RuleRates


@dataclass(frozen=True)
class DayRates(Compared):
    day: date


@dataclass(frozen=True)
class HourRates(Compared):
    """One hour of the day, over all days."""

    hour: int


@dataclass(frozen=True)
class Backtest(Compared):
    """`scores` counts the benign ones. Those that met no threshold are in none of the rates."""

    source: str
    detector: str
    scores: int
    attacks: int
    since: datetime
    until: datetime
    certified_share: float
    seconds_by_status: dict[str, float]
    days: list[DayRates]
    hours: list[HourRates]
    thresholds: list[ServedAt]
    alerts: list[PastAlert]

    @property
    def name(self) -> StreamName:
        return StreamName(self.source, self.detector)


def measure(
    log: ScoreLog, replayed: Replayed, policy: Policy, cutoff: float | None, zone: tzinfo
) -> Backtest:
    """Days and hours are those of `zone`."""
    risk, met = mirror(log.score, policy.flag), ~np.isnan(replayed.served)
    flags = [
        risk > mirror(replayed.served, policy.flag),
        risk > rolling_percentile(risk, log.attack, replayed.ends, policy),
        *([] if cutoff is None else [risk > mirror(cutoff, policy.flag)]),
    ]
    flags, attack = [each[met] for each in flags], log.attack[met]
    day, hour = _days_and_hours(log.time[met], zone)
    overall = _compare(np.zeros(len(attack), np.int64), attack, flags, always=[0])[0]
    since, until = from_micros(log.time[0]), from_micros(log.time[-1])
    seconds = _seconds_by_status(replayed.thresholds, since)
    return Backtest(
        **vars(overall),
        **vars(log.name),
        scores=int(np.count_nonzero(~log.attack)),
        attacks=int(np.count_nonzero(log.attack)),
        since=since,
        until=until,
        certified_share=seconds.get("certified", 0) / (sum(seconds.values()) or 1),
        seconds_by_status=seconds,
        days=[
            DayRates(**vars(rates), day=date.fromordinal(ordinal))
            for ordinal, rates in _compare(day, attack, flags).items()
        ],
        hours=[HourRates(**vars(r), hour=h) for h, r in _compare(hour, attack, flags).items()],
        thresholds=replayed.thresholds,
        alerts=replayed.alerts,
    )


def rolling_percentile(risk: Floats, attack: Bools, ends: Ints, policy: Policy) -> Floats:
    """For each score, the risk exceeded by a budget's share of the window before its batch.

    The window is simply the last `window_size` benign scores. With none, nothing is flagged.
    """
    benign, starts = risk[~attack], np.append(0, ends[:-1])
    seen = np.append(0, np.cumsum(~attack))[starts]
    windows = (benign[max(count - policy.window_size, 0) : count] for count in seen.tolist())
    cuts = [nth_largest(w, int(policy.budget * len(w))) if len(w) else np.inf for w in windows]
    return np.repeat(np.array(cuts, np.float64), ends - starts)


def _days_and_hours(time: Ints, zone: tzinfo) -> tuple[Ints, Ints]:
    quarters, place = np.unique(time // _QUARTER_HOUR, return_inverse=True)
    local = [from_micros(q * _QUARTER_HOUR).astimezone(zone) for q in quarters.tolist()]
    days, hours = [each.toordinal() for each in local], [each.hour for each in local]
    return np.array(days, np.int64)[place], np.array(hours, np.int64)[place]


def _compare(
    key: Ints, attack: Bools, flags: Sequence[Bools], always: Sequence[int] = ()
) -> dict[int, Compared]:
    """For each key, and those in `always`. `flags` are the service's, percentile's and cutoff's."""
    keys = np.union1d(key, np.array(always, np.int64))
    cell, cells = 2 * np.searchsorted(keys, key) + attack, 2 * len(keys)
    totals = np.bincount(cell, minlength=cells).reshape(-1, 2).tolist()
    counts = [np.bincount(cell[each], minlength=cells).reshape(-1, 2).tolist() for each in flags]
    compared = {}
    for value, (benign, attacks), *flagged in zip(keys.tolist(), totals, *counts, strict=True):
        own, percentile, *cutoff = (
            RuleRates(rate_of(wrong, benign), rate_of(caught, attacks) if attacks else None)
            for wrong, caught in flagged
        )
        compared[value] = Compared(own.fpr, own.recall, next(iter(cutoff), None), percentile)
    return compared


def _seconds_by_status(thresholds: Sequence[ServedAt], since: datetime) -> dict[str, float]:
    seconds: dict[str, float] = defaultdict(float)
    status = "warming_up"
    for entry in thresholds:
        seconds[status] += (entry.at - since).total_seconds()
        status, since = entry.status, entry.at
    return dict(seconds)
