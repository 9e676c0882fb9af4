"""The median, p99, threshold and measured rate along a stream.

Scores are spaced evenly and labelled with their times. On a true time axis, an import or a burst
would collapse into one point, and a quiet weekend would take up the plot.
"""

from collections.abc import Iterator, Sequence
from dataclasses import astuple, dataclass
from datetime import datetime
from itertools import pairwise

import numpy as np

from guardcal.domain.analysis.plotted_scores import PlottedScores
from guardcal.domain.calibration.record import Threshold
from guardcal.domain.calibration.summary import as_scores, measured_rate
from guardcal.domain.policy import Flag, Policy, mirror
from guardcal.domain.times import from_micros
from guardcal.stats.quantiles import Quantile, quantile_interval
from guardcal.stats.rates import Rate
from guardcal.text.labels import ends, label, moment, score
from guardcal.text.numbers import exact_percent, percent
from guardcal.text.rates import rate_phrase
from guardcal.web.dashboard.axis import Axis, Tick, axis_over, round_step
from guardcal.web.dashboard.plot import NotedLine, Plot, Point, Series

_PER_POINT = 560
"""Enough for a p99's interval to end short of the single most extreme score."""
_MAX_POINTS = 40
_FEWEST = 25
_MARKS_APART = 0.03


@dataclass(frozen=True)
class Happening:
    seq: int
    """Of the last score before it."""
    at: datetime
    note: str
    splits: bool = False
    """The traffic differs on its two sides, so no point may straddle it."""


@dataclass(frozen=True)
class Timeline:
    quantiles: Plot
    fpr: Plot | None


@dataclass(frozen=True)
class _Stretch:
    x: float
    rims: tuple[float, ...]
    """Those of its own ends that no line should slope across: a change, or the plot's edge."""
    when: str
    median: Quantile
    p99: Quantile
    fpr: Rate

    def points(self, y: float, tip: str, band: tuple[float, float]) -> list[Point]:
        places = sorted((self.x, *self.rims))
        return [Point(x, y, tip if x == self.x else None, band) for x in places]


def timeline(
    trace: PlottedScores,
    thresholds: Sequence[tuple[int, Threshold]],
    happenings: Sequence[Happening],
    policy: Policy,
) -> Timeline:
    shown = [happening for happening in happenings if happening.seq >= trace.seq[0]]
    splits = [trace.count_through(happening.seq) for happening in shown if happening.splits]
    stretches = list(_stretches(trace, splits, policy.flag))
    ticks, marks = _time_ticks(trace), _marks(trace, shown)
    axis = _axis(stretches, [record for _, record in thresholds])
    series = [
        Series("median", [p for s in stretches for p in _points("Median", s, s.median, axis)]),
        Series("p99", [p for s in stretches for p in _points("p99", s, s.p99, axis)]),
        Series("threshold", _served(trace, thresholds, axis)),
    ]
    quantiles = Plot(axis.name, ticks, axis.ticks, series, marks)
    return Timeline(quantiles, _fpr(stretches, policy.budget, ticks, marks))


def _stretches(trace: PlottedScores, splits: Sequence[int], flag: Flag) -> Iterator[_Stretch]:
    n = len(trace)
    rims = sorted({0, n, *(split for split in splits if _FEWEST <= split <= n - _FEWEST)})
    for first, last in pairwise(rims):
        points = max(int((last - first) / max(_PER_POINT, n / _MAX_POINTS)), 1)
        for start, end in pairwise(np.linspace(first, last, points + 1, dtype=int).tolist()):
            risk = mirror(trace.score[start:end], flag)
            times = (moment(from_micros(trace.time[place])) for place in (start, end - 1))
            yield _Stretch(
                x=(start + end) / 2 / n,
                rims=tuple(edge / n for edge in (start, end) if edge in rims),
                when=" to ".join(dict.fromkeys(times)),
                median=as_scores(quantile_interval(risk, 0.5), flag),
                p99=as_scores(quantile_interval(risk, 0.99), flag),
                fpr=measured_rate(trace.flagged[start:end]),
            )


def _axis(stretches: Sequence[_Stretch], records: Sequence[Threshold]) -> Axis:
    values = [v for s in stretches for quantile in (s.median, s.p99) for v in astuple(quantile)]
    values += [record.threshold for record in records]
    return axis_over(np.array([value for value in values if value is not None]))


def _points(name: str, stretch: _Stretch, quantile: Quantile, axis: Axis) -> list[Point]:
    value, low, high = astuple(quantile)
    tip = f"{name} {score(value)} ({ends(quantile)})\n{stretch.when}"
    band = (0 if low is None else axis.place(low), 1 if high is None else axis.place(high))
    return stretch.points(axis.place(value), tip, band)


def _served(
    trace: PlottedScores, thresholds: Sequence[tuple[int, Threshold]], axis: Axis
) -> list[Point]:
    points: list[Point] = []
    for seq, record in thresholds:
        x, value = trace.count_through(seq) / len(trace), record.threshold
        if value is None:
            points += [Point(x, points[-1].y)] if points else []
            points.append(Point(x, None))
        else:
            tip = (
                f"Threshold {score(value)}, {label(record.status).lower()}\n"
                f"Version {record.version}, {moment(record.computed_at)}"
            )
            points.append(Point(x, axis.place(value), tip, dotted=record.status != "certified"))
    return [*points, Point(1, points[-1].y)] if points else []


def _fpr(
    stretches: Sequence[_Stretch], budget: float, ticks: Sequence[Tick], marks: Sequence[NotedLine]
) -> Plot | None:
    if not (measured := [(s, s.fpr.rate) for s in stretches if s.fpr.rate is not None]):
        return None
    # A short stretch's wide interval may run off the top, rather than flatten the rest.
    typical = float(np.median([s.fpr.high for s, _ in measured]))
    top = 1.15 * min(max(2 * budget, typical, *(1.3 * rate for _, rate in measured)), 1)
    step = round_step(top / 5)
    y_ticks = [(k * step / top, percent(k * step)) for k in range(int(min(top, 1) / step) + 1)]
    points = [
        point
        for s, rate in measured
        for point in s.points(
            rate / top,
            f"Flagged {rate_phrase(s.fpr, 'scores')}\n{s.when}",
            (s.fpr.low / top, min(s.fpr.high / top, 1)),
        )
    ]
    line = [Point(x, budget / top, f"Budget {exact_percent(budget)}") for x in (0, 1)]
    series = [Series("fpr", points), Series("budget", line)]
    return Plot("linear scale", ticks, y_ticks, series, marks)


def _time_ticks(trace: PlottedScores) -> list[Tick]:
    seconds = (trace.time.max() - trace.time.min()) / 1e6
    pattern = "%H:%M:%S" if seconds < 600 else "%H:%M"
    places = (0, 0.25, 0.5, 0.75, 1)
    times = (from_micros(trace.time[round(x * (len(trace) - 1))]) for x in places)
    return [(x, f"{t:{pattern}}\n{t.day} {t:%b}") for x, t in zip(places, times, strict=True)]


def _marks(trace: PlottedScores, happenings: Sequence[Happening]) -> list[NotedLine]:
    marks: list[NotedLine] = []
    for happening in sorted(happenings, key=lambda happening: happening.seq):
        x = trace.count_through(happening.seq) / len(trace)
        if not marks or x - marks[-1].x > _MARKS_APART:
            marks.append(NotedLine(x, {}))
        marks[-1].notes.setdefault(moment(happening.at), []).append(happening.note)
    return marks
