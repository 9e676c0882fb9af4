"""A stream's past, cut into stretches that each give one point of a plot.

A place along the plot runs from 0 to 1. A run is a list of stretches that one line may join.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from datetime import datetime
from itertools import pairwise

import numpy as np

from guardcal.domain.analysis.plotted_scores import PlottedScores
from guardcal.domain.analysis.totals import HOUR, Hours, sum_of
from guardcal.domain.calibration.traffic.summary import as_scores, measured_rate
from guardcal.domain.policy import Flag, mirror
from guardcal.domain.times import from_micros
from guardcal.stats.histogram import combined
from guardcal.stats.quantiles import Quantile, quantile_interval
from guardcal.stats.rates import Rate, rate_of

FOR_A_TAIL = 560
"""Enough scores for a p99's interval to end short of the single most extreme one."""
FOR_A_MEDIAN = 25
_MAX_POINTS = 40
_SILENCE = 0.05
"""A line does not cross this share of the plot if no score came in it."""

Range = tuple[float, float]
"""A part of the plot: the places at which it starts and ends."""


@dataclass(frozen=True)
class Stretch:
    start: float
    end: float
    since: datetime
    until: datetime
    median: Quantile
    p99: Quantile
    fpr: Rate


Run = list[Stretch]


@dataclass(frozen=True)
class Calendar:
    """Turns a time into a place along the plot."""

    since: datetime
    until: datetime

    def place(self, time: datetime) -> float:
        return min(max((time - self.since) / (self.until - self.since), 0), 1)


def runs_in_order(
    plotted: PlottedScores, flag: Flag, splits: Sequence[float], withheld: Sequence[Range]
) -> Iterator[Run]:
    """With the scores spaced evenly. No stretch straddles a split or a withheld range."""
    n = len(plotted)
    inner = (round(x * n) for x in splits if FOR_A_MEDIAN <= x * n <= n - FOR_A_MEDIAN)
    rims = sorted({0, n, *inner, *(round(x * n) for ends in withheld for x in ends)})
    for first, last in pairwise(rims):
        if not _overlaps((first / n, last / n), withheld):
            points = max(int((last - first) / max(FOR_A_TAIL, n / _MAX_POINTS)), 1)
            cuts = np.linspace(first, last, points + 1, dtype=int).tolist()
            yield [_of_scores(plotted, start, end, flag) for start, end in pairwise(cuts)]


def runs_by_time(
    hours: Hours,
    calendar: Calendar,
    flag: Flag,
    splits: Sequence[float],
    withheld: Sequence[Range],
    *,
    fewest: int,
    most_points: int,
) -> Iterator[Run]:
    """Whole hours, joined until each stretch has `fewest` scores."""
    runs, end = list[list[datetime]](), None
    for hour in hours:
        here = calendar.place(hour), calendar.place(hour + HOUR)
        if _overlaps(here, withheld):
            end = None
            continue
        if end is None or here[0] - end > _SILENCE or any(end <= x < here[1] for x in splits):
            runs.append([])
        runs[-1].append(hour)
        end = here[1]
    shortest = (calendar.until - calendar.since) / most_points
    for run in runs:
        parts, count = [list[datetime]()], 0
        for hour in run:
            if count >= fewest and hour - parts[-1][0] >= shortest:
                parts, count = [*parts, []], 0
            parts[-1].append(hour)
            count += hours[hour].counts.scores
        if count < fewest and len(parts) > 1:
            parts[-2:] = [parts[-2] + parts[-1]]
        yield [_of_hours({hour: hours[hour] for hour in part}, calendar, flag) for part in parts]


def _overlaps(one: Range, others: Sequence[Range]) -> bool:
    return any(start < one[1] and one[0] < end for start, end in others)


def _of_scores(plotted: PlottedScores, start: int, end: int, flag: Flag) -> Stretch:
    risk = mirror(plotted.score[start:end], flag)
    return Stretch(
        start=start / len(plotted),
        end=end / len(plotted),
        since=from_micros(plotted.time[start]),
        until=from_micros(plotted.time[end - 1]),
        median=as_scores(quantile_interval(risk, 0.5), flag),
        p99=as_scores(quantile_interval(risk, 0.99), flag),
        fpr=measured_rate(plotted.flagged[start:end]),
    )


def _of_hours(hours: Hours, calendar: Calendar, flag: Flag) -> Stretch:
    since, until = min(hours), min(max(hours) + HOUR, calendar.until)
    scores, counts = combined([each.histogram for each in hours.values()]), sum_of(hours.values())
    risks = scores if flag == "above" else scores.mirrored()
    return Stretch(
        start=calendar.place(since),
        end=calendar.place(until),
        since=since,
        until=until,
        median=as_scores(risks.interval(0.5), flag),
        p99=as_scores(risks.interval(0.99), flag),
        fpr=rate_of(counts.flagged, counts.measured),
    )
