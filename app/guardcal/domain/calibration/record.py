"""The threshold record that guardrails fetch."""

import math
from dataclasses import dataclass, field
from datetime import datetime
from typing import Annotated, Literal

import numpy as np
from pydantic import Field

from guardcal.domain.alerts import AlertKind
from guardcal.domain.policy import Flag, Mode
from guardcal.domain.stamps import Cutoffs, checksum_of
from guardcal.stats.certificate import FprDistribution
from guardcal.stats.rates import Rate

Status = Literal["warming_up", "certified", "held", "pinned", "borrowed"]
Limit = Literal["min_recall", "loosest_threshold", "strictest_threshold"]
Reason = Literal["drift", "censored_feed", "constant_scores", "too_few_scores", Limit]
BasisName = Literal["window", "time_of_day"]
Caveat = Literal[
    "constant_scores",
    "tied_at_threshold",
    "saturated",
    "min_recall_unchecked",
    "recalibration_failing",
    "late_scores",
    "unreachable",
    "change_pending",
    "pin_over_budget",
    "pin_flags_nothing",
    "partly_saturated",
]

_OF_PANELS = Field(exclude_if=lambda value: value is None)


@dataclass(frozen=True)
class BestAvailable:
    """The weaker promise that the most extreme score so far earns."""

    threshold: float
    fpr_upper_bound: float


@dataclass(frozen=True)
class Pinned:
    """`would_flag` holds the current traffic, up to 2,000 benign scores, against the pin."""

    note: str | None
    expires_at: datetime | None
    calibrated_threshold: float | None
    would_flag: Rate | None = None


@dataclass(frozen=True)
class Borrowed:
    """`chance_over_budget` is a bound, and holds only for a source like those that lend.

    If its own scores show it to be `unlike` them, their highest is served, and only
    `best_available` is promised.
    """

    unlike: bool
    chance_over_budget: float | None


@dataclass(frozen=True)
class SetAside:
    """What was left out of the window, because a few groups would have spoilt it."""

    groups: int
    scores: int


@dataclass(frozen=True)
class Level:
    """One more budget on the same window. Its fields mean what the record's do.

    `kept_in_order`: it serves a neighbouring budget's threshold, so that a smaller budget never
    has a stricter one. `warnings` may hold `saturated`, and those about a pin.
    """

    budget: float
    status: Status
    reason: Reason | None
    threshold: float | None
    threshold_inclusive: float | None
    n: int
    allowed: int | None
    scores_needed: int
    certified_fpr: FprDistribution | None
    recall: Rate | None
    basis: BasisName
    pin: Pinned | None
    kept_in_order: bool
    warnings: tuple[Caveat, ...] = ()


@dataclass(frozen=True)
class MemberShare:
    """One detector of a panel, and what it contributes.

    `turns` is its part of the panel's `allowed` + 1. `unspent_turns` of those went to scores
    that are tied with its threshold, and flag nothing.
    `share_of_flags` is of the window's flagged requests, and `share_of_attacks` of the attacks
    caught. Members overlap, so those may add up to more than 1. `attacks_alone` counts the
    attacks that no other member catches. `warnings` may hold `constant_scores` and `saturated`.
    `past_limit`: the window gives it a threshold that the policy's limits forbid.
    """

    detector: str
    weight: float
    flag: Flag
    threshold: float | None = None
    threshold_inclusive: float | None = None
    turns: int | None = None
    unspent_turns: int | None = None
    share_of_flags: float | None = None
    share_of_attacks: float | None = None
    attacks_alone: int | None = None
    warnings: tuple[Caveat, ...] = ()
    past_limit: bool = False


@dataclass(frozen=True)
class Threshold:
    """The cutoff to use now, with a strict comparison, and the promise that it carries.

    `basis` says which scores `n`, `allowed` and the promise are about.
    `ready_at` is roughly when a window that is short of scores will have enough.
    `mode` says whether guardrails should act on it: only under `enforce`.
    A `panel` has no `threshold`. It flags a request if any member's score is beyond that member's
    entry in `thresholds`, on the side that `flags` gives.
    `status`, `reason`, `warnings` and `alerts` may gain values in later releases.
    """

    source: str
    detector: str
    version: int
    status: Status
    reason: Reason | None
    threshold: float | None
    flag: Flag
    threshold_inclusive: float | None
    budget: float
    confidence: float
    n: int
    effective_n: int
    allowed: int | None
    scores_needed: int
    certified_fpr: FprDistribution | None
    best_available: BestAvailable | None
    recall: Rate | None
    pin: Pinned | None
    warnings: tuple[Caveat, ...]
    alerts: tuple[AlertKind, ...]
    statement: str
    computed_at: datetime
    set_aside: SetAside | None = None
    ready_at: datetime | None = None
    basis: BasisName = "window"
    mode: Mode = "enforce"
    borrowed: Borrowed | None = None
    levels: dict[str, Level] = field(default_factory=dict)
    panel: str | None = None
    thresholds: dict[str, float] | None = None
    flags: Annotated[dict[str, Flag] | None, _OF_PANELS] = None
    members: Annotated[tuple[MemberShare, ...] | None, _OF_PANELS] = None

    @property
    def budgets(self) -> list["Threshold | Level"]:
        """The main one, and then the levels."""
        return [self, *self.levels.values()]

    @property
    def serves(self) -> bool:
        return self.threshold is not None or self.thresholds is not None


def cutoffs_of(record: Threshold) -> Cutoffs | None:
    """None if the main threshold is all that it serves."""
    if record.thresholds and (members := record.members):
        return Cutoffs(tuple(m.threshold for m in members), tuple(m.flag for m in members))
    if not record.levels:
        return None
    levels = dict(sorted(record.levels.items()))
    return Cutoffs(
        tuple(level.threshold for level in levels.values()),
        (record.flag,) * len(levels),
        checksum_of({name: level.budget for name, level in levels.items()}),
    )


def inclusive(threshold: float, flag: Flag) -> float | None:
    """The cutoff for `>=` or `<=`. The next float64 would round back on meeting a float32."""
    toward = np.float32(math.inf if flag == "above" else -math.inf)
    with np.errstate(over="ignore"):
        rounded = np.float32(threshold)
        moved = float(np.nextafter(rounded, toward))
    return moved + 0.0 if math.isfinite(moved) and np.isfinite(rounded) else None
