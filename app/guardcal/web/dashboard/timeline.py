"""Plots of the median, p99, threshold, measured rate and traffic along a stream."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import astuple, dataclass, replace
from datetime import datetime, timedelta

import numpy as np

from guardcal.domain.analysis.stretches import Calendar, Run, Stretch
from guardcal.domain.calibration.record import Threshold
from guardcal.domain.times import HOUR_MICROS, from_micros, to_micros
from guardcal.runtime.queries.timeline import Timeline, TimelineMark
from guardcal.stats.quantiles import Quantile
from guardcal.text.labels import ends, label, moment, score
from guardcal.text.numbers import counted, exact_percent, percent
from guardcal.text.rates import rate_phrase
from guardcal.web.dashboard.axis import Axis, Tick, axis_over, round_step
from guardcal.web.dashboard.plot import NotedLine, Plot, Point, Series

_MARKS_APART = 0.03
_MAX_TIME_TICKS = 8
_TICK_HOURS = (1, 3, 6, 12, 24, 48, 96, 168, 336, 672, 1_344)
_WITHHELD = {"censored_feed": "Censored", "constant_scores": "Stuck"}


@dataclass(frozen=True)
class PastPlots:
    quantiles: Plot
    fpr: Plot | None
    volume: Plot | None


def plots_of(past: Timeline, budget: float) -> PastPlots:
    withheld = [(*ends, _WITHHELD[cause]) for ends, cause in past.withheld]
    frame = Plot("linear scale", _time_ticks(past), (), (), _marks(past.happenings), None, withheld)
    medians, tails = (past.medians, past.tails) if past.has_quantiles else ([], [])
    axis = _axis(medians, tails, past.thresholds)
    series = [
        Series("median", _line(medians, lambda s: _quantile("Median", s.median, axis))),
        Series("p99", _line(tails, lambda s: _quantile("p99", s.p99, axis))),
        Series("threshold", _served(past.thresholds, axis)),
    ]
    quantiles = replace(frame, scale=axis.name, y_ticks=axis.ticks, series=series)
    return PastPlots(quantiles, _fpr(frame, past.tails, budget), _volume(frame, past))


def _line(runs: Sequence[Run], point_of: Callable[[Stretch], Point]) -> list[Point]:
    """Through the middle of each stretch, and level out to both ends of each run."""
    line: list[Point] = []
    for run in filter(None, runs):
        points = [_in_place(point_of(stretch), stretch) for stretch in run]
        if line and line[-1].x < run[0].start:
            line.append(Point(line[-1].x, None))
        first, last = replace(points[0], x=run[0].start), replace(points[-1], x=run[-1].end)
        line += [replace(first, tip=None), *points, replace(last, tip=None)]
    return line


def _in_place(point: Point, stretch: Stretch) -> Point:
    when = " to ".join(dict.fromkeys(map(moment, (stretch.since, stretch.until))))
    return replace(point, x=(stretch.start + stretch.end) / 2, tip=f"{point.tip}\n{when}")


def _axis(
    medians: Sequence[Run], tails: Sequence[Run], thresholds: Sequence[tuple[float, Threshold]]
) -> Axis:
    quantiles = [s.median for run in medians for s in run]
    quantiles += [s.p99 for run in tails for s in run]
    values = [value for quantile in quantiles for value in astuple(quantile)]
    values += [record.threshold for _, record in thresholds]
    return axis_over(np.array([value for value in values if value is not None] or [0.0]))


def _quantile(name: str, quantile: Quantile, axis: Axis) -> Point:
    value, low, high = astuple(quantile)
    band = (0 if low is None else axis.place(low), 1 if high is None else axis.place(high))
    return Point(0, axis.place(value), f"{name} {score(value)} ({ends(quantile)})", band)


def _served(thresholds: Sequence[tuple[float, Threshold]], axis: Axis) -> list[Point]:
    points: list[Point] = []
    for x, record in thresholds:
        if (value := record.threshold) is None:
            points += [Point(x, points[-1].y)] if points else []
            points.append(Point(x, None))
        else:
            tip = (
                f"Threshold {score(value)}, {label(record.status).lower()}\n"
                f"Version {record.version}, {moment(record.computed_at)}"
            )
            points.append(Point(x, axis.place(value), tip, dotted=record.status != "certified"))
    return [*points, Point(1, points[-1].y)] if points else []


def _fpr(frame: Plot, runs: Sequence[Run], budget: float) -> Plot | None:
    runs = [[stretch for stretch in run if stretch.fpr.total] for run in runs]
    if not (rates := [stretch.fpr for run in runs for stretch in run]):
        return None
    # A short stretch's wide interval may run off the top, rather than flatten the rest.
    typical = float(np.median([fpr.high for fpr in rates]))
    top = 1.15 * min(max(2 * budget, typical, *(1.3 * (fpr.rate or 0) for fpr in rates)), 1)
    step = round_step(top / 5)
    ticks = [(k * step / top, percent(k * step)) for k in range(int(min(top, 1) / step) + 1)]

    def point(stretch: Stretch) -> Point:
        fpr = stretch.fpr
        band = fpr.low / top, min(fpr.high / top, 1)
        return Point(0, (fpr.rate or 0) / top, f"Flagged {rate_phrase(fpr, 'scores')}", band)

    limit = [Point(x, budget / top, f"Budget {exact_percent(budget)}") for x in (0, 1)]
    series = [Series("fpr", _line(runs, point)), Series("budget", limit)]
    return replace(frame, y_ticks=ticks, series=series)


def _volume(frame: Plot, past: Timeline) -> Plot | None:
    if not past.volume:
        return None
    top = round_step(max(count for _, _, count in past.volume))
    points: list[Point] = []
    for (start, end), hour, count in past.volume:
        if points and points[-1].x == start:
            points.pop()
        tip = f"{counted(count, 'score')}\nThe hour from {moment(hour)}"
        points += [Point(start, count / top, tip), Point(end, 0)]
    ticks = [(0.0, "0"), (1.0, f"{top:,.0f}")]
    return replace(frame, y_ticks=ticks, series=[Series("volume", points)], withheld=())


def _time_ticks(past: Timeline) -> list[Tick]:
    first, last = past.times[0][1], past.times[-1][1]
    times = list(_round_times(Calendar(first, last))) if past.days else past.times
    if len(times) < 2:
        times = past.times
    elif all(time.hour == time.minute == 0 for _, time in times):
        return [(x, f"{time.day} {time:%b}") for x, time in times]
    pattern = "%H:%M:%S" if abs(last - first) < timedelta(minutes=10) else "%H:%M"
    return [(x, f"{time:{pattern}}\n{time.day} {time:%b}") for x, time in times]


def _round_times(calendar: Calendar) -> Iterator[tuple[float, datetime]]:
    first, last = to_micros(calendar.since), to_micros(calendar.until)
    steps = [hours * HOUR_MICROS for hours in _TICK_HOURS]
    step = next((each for each in steps if last - first <= _MAX_TIME_TICKS * each), steps[-1])
    for micros in range(-(-first // step) * step, last + 1, step):
        yield calendar.place(from_micros(micros)), from_micros(micros)


def _marks(happenings: Sequence[TimelineMark]) -> list[NotedLine]:
    marks: list[NotedLine] = []
    for happening in sorted(happenings, key=lambda happening: happening.place):
        if not marks or happening.place - marks[-1].x > _MARKS_APART:
            marks.append(NotedLine(happening.place, {}))
        marks[-1].notes.setdefault(moment(happening.at), []).append(happening.note)
    return marks
