"""How the current traffic compares with the baseline, in the detector's own scale."""

import math
from dataclasses import dataclass, field, replace
from datetime import datetime
from typing import Literal

import numpy as np

from guardcal.domain.calibration.decisions import Decisions
from guardcal.domain.calibration.traffic.change_times import started_at
from guardcal.domain.calibration.traffic.distortions import Distortion, among_flags
from guardcal.domain.calibration.traffic.spikes import SHARES, is_back
from guardcal.domain.calibration.window import Evidence
from guardcal.domain.monitors.drift import Drift
from guardcal.domain.policy import Flag
from guardcal.domain.scores import UNMEASURED, Flags, Window
from guardcal.stats.drift.evidence import Direction
from guardcal.stats.quantiles import Quantile, quantile_interval
from guardcal.stats.rates import Rate, rate_of

DriftStatus = Literal["warming_up", "stable", "drifting"]


@dataclass(frozen=True)
class Movement:
    """`back`: its drift alert is still open, but the level has returned to the baseline's."""

    baseline: Quantile
    current: Quantile
    difference: float | None
    ratio: float | None
    drifting: bool
    direction: Direction | None
    back: bool = False


@dataclass(frozen=True)
class Summary:
    """If `distorted_by` names anything, only `sound_fpr`, on the scores since, can be trusted."""

    status: DriftStatus
    median: Movement
    p99: Movement
    changed_at: datetime | None
    measured_fpr: Rate
    distorted_by: tuple[Distortion, ...] = ()
    sound_fpr: Rate | None = None
    levels: dict[str, Rate] = field(default_factory=dict)
    """Each level's measured rate."""
    members: dict[str, "Summary"] = field(default_factory=dict)
    """A panel's. Its own `median` and `p99` are then empty."""

    @property
    def drifting_member(self) -> str | None:
        """The one whose drift began first."""
        began = {name: each.changed_at for name, each in self.members.items() if each.changed_at}
        return min(began, key=began.__getitem__, default=None)


def summarise(drift: Drift, decisions: Decisions, evidence: Evidence, flag: Flag) -> Summary:
    current, baseline = evidence.current(decisions), drift.quantiles
    moved = dict(decisions.shifts.keys())
    distorted_by, sound = among_flags(decisions, evidence)

    def movement(name: Literal["median", "p99"], before: Quantile) -> Movement:
        now, direction = quantile_interval(current, SHARES[name]), moved.get(name)
        back = direction is not None and is_back(decisions, (name, direction), before, now)
        return replace(_movement(before, now, direction, flag), back=back)

    return Summary(
        status="drifting" if moved else "stable" if drift.watching else "warming_up",
        median=movement("median", baseline.median),
        p99=movement("p99", baseline.p99),
        changed_at=min((started_at(decisions, move) for move in decisions.shifts), default=None),
        measured_fpr=measured_rate(evidence.flags),
        distorted_by=tuple(distorted_by),
        sound_fpr=measured_rate(sound) if distorted_by else None,
    )


def summarise_panel(
    members: dict[str, Summary], decisions: Decisions, evidence: Evidence
) -> Summary:
    own = summarise(Drift(), decisions, replace(evidence, recent=Window()), "above")
    statuses = {member.status for member in members.values()}
    gravest_first: tuple[DriftStatus, ...] = ("drifting", "warming_up", "stable")
    return replace(
        own,
        status=next(status for status in gravest_first if status in statuses),
        changed_at=min(filter(None, (m.changed_at for m in members.values())), default=None),
        members=members,
    )


def measured_rate(flags: Flags, confidence: float = 0.95) -> Rate:
    flagged, measured = np.count_nonzero(flags == 1), np.count_nonzero(flags != UNMEASURED)
    return rate_of(int(flagged), int(measured), confidence)


def as_scores(quantile: Quantile, flag: Flag) -> Quantile:
    return quantile if flag == "above" else quantile.mirrored()


def ratio_of(one: Quantile, other: Quantile) -> float | None:
    """None unless both are positive."""
    if one.value is None or other.value is None or min(one.value, other.value) <= 0:
        return None
    return _finite(one.value / other.value)


def _movement(
    baseline: Quantile, current: Quantile, moved: Direction | None, flag: Flag
) -> Movement:
    baseline, current = as_scores(baseline, flag), as_scores(current, flag)
    difference = None
    if baseline.value is not None and current.value is not None:
        difference = _finite(current.value - baseline.value)
    direction: Direction | None = None
    if moved:
        direction = "up" if (moved == "up") == (flag == "above") else "down"
    ratio = ratio_of(current, baseline)
    return Movement(baseline, current, difference, ratio, moved is not None, direction)


def _finite(value: float) -> float | None:
    return value if math.isfinite(value) else None
