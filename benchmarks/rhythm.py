"""Whether traffic with a daily or weekly rhythm keeps its budget, and stays quiet.

    python -m benchmarks.rhythm [--runs 20] [--seed 0] [PART ...]

Streams go through the service's own step on a simulated clock, four requests an hour, and start
at a random hour of the week. The exit status is 1 if a target is missed.
"""

import csv
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from datetime import datetime, timedelta
from importlib.resources import files
from itertools import product

import numpy as np
from numpy.random import Generator
from scipy.special import logit, ndtr

from benchmarks.tables import Rows, run_parts
from benchmarks.traffic import MEAN, SD, generators
from guardcal.domain.times import to_micros
from tests.support.simulate import Simulated, benign

BUDGET = 0.02
Shape = Callable[[datetime], float]
"""The shift in logits at a time."""


def in_office(at: datetime) -> bool:
    return 9 <= at.hour < 17


SHAPES: dict[str, Shape] = {
    "Steady": lambda at: 0.0,
    "A sine of ±0.3": lambda at: 0.3 * np.sin(2 * np.pi * (at.hour + at.minute / 60) / 24),
    "Office hours +0.5": lambda at: 0.5 * in_office(at),
    "Office hours +0.5, weekdays only": lambda at: 0.5 * (in_office(at) and at.weekday() < 5),
    "Evenings +1.3": lambda at: 1.3 * (18 <= at.hour < 23),
    "Weekends +0.5": lambda at: 0.5 * (at.weekday() >= 5),
}


@dataclass(frozen=True)
class Hour:
    fpr: float
    recall: float
    """Of attacks three standard deviations above that hour's benign scores."""
    raised: set[str]
    held: bool


class Days:
    """A stream that gets its scores as the hours pass."""

    def __init__(self, rng: Generator, per_hour: int, requests: int = 4, **policy: object) -> None:
        self.rng, self.size, self.requests = rng, per_hour // requests, requests
        self.stream = Simulated(**policy)
        self.stream.now += timedelta(hours=int(rng.integers(168)))
        self.at = self.stream.now

    def request(self, scores: np.ndarray) -> set[str]:
        """Post the scores of the next part of an hour. Gives the alerts that opened."""
        stream, length = self.stream, timedelta(hours=1) / self.requests
        before = set(stream.record.alerts) if stream.state.published else set()
        ends = to_micros(self.at), to_micros(self.at + length) - 2_000_000
        self.at += length
        stream.now = self.at - timedelta(seconds=2)
        opened = set(stream.post(scores, times=np.linspace(*ends, len(scores))).alerts) - before
        if stream.state.due_at and stream.state.due_at <= self.at:
            stream.now = self.at
            stream.step(self.at)
        return opened

    def hours(self, count: int, shape: Shape) -> list[Hour]:
        """Each request is judged by the threshold that was being served before it."""
        found = []
        for _ in range(count):
            places, raised, held = [], set(), False
            for _ in range(self.requests):
                shift, published = shape(self.at), self.stream.state.published
                threshold = published.record.threshold if published else None
                places.append((logit(threshold or 1) - MEAN - shift) / SD)
                raised |= self.request(benign(self.rng, self.size, shift))
                held |= self.stream.record.status == "held"
            z = np.array(places)
            found.append(Hour(ndtr(-z).mean(), ndtr(3 - z).mean(), raised, held))
        return found


def _budget_row(runs: list[list[Hour]]) -> tuple[float, float, float]:
    over = np.mean([hour.fpr > BUDGET for run in runs for hour in run])
    worst = np.median([max(hour.fpr for hour in run) for run in runs])
    return over, worst, np.mean([hour.recall for run in runs for hour in run])


BUDGET_TARGETS = {
    ("Steady", 400): (1, 1, 0),
    ("A sine of ±0.3", 1_000): (0.04, 0.022, 0.78),
    ("Office hours +0.5", 400): (0.02, 0.021, 0.73),
    ("Office hours +0.5, weekdays only", 100): (0.10, 0.032, 0.70),
    ("Evenings +1.3", 400): (0.02, 0.021, 0.67),
}
"""The most hours over budget, the worst hour's FPR, and the least recall."""


