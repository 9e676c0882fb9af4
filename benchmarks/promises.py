"""Whether the served threshold keeps the budget when traffic shifts, clusters or is censored.

    python -m benchmarks.promises [--runs 200] [--seed 0] [PART ...]

Streams go through the service's own ingest order and calibration step, at the default policy
unless a table says otherwise. The exit status is 1 if a target is missed.
"""

from collections import deque
from collections.abc import Callable
from dataclasses import dataclass
from itertools import pairwise, product

import numpy as np
from numpy.random import Generator
from scipy.special import expit

from benchmarks.tables import Rows, run_parts
from benchmarks.traffic import clustered, generators, true_fpr
from tests.support.simulate import Simulated, benign

BUDGET = 0.02
MUST_KEEP = 0.93
WORST_CENSORED_FPR = 0.03

SHAPES: dict[str, Callable[[Generator, int], np.ndarray]] = {
    "Continuous": benign,
    "Clustered, rho 0.7": lambda rng, n: clustered(rng, n, 0.7)[0],
    "Rounded to 0.01": lambda rng, n: benign(rng, n).round(2),
    "Rounded to 0.001": lambda rng, n: benign(rng, n).round(3),
    "Five levels": lambda rng, n: rng.choice(5, n, p=[0.8, 0.12, 0.05, 0.025, 0.005]) / 4,
    "Binary": lambda rng, n: (rng.random(n) < 0.015) * 1.0,
    "Saturated": lambda rng, n: expit(rng.normal(12, 3, n).astype(np.float32)),
}


def fpr_after_shift(rng: Generator, shift: float, start: int) -> float | None:
    """1,000 scores after a shift. None unless certified on the new traffic alone by then."""
    stream = Simulated()
    stream.post(benign(rng, start))
    for _ in range(10):
        record = stream.post(benign(rng, 100, shift))
    if record.status != "certified" or record.n > 1_000:
        return None
    return true_fpr(record.threshold, shift)


@dataclass(frozen=True)
class Censored:
    worst_fpr: float
    alert_after: int | None
    """Requests that the guardrail had seen since it began to censor."""


