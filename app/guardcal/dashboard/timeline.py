"""The median, p99, threshold and measured rate along a stream.

Scores are spaced evenly and labelled with their times. On a true time axis, an import or a burst
would collapse into one point, and a quiet weekend would take up the plot.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise

import numpy as np

from guardcal.dashboard.axis import Axis, Tick, axis_for, round_step
from guardcal.dashboard.plot import Mark, Plot, Point, Series
from guardcal.dashboard.words import label, moment, score
from guardcal.domain.policy import Flag, Policy
from guardcal.domain.rate_wording import rate_phrase
from guardcal.domain.summary import as_scores, measured_rate
from guardcal.domain.threshold import Threshold
from guardcal.domain.times import from_micros
from guardcal.domain.trace import Trace
from guardcal.domain.wording import exact_percent, percent
from guardcal.stats.quantiles import Quantile, quantile_interval
from guardcal.stats.rates import Rate

_PER_POINT = 400
"""With fewer than 368 scores, a p99's interval has no upper end."""
_MAX_POINTS = 40
_FEWEST = 25
_MARKS_APART = 0.03


@dataclass(frozen=True)
class Happening:
    seq: int
    """Of the last score before it."""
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
    when: str
    median: Quantile
    p99: Quantile
    fpr: Rate


def timeline(
    trace: Trace,
    thresholds: Sequence[tuple[int, Threshold]],
    happenings: Sequence[Happening],
    policy: Policy,
) -> Timeline:
    shown = [happening for happening in happenings if happening.seq >= trace.seq[0]]
    edges = _edges(len(trace), [trace.count_through(h.seq) for h in shown if h.splits])
    stretches = [_stretch(trace, start, end, policy.flag) for start, end in pairwise(edges)]
    ticks, marks = _time_ticks(trace), _marks(trace, shown)
    axis = _axis(stretches, [record for _, record in thresholds])
    series = [
        Series("median", [_point("Median", s, s.median, axis) for s in stretches]),
        Series("p99", [_point("p99", s, s.p99, axis) for s in stretches]),
        Series("threshold", _served(trace, thresholds, axis)),
    ]
    quantiles = Plot(axis.name, ticks, axis.ticks, series, marks)
    return Timeline(quantiles, _fpr(stretches, policy.budget, ticks, marks))


def _edges(n: int, splits: Sequence[int]) -> list[int]:
    size, edges = max(_PER_POINT, n / _MAX_POINTS), [0]
    for end in sorted({*(split for split in splits if split <= n - _FEWEST), n}):
        if end - edges[-1] >= _FEWEST or end == n:
            points = max(int((end - edges[-1]) / size), 1)
            edges += np.linspace(edges[-1], end, points + 1, dtype=int)[1:].tolist()
    return edges


def _stretch(trace: Trace, start: int, end: int, flag: Flag) -> _Stretch:
    risk = trace.score[start:end] * (1 if flag == "above" else -1)
    times = (moment(from_micros(time)) for time in (trace.time[start], trace.time[end - 1]))
    return _Stretch(
        x=(start + end) / 2 / len(trace),
        when=" to ".join(dict.fromkeys(times)),
        median=as_scores(quantile_interval(risk, 0.5), flag),
        p99=as_scores(quantile_interval(risk, 0.99), flag),
        fpr=measured_rate(trace.flagged[start:end]),
    )


def _axis(stretches: Sequence[_Stretch], records: Sequence[Threshold]) -> Axis:
    medians = [end for s in stretches for end in vars(s.median).values() if end is not None]
    tails = [end for s in stretches for end in (s.p99.value, s.p99.low) if end is not None]
    served = [record.threshold for record in records if record.threshold is not None]
    reach = [s.p99.high for s in stretches if s.p99.high is not None]
    # The medians decide the scale: they are what a linear axis would flatten.
    return axis_for(
        np.array(medians), [*medians, *tails, *served, *sorted(reach)[: len(reach) // 2 + 1]]
    )


def _point(name: str, stretch: _Stretch, quantile: Quantile, axis: Axis) -> Point:
    assert quantile.value is not None, "a stretch is never empty"
    low, high = quantile.low, quantile.high
    ends = " to ".join("unknown" if end is None else score(end) for end in (low, high))
    tip = f"{name} {score(quantile.value)} ({ends})\n{stretch.when}"
    band = (0 if low is None else axis.place(low), 1 if high is None else axis.place(high))
    return Point(stretch.x, axis.place(quantile.value), tip, band)


def _served(trace: Trace, thresholds: Sequence[tuple[int, Threshold]], axis: Axis) -> list[Point]:
    points = []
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
    stretches: Sequence[_Stretch], budget: float, ticks: Sequence[Tick], marks: Sequence[Mark]
) -> Plot | None:
    if not (measured := [(s, s.fpr.rate) for s in stretches if s.fpr.rate is not None]):
        return None
    # A short stretch's wide interval may run off the top, rather than flatten the rest.
    typical = float(np.median([s.fpr.high for s, _ in measured]))
    top = 1.15 * min(max(2 * budget, typical, *(1.3 * rate for _, rate in measured)), 1)
    step = round_step(top / 5)
    y_ticks = [(k * step / top, percent(k * step)) for k in range(int(min(top, 1) / step) + 1)]
    points = [
        Point(
            s.x,
            rate / top,
            f"Flagged {rate_phrase(s.fpr, 'scores')}\n{s.when}",
            (s.fpr.low / top, min(s.fpr.high / top, 1)),
        )
        for s, rate in measured
    ]
    line = [Point(x, budget / top, f"Budget {exact_percent(budget)}") for x in (0, 1)]
    series = [Series("fpr", points), Series("budget", line)]
    return Plot("linear scale", ticks, y_ticks, series, marks)


def _time_ticks(trace: Trace) -> list[Tick]:
    seconds = (trace.time.max() - trace.time.min()) / 1e6
    pattern = "%H:%M:%S" if seconds < 600 else "%H:%M"
    places = (0, 0.25, 0.5, 0.75, 1)
    times = (from_micros(trace.time[round(x * (len(trace) - 1))]) for x in places)
    return [(x, f"{t:{pattern}}\n{t.day} {t:%b}") for x, t in zip(places, times, strict=True)]


def _marks(trace: Trace, happenings: Sequence[Happening]) -> list[Mark]:
    marks: list[Mark] = []
    for happening in sorted(happenings, key=lambda happening: happening.seq):
        x = trace.count_through(happening.seq) / len(trace)
        if not marks or x - marks[-1].x > _MARKS_APART:
            marks.append(Mark(x, []))
        if happening.note not in marks[-1].notes:
            marks[-1].notes.append(happening.note)
    return marks
