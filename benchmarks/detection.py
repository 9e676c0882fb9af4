"""How often drift alerts are false, and how soon the true ones come, beside river's ADWIN.

    pip install -e ".[bench]"
    python -m benchmarks.detection [--runs 200] [--seed 0]

Streams go through the service's own ingest order and calibration step. The exit status is 1 if a
target is missed.
"""

import argparse
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial

import numpy as np
from numpy.random import Generator
from scipy.special import expit, logit

from benchmarks.tables import exit_if_any, print_table
from benchmarks.traffic import clustered, generators
from tests.support.simulate import Simulated, benign

QUIET_LENGTH = 50_000
HORIZON = 10_000
"""Scores after a change. An alarm that has not come by then is a miss."""
STARTS = (2_000, 22_000)


@dataclass(frozen=True)
class Trial:
    scores: np.ndarray
    change: int = 0
    request_size: int = 100
    groups: np.ndarray | None = None


@dataclass(frozen=True)
class Quiet:
    name: str
    trial: Callable[[Generator], Trial]
    at_most: float


@dataclass(frozen=True)
class Change:
    name: str
    after: Callable[[Generator], np.ndarray]
    at_least: float
    median_delay: int
    before: Callable[[Generator, int], np.ndarray] = benign

    def trial(self, rng: Generator, start: int) -> Trial:
        return Trial(np.concatenate((self.before(rng, start), self.after(rng))), start)


def _in_runs(rng: Generator, request_size: int, imported: int = 0) -> Trial:
    scores, _ = clustered(rng, QUIET_LENGTH - imported, 0.3)
    return Trial(np.concatenate((benign(rng, imported), scores)), request_size=request_size)


def _interleaved(rng: Generator) -> Trial:
    scores, groups = clustered(rng, QUIET_LENGTH, 0.3, at_once=20)
    return Trial(scores, groups=groups)


def _burst(rng: Generator) -> Trial:
    scores = benign(rng, 6_000)
    start = rng.integers(100, 5_000)
    scores[start : start + 40] = 0.999
    return Trial(scores, request_size=1)


def _near_one(rng: Generator, n: int, shift: float = 0.0) -> np.ndarray:
    return expit(rng.normal(7 + shift, 1, n).astype(np.float32)).astype(np.float64)


def _tail_only(rng: Generator) -> np.ndarray:
    return benign(rng, HORIZON, 4.0 * (rng.random(HORIZON) < 0.03))


def _ramp(rng: Generator) -> np.ndarray:
    return benign(rng, HORIZON, np.log(1.05) * np.arange(HORIZON) / 1_000)


QUIET = (
    Quiet("No drift", lambda rng: Trial(benign(rng, QUIET_LENGTH)), 0.01),
    Quiet("Clustered, requests of 1", partial(_in_runs, request_size=1), 0.03),
    Quiet("Clustered, requests of 100", partial(_in_runs, request_size=100), 0.03),
    Quiet("Clustered, requests of 5,000", partial(_in_runs, request_size=5_000), 0.03),
    Quiet("Clustered, after an import", partial(_in_runs, request_size=1, imported=5_000), 0.03),
    Quiet("20 conversations at once, with `group`", _interleaved, 0.03),
    Quiet("One burst of 40 extreme scores", _burst, 0.02),
)
CHANGES = (
    Change("+0.3", partial(benign, n=HORIZON, shift=0.3), 0.95, 2_000),
    Change("+1.3", partial(benign, n=HORIZON, shift=1.3), 1, 150),
    Change("3% of scores get +4", _tail_only, 0.95, 2_500),
    Change("Every score x 0.1", lambda rng: benign(rng, HORIZON) * 0.1, 1, 150),
    Change("float32 near 1, +1.3", partial(_near_one, n=HORIZON, shift=1.3), 1, 150, _near_one),
    Change("Rising 5% every 1,000", _ramp, 0.95, HORIZON),
)


def guardcal_alarm(trial: Trial) -> int | None:
    """How many scores had arrived at the first drift alarm."""
    stream = Simulated()
    for start in range(0, len(trial.scores), 5_000):
        rows = slice(start, start + 5_000)
        groups = None if trial.groups is None else trial.groups[rows]
        stream.post(trial.scores[rows], groups=groups, split=trial.request_size)
        if shifts := stream.state.decisions.shifts:
            return min(shift.found.seq for shift in shifts.values())
    return None


def adwin_alarm(trial: Trial, on_logits: bool) -> int | None:
    from river.drift import ADWIN

    values = logit(np.clip(trial.scores, 1e-12, 1 - 1e-12)) if on_logits else trial.scores
    detector = ADWIN()
    for seen, value in enumerate(values.tolist(), 1):
        detector.update(value)
        if detector.drift_detected and seen > trial.change:  # earlier alarms are forgiven
            return seen
    return None


Detector = Callable[[Trial], int | None]
DETECTORS: dict[str, Detector] = {
    "guardcal": guardcal_alarm,
    "ADWIN": partial(adwin_alarm, on_logits=False),
    "ADWIN on logits": partial(adwin_alarm, on_logits=True),
}


def false_alarms(case: Quiet, runs: int, seed: int, detect: Detector = guardcal_alarm) -> float:
    """The share of runs with an alarm."""
    trials = map(case.trial, generators(case.name, runs, seed))
    return sum(detect(trial) is not None for trial in trials) / runs


def detections(
    case: Change, start: int, runs: int, seed: int, detect: Detector = guardcal_alarm
) -> tuple[float, float]:
    """The share of runs that alarm after the change, and their median delay."""
    alarms = (detect(case.trial(rng, start)) for rng in generators(case.name, runs, seed))
    delays = [alarm - start for alarm in alarms if alarm and alarm > start]
    return len(delays) / runs, float(np.median(delays)) if delays else np.inf


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--runs", type=int, default=200)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--no-peers", action="store_true")
    options = parser.parse_args()
    runs, seed = options.runs, options.seed
    detectors = {"guardcal": guardcal_alarm} if options.no_peers else DETECTORS
    missed = []

    def quiet_rows() -> Iterator[list[str]]:
        for case in QUIET:
            shares = [false_alarms(case, runs, seed, detect) for detect in detectors.values()]
            if shares[0] > case.at_most:
                missed.append(case.name)
            yield [case.name, f"{case.at_most:.0%}", *(f"{share:.1%}" for share in shares)]

    def change_rows() -> Iterator[list[str]]:
        for case, start in ((case, start) for case in CHANGES for start in STARTS):
            found = [detections(case, start, runs, seed, detect) for detect in detectors.values()]
            if found[0][0] < case.at_least or found[0][1] > case.median_delay:
                missed.append(f"{case.name} after {start:,}")
            cells = (f"{share:.1%} ({delay:,.0f})" if share else "0%" for share, delay in found)
            yield [case.name, f"{start:,}", f"{case.at_least:.0%} ({case.median_delay:,})", *cells]

    print_table(["Traffic", "Target, at most", *detectors], quiet_rows())
    print_table(["Change", "After", "Target", *detectors], change_rows())
    exit_if_any(missed)


if __name__ == "__main__":
    main()
