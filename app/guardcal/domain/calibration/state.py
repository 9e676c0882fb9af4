"""What the step is given, and what it remembers from one call to the next."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from datetime import datetime, timedelta
from typing import Any

from guardcal.domain.alerts import Finding
from guardcal.domain.calibration.decisions import Decisions
from guardcal.domain.calibration.fallbacks import Fallbacks
from guardcal.domain.calibration.journal import Journal
from guardcal.domain.calibration.record import Threshold
from guardcal.domain.calibration.summary import Summary
from guardcal.domain.calibration.window import Bounds, bounds_of
from guardcal.domain.names import StreamName
from guardcal.domain.policy import Pin, Policy, mirror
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

    def pinned_risk(self, now: datetime) -> float | None:
        pin = self.pin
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

    @property
    def decisions(self) -> Decisions:
        return self.journal.decisions

    def bounds(self, now: datetime) -> Bounds:
        return bounds_of(self.policy, self.decisions, self.cursor, now)

    def spared(self) -> list[Span]:
        """The scores that pruning must leave, however old."""
        if (published := self.published) is None:
            return []
        spans = [(published.baseline[0], published.baseline_read_through), published.span]
        spans += published.hours
        # Removing a flood brings back the window that it replaced, and finds the rest again.
        if self.decisions.shifts:
            spans += [entry.window for entry in self.journal.entries if entry.window]
        return spans + [(e.began.seq + 1, e.found.seq) for e in self.decisions.open.values()]