def censored_feed(rng: Generator, start: int, lag: int, length: int = 20_000) -> Censored:
    """After `start` scores, only those under the threshold of `lag` scores ago are posted."""
    stream, size = Simulated(), 250
    copies = deque([stream.post(benign(rng, start)).threshold], maxlen=lag // size + 1)
    worst, alert_after = 0.0, None
    for seen in range(size, length + 1, size):
        scores = benign(rng, size)
        record = stream.post(scores[scores <= copies[0]])
        copies.append(record.threshold)
        worst = max(worst, true_fpr(record.threshold))
        if "censored_feed" in record.alerts:
            alert_after = alert_after or seen
    return Censored(worst, alert_after)


def grouped_fpr(rng: Generator, n: int, rho: float, send_groups: bool) -> float | None:
    scores, groups = clustered(rng, n, rho)
    record = Simulated().post(scores, groups=groups if send_groups else None)
    return true_fpr(record.threshold) if record.status == "certified" else None


def alerts_on(rng: Generator, shape: str, length: int = 50_000) -> set[str]:
    """The alerts that an honest, unchanging feed raises at any point."""
    stream = Simulated()
    sizes = [200] * 10 + [1_000] * (length // 1_000 - 2)
    return {kind for n in sizes for kind in stream.post(SHAPES[shape](rng, n)).alerts}


def recomputed_fprs(rng: Generator, confidence: float) -> list[float]:
    """101 thresholds from a window of 2,000, each 1,000 scores after the last."""
    stream = Simulated(window_size=2_000, confidence=confidence)
    return [true_fpr(stream.post(benign(rng, n)).threshold) for n in [2_000] + [1_000] * 100]


def daily_cycle(rng: Generator, swing: float) -> tuple[list[float], bool]:
    """Each threshold's FPR on the next 500 scores, over three days of 20,000; and any alert."""
    stream, fprs, alerted = Simulated(), [], False
    shifts = swing * np.sin(2 * np.pi * (rng.random() + np.arange(121) / 40))
    for shift, following in pairwise(shifts):
        record = stream.post(benign(rng, 500, shift))
        fprs.append(true_fpr(record.threshold, following))
        alerted |= bool(record.alerts)
    return fprs, alerted


def loosened_by_flood(rng: Generator, size: int, **policy: object) -> int:
    """For how many normal scores after a flood the threshold is raised into the flood's range."""
    stream, loosened = Simulated(**policy), 0
    stream.post(benign(rng, 10_000))
    record = stream.post(benign(rng, size, shift=10))
    for _ in range(30):
        loosened += 100 * (record.threshold > 0.3)  # the normal threshold is about 0.03
        record = stream.post(benign(rng, 100))
    return loosened


def kept(fprs: list[float | None]) -> float:
    """The share within budget, of those that were certified."""
    return float(np.mean([fpr <= BUDGET for fpr in fprs if fpr is not None]))


def _shifts(runs: int, seed: int) -> Rows:
    for shift, start in product((1.3, -2.3), (2_000, 20_000)):
        rngs = generators(f"shift {shift} {start}", 2 * runs, seed)
        fprs = [fpr_after_shift(rng, shift, start) for rng in rngs]
        certified = 1 - fprs.count(None) / len(fprs)
        cells = [f"{shift:+}", f"{start:,}", len(fprs), f"{certified:.1%}", f"{kept(fprs):.1%}"]
        yield certified == 1 and kept(fprs) >= MUST_KEEP, cells


def _censoring(runs: int, seed: int) -> Rows:
    for start, lag in ((10_000, 0), (10_000, 2_000), (10_000, 5_000), (2_000, 0), (200, 0)):
        rngs = generators(f"censored {start}", runs, seed)
        feeds = [censored_feed(rng, start, lag) for rng in rngs]
        delays = [feed.alert_after for feed in feeds if feed.alert_after]
        median, worst = np.percentile([feed.worst_fpr for feed in feeds], [50, 100])
        alerts = f"{len(delays) / len(feeds):.0%} ({np.median(delays):,.0f})"
        cells = [f"{start:,}", f"{lag:,}", len(feeds), alerts, f"{median:.2%}", f"{worst:.2%}"]
        # The target is for a full window. One that is still filling ratchets faster.
        met = worst <= WORST_CENSORED_FPR and len(delays) == len(feeds)
        yield met or start < 10_000, cells


def _groups(runs: int, seed: int) -> Rows:
    for n, rho in product((10_000, 1_000), (0.3, 0.7)):
        plain, corrected = (
            [grouped_fpr(rng, n, rho, send) for rng in generators("groups", 5 * runs, seed)]
            for send in (False, True)
        )
        certified = f"{1 - corrected.count(None) / len(corrected):.1%}"
        cells = [f"{n:,}", rho, len(plain), f"{kept(plain):.1%}", f"{kept(corrected):.1%}"]
        yield kept(corrected) >= MUST_KEEP, [*cells, certified]


def _honest(runs: int, seed: int) -> Rows:
    for shape in SHAPES:
        raised = [alerts_on(rng, shape) for rng in generators(shape, runs // 2, seed)]
        kinds = ("censored_feed", "budget_breach", "median_drift", "p99_drift")
        counts = [sum(kind in alerts for alerts in raised) for kind in kinds]
        yield counts[0] == 0, [shape, len(raised), *counts]


def _recomputations(runs: int, seed: int) -> Rows:
    for confidence in (0.95, 0.99, 0.999):
        rngs = generators("recomputed", runs // 4, seed)
        fprs = np.array([recomputed_fprs(rng, confidence) for rng in rngs])
        over = fprs > BUDGET
        shares = f"{over.mean():.2%}", f"{over.any(axis=1).mean():.0%}", f"{fprs.mean():.2%}"
        yield True, [confidence, len(fprs), *shares]


def _cycles(runs: int, seed: int) -> Rows:
    for swing in (0.1, 0.3):
        days = [daily_cycle(rng, swing) for rng in generators("cycle", runs // 4, seed)]
        fprs = [fpr for each, _ in days for fpr in each]
        alerted = np.mean([alerted for _, alerted in days])
        shares = f"{kept(fprs):.0%}", f"{np.mean(fprs):.2%}", f"{alerted:.0%}"
        yield True, [f"±{swing}", len(days), *shares]


def _floods(runs: int, seed: int) -> Rows:
    for size in (40, 100, 150, 1_000):
        spans = [
            [
                loosened_by_flood(rng, size, **policy)
                for rng in generators("flood", runs // 10, seed)
            ]
            for policy in ({}, {"on_drift": "tighten"}, {"loosest_threshold": 0.1})
        ]
        cells = (f"{np.median(each):,.0f} ({max(each):,})" for each in spans)
        yield not np.any(spans[1:]), [f"{size:,}", len(spans[0]), *cells]


PARTS = {
    "shifts": (_shifts, "Shift; After; Runs; Certified on the new traffic; Within budget"),
    "censoring": (_censoring, "Honest scores; Lag; Runs; Alert (delay); Peak FPR, median; Worst"),
    "groups": (_groups, "Window; rho; Runs; Without `group`; With `group`; Certified"),
    "honest": (_honest, "Scores; Runs; censored_feed; budget_breach; median_drift; p99_drift"),
    "floods": (_floods, "Flood; Runs; `follow`; `tighten`; `loosest_threshold`"),
    "recomputations": (_recomputations, "Confidence; Runs; Thresholds over; Runs over; Mean FPR"),
    "cycles": (_cycles, "Swing; Runs; Within budget; Mean FPR; Runs with an alert"),
}


if __name__ == "__main__":
    run_parts(__doc__, PARTS, runs=200)