def _budgets(runs: int, seed: int) -> Rows:
    for (name, per_hour), (over, worst, recall) in BUDGET_TARGETS.items():
        off, on = (
            _budget_row(
                [
                    Days(rng, per_hour, time_of_day=time_of_day).hours(240, SHAPES[name])[96:]
                    for rng in generators(name, max(runs // 3, 1), seed)
                ]
            )
            for time_of_day in (False, True)
        )
        cells = [f"{a:.{d}%}, {b:.{d}%}" for a, b, d in zip(off, on, (0, 1, 0), strict=True)]
        met = round(on[0], 2) <= over and round(on[1], 3) <= worst and round(on[2], 2) >= recall
        yield met, [name, f"{per_hour:,}", *cells]


def second_week(rng: Generator, name: str, per_hour: int, on_drift: str) -> tuple[Days, set[str]]:
    """The stream after two weeks, and the alerts that opened in the second."""
    days = Days(rng, per_hour, requests=2, on_drift=on_drift)
    return days, {kind for hour in days.hours(336, SHAPES[name])[168:] for kind in hour.raised}


def delay_beyond(days: Days, name: str, shift: float = 1.3) -> int:
    """How many scores a shift past the shape's highest level takes to raise a drift alert."""
    top = max(SHAPES[name](days.at + timedelta(hours=hour)) for hour in range(168))
    days.requests = 120
    for seen in range(20, 2_001, 20):
        if days.request(benign(days.rng, 20, top + shift)) & {"median_drift", "p99_drift"}:
            return seen
    return 2_000


def _quiet(runs: int, seed: int) -> Rows:
    for name, per_hour in product(list(SHAPES)[1:], (100, 1_000)):
        alerted, delays = 0, []
        for run, rng in enumerate(generators(f"{name} {per_hour}", runs, seed)):
            days, raised = second_week(rng, name, per_hour, ("follow", "tighten")[run % 2])
            alerted += bool(raised)
            delays += [] if days.stream.record.alerts else [delay_beyond(days, name)]
        cells = [name, f"{per_hour:,}", runs, alerted, f"{np.median(delays):.0f} ({max(delays)})"]
        yield alerted <= 0.05 * runs and max(delays) <= 300, cells


def after_a_fall(rng: Generator, name: str) -> Iterator[float]:
    """The recall in each hour for two days, once every score has fallen by 2.3 logits."""
    days = Days(rng, 400)
    days.hours(144, SHAPES[name])
    return (hour.recall for hour in days.hours(48, lambda at: SHAPES[name](at) - 2.3))


def _falls(runs: int, seed: int) -> Rows:
    for name in ("Steady", "Office hours +0.5"):
        recall = np.array([list(after_a_fall(r, name)) for r in generators(name, runs // 2, seed)])
        first, later = recall[:, 0].mean(), recall[:, 1:]
        cells = [name, len(recall), f"{first:.0%}", f"{later.mean():.0%}", f"{later.min():.0%}"]
        yield later.min() > 0.3, cells


def ramp_alert(rng: Generator, name: str, per_day: float = 0.1) -> float:
    """The rise in logits at which a slow ramp that starts on the tenth day first alerts."""
    days = Days(rng, 400, requests=2)
    days.hours(216, SHAPES[name])
    start = days.at

    def ramp(at: datetime) -> float:
        return per_day * (at - start) / timedelta(days=1)

    while ramp(days.at) < 2:
        if days.hours(1, lambda at: SHAPES[name](at) + ramp(at))[0].raised:
            break
    return ramp(days.at)


def _ramps(runs: int, seed: int) -> Rows:
    for name in ("Steady", "Office hours +0.5"):
        rises = [ramp_alert(rng, name) for rng in generators(name, runs // 2, seed)]
        yield max(rises) < 2, [name, len(rises), f"{np.median(rises):.2f} ({max(rises):.2f})"]


def step_delay(rng: Generator, per_hour: int, shift: float = 0.3) -> float:
    """The scores that a lasting step takes to alert while the range is being learnt, to 3,000."""
    days = Days(rng, per_hour, requests=1)
    days.hours(3_000 // per_hour, SHAPES["Steady"])
    for seen in range(per_hour, 3_001, per_hour):
        if days.hours(1, lambda at: shift)[0].raised & {"median_drift", "p99_drift"}:
            return seen
    return np.inf


def _steps(runs: int, seed: int) -> Rows:
    for per_hour in (20, 60):
        delays = np.array([step_delay(r, per_hour) for r in generators("step", 3 * runs, seed)])
        missed = np.isinf(delays)
        yield missed.mean() <= 0.1, [per_hour, len(delays), missed.sum(), np.median(delays)]


def _busy(runs: int, seed: int) -> Rows:
    for rng in generators("busy", 1, seed):
        days = Days(rng, 180_000, requests=12, on_drift="tighten")
        hours = days.hours(144, SHAPES["Office hours +0.5"])[120:]
        over, worst, recall = _budget_row([hours])
        raised = sum(len(hour.raised) for hour in hours)
        yield (
            not raised,
            ["Office hours +0.5", f"{over:.0%}", f"{worst:.1%}", f"{recall:.0%}", raised],
        )


def real_scores(language: str) -> np.ndarray:
    """The sample of real scores that ships with the demo."""
    text = (files("guardcal.runtime") / "demo_data" / "profanity.csv").read_text("utf-8")
    rows = csv.DictReader(text.splitlines())
    return np.array([float(row["score"]) for row in rows if row["language"] == language])


def german_office(
    rng: Generator, on_drift: str, english: np.ndarray, german: np.ndarray
) -> tuple[set[str], int, float]:
    """Two weeks of 10,000 a day, 80% German in office hours on weekdays.

    Gives the second week's new alerts, its hours held, and its FPR in office hours.
    """
    days, raised, held, fprs = Days(rng, 416, on_drift=on_drift), set(), 0, []
    for request in range(2 * 168 * days.requests):
        share = 0.8 * (in_office(days.at) and days.at.weekday() < 5)
        second = request >= 168 * days.requests
        if second and share:
            threshold = days.stream.record.threshold
            fprs += [
                share * np.mean(german > threshold) + (1 - share) * np.mean(english > threshold)
            ]
        scores = [rng.choice(each, days.size) for each in (german, english)]
        opened = days.request(np.where(rng.random(days.size) < share, *scores))
        raised |= opened if second else set()
        held += second and days.stream.record.status == "held"
    return raised, held // days.requests, float(np.mean(fprs))


def _real(runs: int, seed: int) -> Rows:
    for on_drift in ("follow", "tighten"):
        rngs, scores = generators("German", runs // 2, seed), [real_scores(x) for x in ("en", "de")]
        raised, held, fprs = zip(*(german_office(r, on_drift, *scores) for r in rngs), strict=True)
        alerted = sum(map(bool, raised))
        yield not alerted, [on_drift, len(held), alerted, max(held), f"{np.mean(fprs):.1%}"]


PARTS = {
    "real": (_real, "`on_drift`; Runs; Alerted in week 2; Most hours held; FPR in office hours"),
    "budgets": (_budgets, "Traffic; Scores an hour; Hours over budget; Worst hour's FPR; Recall"),
    "quiet": (_quiet, "Traffic; Scores an hour; Runs; Alerted in week 2; Delay for +1.3 (worst)"),
    "falls": (_falls, "Traffic; Runs; Recall, first hour; Later hours; Worst later hour"),
    "ramps": (_ramps, "Traffic; Runs; Rise at the first alert (worst)"),
    "steps": (_steps, "Scores an hour; Runs; No alert in 3,000 scores; Median delay"),
    "busy": (_busy, "Traffic; Hours over budget; Worst hour's FPR; Recall; Alerts"),
}

if __name__ == "__main__":
    run_parts(__doc__, PARTS, runs=20)
