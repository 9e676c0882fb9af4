"""What a stream promises, and how far it may move on its own."""

from collections.abc import Mapping
from dataclasses import dataclass, field, fields
from datetime import datetime, timedelta
from typing import Any, Literal, TypeVar

from guardcal.domain.errors import InvalidInputError, NotFoundError
from guardcal.stats.arrays import Floats
from guardcal.stats.certificate import scores_required
from guardcal.text.numbers import exact_percent

MAX_WINDOW_SIZE = 1_000_000
MAX_LEVELS = 4

MAIN = ""
"""Stands for the policy's own budget, among the names of its levels."""

Flag = Literal["above", "below"]
OnDrift = Literal["follow", "tighten"]
Mode = Literal["enforce", "shadow", "retired"]
SiblingBy = Literal["key", "source"]
Overrides = Mapping[str, Any]
Layers = dict[str, Overrides]
"""Overrides by their origin, the weakest first: "service", "detector", "rule 1" on, "stream"."""
_Values = TypeVar("_Values", float, Floats)


@dataclass(frozen=True)
class Policy:
    budget: float = 0.02
    confidence: float = 0.95
    window_size: int = 10_000
    max_age_seconds: int | None = 30 * 86_400
    flag: Flag = "above"
    on_drift: OnDrift = "follow"
    min_recall: float | None = None
    loosest_threshold: float | None = None
    stale_after_seconds: int | None = 3 * 86_400
    strictest_threshold: float | None = None
    set_aside_groups: bool = True
    time_of_day: bool = True
    mode: Mode = "enforce"
    borrow_from: str | None = None
    """A pattern of the sources whose thresholds the stream may serve until it has its own."""
    sibling_by: SiblingBy = "key"
    """Whether the sources that one scoped key created lend as one sibling, or each for itself."""
    levels: dict[str, float] = field(default_factory=dict)
    """More budgets on the same window, by name."""

    def oldest_allowed(self, now: datetime) -> datetime | None:
        if self.max_age_seconds is None:
            return None
        return now - timedelta(seconds=self.max_age_seconds)


_FIELDS = tuple(each.name for each in fields(Policy))

OPERATORS_FIELDS = ("borrow_from", "sibling_by")
"""They bear on other tenants, so a scoped key can neither set nor drop them."""

BESIDE_THE_WINDOW = {"mode", "stale_after_seconds", *OPERATORS_FIELDS}
"""The fields that have no bearing on which scores count."""


def same_evidence(old: Policy, new: Policy) -> bool:
    """Whether the scores held in memory under one policy will do for the other."""
    return all(getattr(old, f) == getattr(new, f) for f in _FIELDS if f not in BESIDE_THE_WINDOW)


@dataclass(frozen=True)
class Pin:
    threshold: float
    expires_at: datetime | None = None
    note: str | None = None

    def holds_at(self, now: datetime) -> bool:
        return self.expires_at is None or now < self.expires_at


def mirror(value: _Values, flag: Flag) -> _Values:
    """A score as a risk, where high is always risky, or a risk as a score. Never -0.0."""
    return value if flag == "above" else 0.0 - value


def inherit(*layers: Overrides) -> Policy:
    """The policy in force, from the service's overrides down to the stream's.

    A field that this release does not know is passed over: during an upgrade, a newer replica
    may have stored it.
    """
    return Policy(**{f: value for layer in layers for f, value in layer.items() if f in _FIELDS})


def origins(layers: Layers) -> dict[str, str]:
    """For each field, the layer that has the last word on it, or "default"."""
    last = {name: origin for origin, layer in layers.items() for name in layer}
    return {name: last.get(name, "default") for name in _FIELDS}


def require_level(policy: Policy, level: str) -> None:
    if level != MAIN and level not in policy.levels:
        known = ", ".join(sorted(policy.levels)) or "none"
        raise NotFoundError(f"level: the stream has no level {level}. Its policy has: {known}.")


def check_certifiable(policy: Policy, whose: str, members: int = 0) -> None:
    """`members` is how many a panel has. Each needs an outlier of its own, and it has no levels."""
    strictest, loosest, flag = policy.strictest_threshold, policy.loosest_threshold, policy.flag
    if strictest is not None and loosest is not None and mirror(strictest - loosest, flag) > 0:
        raise InvalidInputError(
            f"With flag: {flag}, a strictest_threshold of {strictest!r} is looser than the "
            f"loosest_threshold of {loosest!r} for {whose}, so nothing could be served."
        )
    _check_window(policy, policy.budget, whose, max(members - 1, 0))
    for name, budget in () if members else policy.levels.items():
        _check_window(policy, budget, f"level {name} of {whose}", 0)


def _check_window(policy: Policy, budget: float, whose: str, allowed: int) -> None:
    needed = scores_required(budget, policy.confidence, allowed)
    if policy.window_size >= needed:
        return
    remedy = (
        f"window_size must be at least {needed}"
        if needed <= MAX_WINDOW_SIZE
        else f"that needs {needed} scores, and the largest window_size is {MAX_WINDOW_SIZE}"
    )
    raise InvalidInputError(
        f"A window_size of {policy.window_size} can never certify a budget of "
        f"{exact_percent(budget)} at {exact_percent(policy.confidence)} confidence "
        f"for {whose}: {remedy}."
    )
