"""What the step is given, and what it remembers from one call to the next."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from datetime import datetime, timedelta
from functools import cached_property
from typing import Any

from guardcal.domain.alerts import Finding
from guardcal.domain.calibration.decisions import Decisions, with_members
from guardcal.domain.calibration.fallbacks import Fallbacks
from guardcal.domain.calibration.journal import Journal
from guardcal.domain.calibration.record import Threshold
from guardcal.domain.calibration.traffic.summary import Summary
from guardcal.domain.calibration.window import Bounds, bounds_of
from guardcal.domain.monitors.protocol import Monitor
from guardcal.domain.monitors.registry import MEMBER_MONITORS, MONITORS, PANEL_MONITORS
from guardcal.domain.names import StreamName
from guardcal.domain.panels import Member
from guardcal.domain.policy import MAIN, Pin, Policy, mirror
from guardcal.domain.rhythm.hours import Span
from guardcal.domain.rhythm.memory import Rhythm
from guardcal.stats.borrowing import Loan

AllSums = Mapping[str, Any]
"""Each monitor's sums, by its name."""


@dataclass(frozen=True)
class Tuning:
    """The service's settings that bear on calibration."""

    publish_every: timedelta = timedelta(seconds=5)
    calm: timedelta = timedelta(days=1)
    max_attacks: int = 100_000


@dataclass(frozen=True)
class Stream:
    """What people and ingest have set; the step only reads it."""

    name: StreamName
    policy: Policy
    silent_since: datetime
    pin: Pin | None = None
    tuning: Tuning = Tuning()
    loan: Loan | None = None
    """What its siblings lend it, if it may borrow."""
    level_pins: Mapping[str, Pin] = field(default_factory=dict)
    members: tuple[Member, ...] = ()
    """A panel's members, in name order. Empty for a plain stream."""
    in_panel: bool = False
    """Whether it stands for one member of a panel."""

    @property
    def monitors(self) -> tuple[Monitor[Any], ...]:
        return PANEL_MONITORS if self.members else MEMBER_MONITORS if self.in_panel else MONITORS

    @property
    def pins(self) -> dict[str, Pin]:
        """The pins by level, expired ones included."""
        return {**({MAIN: self.pin} if self.pin else {}), **self.level_pins}

    def pinned_risk(self, now: datetime, level: str = MAIN) -> float | None:
        pin = self.pins.get(level)
        return mirror(pin.threshold, self.policy.flag) if pin and pin.holds_at(now) else None


@dataclass(frozen=True)
class Requests:
    """What people have asked for since the last step."""

    removed_from: int | None = None
    """The lowest seq of the benign scores that were removed or relabelled."""
    accept: bool = False


@dataclass(frozen=True)
class Published:
    """What is being served, and the scores that it came from."""

    record: Threshold
    summary: Summary
    findings: tuple[Finding, ...]
    bounds: Bounds
    span: Span
    """No score of that window lies outside this."""
    baseline: Span
    baseline_read_through: int
    """The scores up to here settled where the baseline ends."""
    set_aside: tuple[int, ...] = ()
    """The groups whose scores were in that window, but were not used."""
    hours: tuple[Span, ...] = ()
    """The earlier days' hours whose scores were used in place of that window."""
    levels: dict[str, tuple[tuple[int, ...], tuple[Span, ...]]] = field(default_factory=dict)
    """Each level's own `set_aside` and `hours`."""
    member_baselines: dict[str, Span] = field(default_factory=dict)
    """In a panel, each member's baseline, through the last score that settled its end."""


@dataclass(frozen=True)
class Lingering:
    """How long the conditions that depend on the choice have lasted."""

    blind_at: int | None = None
    """The last seq at which the threshold was blind, while that alert is open."""
    short_since: datetime | None = None
    """From when a stream that once certified has been unable to."""


@dataclass(frozen=True)
class State:
    """Thresholds in here are risks: see `policy.mirror`."""

    policy: Policy = field(default_factory=Policy)
    cursor: int = 0
    journal: Journal = field(default_factory=Journal)
    fallbacks: Fallbacks = ()
    lingering: Lingering = Lingering()
    rhythm: Rhythm = field(default_factory=Rhythm)
    sums: AllSums = field(default_factory=dict)
    """The only part that can be recomputed. The step does so for any monitor that is missing."""
    published: Published | None = None
    due_at: datetime | None = None
    """When the step must run again even if no score arrives."""
    panel: tuple[Member, ...] = ()
    members: dict[str, "State"] = field(default_factory=dict)
    """For a panel: the weights and flags in force, and each member's own state."""

    @cached_property
    def decisions(self) -> Decisions:
        own = self.journal.decisions
        return (
            with_members(own, [m.decisions for m in self.members.values()]) if self.members else own
        )

    @property
    def conditions(self) -> set[str]:
        """The kinds of the open conditions, any member's included."""
        return {kind for each in (self, *self.members.values()) for kind in each.decisions.open}

    def bounds(self, now: datetime) -> Bounds:
        return bounds_of(self.policy, self.decisions, self.cursor, now)

    def spared(self) -> list[Span]:
        """The scores that pruning must leave, however old."""
        if (published := self.published) is None:
            return []
        spans = [(published.baseline[0], published.baseline_read_through), published.span]
        spans += [*published.hours, *published.member_baselines.values()]
        spans += [span for _, hours in published.levels.values() for span in hours]
        return spans + [span for each in (self, *self.members.values()) for span in each._suspect()]

    def _suspect(self) -> list[Span]:
        spans = [(e.began.seq + 1, e.found.seq) for e in self.decisions.open.values()]
        # Removing a flood brings back the window that it replaced, and finds the rest again.
        if self.decisions.shifts:
            spans += [entry.window for entry in self.journal.entries if entry.window]
        return spans
