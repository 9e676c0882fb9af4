"""How the current traffic compares with the baseline, in the detector's own scale."""

import math
from dataclasses import dataclass
from datetime import datetime
from typing import Literal

import numpy as np

from guardcal.domain.calibration.decisions import Decisions
from guardcal.domain.calibration.period import started_at
from guardcal.domain.calibration.window import Evidence
from guardcal.domain.monitors.drift import Drift
from guardcal.domain.policy import Flag
from guardcal.domain.scores import UNMEASURED, Flags
from guardcal.stats.drift.evidence import Direction
from guardcal.stats.quantiles import Quantile, quantile_interval
from guardcal.stats.rates import Rate, rate_of

DriftStatus = Literal["warming_up", "stable", "drifting"]


@dataclass(frozen=True)
class Movement:
    baseline: Quantile
    current: Quantile
    difference: float | None
    ratio: float | None
    drifting: bool
    direction: Direction | None


@dataclass(frozen=True)
class Summary:
    status: DriftStatus
    median: Movement
    p99: Movement
    changed_at: datetime | None
    measured_fpr: Rate


def summarise(drift: Drift, decisions: Decisions, evidence: Evidence, flag: Flag) -> Summary:
    recent = evidence.recent.without_groups(decisions.muted)
    current, baseline = recent.risk[recent.seq > decisions.changed_after], drift.quantiles
    moved = dict(decisions.shifts.keys())
    return Summary(
        status="drifting" if moved else "stable" if drift.watching else "warming_up",
        median=_movement(
            baseline.median, quantile_interval(current, 0.5), moved.get("median"), flag
        ),
        p99=_movement(baseline.p99, quantile_interval(current, 0.99), moved.get("p99"), flag),
        changed_at=min((started_at(decisions, move) for move in decisions.shifts), default=None),
        measured_fpr=measured_rate(evidence.flags),
    )


def measured_rate(flags: Flags) -> Rate:
    flagged, measured = np.count_nonzero(flags == 1), np.count_nonzero(flags != UNMEASURED)
    return rate_of(int(flagged), int(measured))


def as_scores(quantile: Quantile, flag: Flag) -> Quantile:
    return quantile if flag == "above" else quantile.mirrored()


def _movement(
    baseline: Quantile, current: Quantile, moved: Direction | None, flag: Flag
) -> Movement:
    baseline, current = as_scores(baseline, flag), as_scores(current, flag)
    difference = ratio = None
    if baseline.value is not None and current.value is not None:
        difference = _finite(current.value - baseline.value)
        if baseline.value > 0 and current.value > 0:
            ratio = _finite(current.value / baseline.value)
    direction: Direction | None = None
    if moved:
        direction = "up" if (moved == "up") == (flag == "above") else "down"
    return Movement(baseline, current, difference, ratio, moved is not None, direction)


def _finite(value: float) -> float | None:
    return value if math.isfinite(value) else None
