"""What a backtest measures: a log's scores held against the thresholds of three rules."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from datetime import date, datetime, tzinfo

import numpy as np

from guardcal.domain.analysis.backtest import (
    Backtest,
    BudgetResult,
    Compared,
    DayRates,
    HourRates,
    MemberResult,
    Replayed,
    RuleRates,
    ScoreLog,
    ServedAt,
    ServedHistory,
)
from guardcal.domain.panels import member_policies
from guardcal.domain.policy import Policy, mirror
from guardcal.domain.times import MINUTE_MICROS, from_micros
from guardcal.stats.arrays import Bools, Floats, Ints
from guardcal.stats.certificate import nth_largest
from guardcal.stats.rates import rate_of

_QUARTER_HOUR = 15 * MINUTE_MICROS
"""Every zone's offset is a whole number of these, so none spans two hours."""


@dataclass(frozen=True)
class _Column:
    """One detector's scores. In a panel, its policy has its weight's share of the budget."""

    detector: str
    risk: Floats
    policy: Policy

    def beyond(self, threshold: Floats | float) -> Bools:
        return self.risk > mirror(np.asarray(threshold), self.policy.flag)


def measure(
    log: ScoreLog, replayed: Replayed, policy: Policy, cutoff: float | None, zone: tzinfo
) -> Backtest:
    """Days and hours are those of `zone`. The cutoff stands beside the main budget only."""

    def of_level(name: str) -> BudgetResult:
        own = replace(policy, budget=policy.levels[name])
        return _of_budget(log, replayed.levels[name], replayed.ends, own, None, zone)

    return Backtest(
        **vars(_of_budget(log, replayed, replayed.ends, policy, cutoff, zone)),
        **vars(log.name),
        scores=int(np.count_nonzero(~log.attack)),
        attacks=int(np.count_nonzero(log.attack)),
        since=from_micros(log.time[0]),
        until=from_micros(log.time[-1]),
        alerts=replayed.alerts,
        levels={n: of_level(n) for n in sorted(replayed.levels, key=policy.levels.__getitem__)},
        members=_of_members(log, replayed, policy) if log.members else [],
    )


def _columns(log: ScoreLog, policy: Policy) -> Iterator[_Column]:
    policies = member_policies(policy, log.members) or {log.name.detector: policy}
    scores = log.score.reshape(len(log.time), -1).T
    for (detector, own), score in zip(policies.items(), scores, strict=True):
        yield _Column(detector, mirror(score, own.flag), own)


def _met(timeline: ServedHistory, ends: Ints) -> Bools:
    return np.repeat([entry is not None for entry in timeline.met], np.diff(ends, prepend=0))


def _flagged(column: _Column, timeline: ServedHistory, ends: Ints) -> Bools:
    served = [entry and entry.threshold_of(column.detector) for entry in timeline.met]
    return column.beyond(np.repeat(np.array(served, np.float64), np.diff(ends, prepend=0)))


def _of_budget(
    log: ScoreLog,
    timeline: ServedHistory,
    ends: Ints,
    policy: Policy,
    cutoff: float | None,
    zone: tzinfo,
) -> BudgetResult:
    """Under each rule, a request is flagged if any of its scores is."""
    by_rule = np.zeros((2 if cutoff is None else 3, len(log.time)), bool)
    for column in _columns(log, policy):
        by_rule |= [
            _flagged(column, timeline, ends),
            column.risk > rolling_percentile(column.risk, log.attack, ends, column.policy),
            *([] if cutoff is None else [column.beyond(cutoff)]),
        ]
    met = _met(timeline, ends)
    flags, attack = list(by_rule[:, met]), log.attack[met]
    day, hour = _days_and_hours(log.time[met], zone)
    overall = _compare(np.zeros(len(attack), np.int64), attack, flags, always=[0])[0]
    seconds = _seconds_by_status(timeline.thresholds, from_micros(log.time[0]))
    return BudgetResult(
        **vars(overall),
        budget=policy.budget,
        certified_share=seconds.get("certified", 0) / (sum(seconds.values()) or 1),
        seconds_by_status=seconds,
        days=[
            DayRates(**vars(rates), day=date.fromordinal(ordinal))
            for ordinal, rates in _compare(day, attack, flags).items()
        ],
        hours=[HourRates(**vars(r), hour=h) for h, r in _compare(hour, attack, flags).items()],
        thresholds=timeline.thresholds,
    )


def _of_members(log: ScoreLog, replayed: Replayed, policy: Policy) -> list[MemberResult]:
    met = _met(replayed, replayed.ends)
    flags = np.array([_flagged(each, replayed, replayed.ends) for each in _columns(log, policy)])
    flaggers = flags.sum(axis=0)

    def counts(rows: Bools) -> tuple[int, int]:
        """How many of these rows are benign requests, and how many are attacks."""
        return int(np.count_nonzero(rows & ~log.attack)), int(np.count_nonzero(rows & log.attack))

    (benign, attacks), (all_wrong, all_caught) = counts(met), counts(flaggers > 0)
    results = []
    for member, own, last in zip(log.members, flags, replayed.last_shares, strict=True):
        (wrong, caught), (wrong_alone, caught_alone) = counts(own), counts(own & (flaggers == 1))
        results.append(
            MemberResult(
                fpr=rate_of(wrong, benign),
                recall=rate_of(caught, attacks) if attacks else None,
                **vars(member),
                share_of_flags=wrong / all_wrong if all_wrong else None,
                share_of_attacks=caught / all_caught if all_caught else None,
                flags_alone=wrong_alone,
                attacks_alone=caught_alone if attacks else None,
                turns=last.turns,
                unspent_turns=last.unspent_turns,
            )
        )
    return results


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
