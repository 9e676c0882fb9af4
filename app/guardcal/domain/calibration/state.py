"""What the step is given, and what it remembers from one call to the next."""

from dataclasses import dataclass, field, replace
from datetime import datetime, timedelta
from typing import Literal

from guardcal.domain.calibration.fallbacks import Trail
from guardcal.domain.calibration.record import AlertKind, Threshold
from guardcal.domain.calibration.summary import Summary
from guardcal.domain.calibration.window import Bounds
from guardcal.domain.monitors.breach import Breach
from guardcal.domain.monitors.censoring import Censor
from guardcal.domain.monitors.drift import Drift
from guardcal.domain.names import StreamName
from guardcal.domain.policy import Pin, Policy
from guardcal.stats.drift.evidence import Direction

MAX_RESTARTS = 16

Severity = Literal["warning", "critical"]
Span = tuple[int, int]
"""A first and a last seq."""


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


@dataclass(frozen=True)
class Restart:
    """From here on, the window holds only later scores."""

    cause: Literal["drift", "censored_feed", "accepted", "settled"]
    began: int
    seq: int
    at: datetime
    replaced: Span | None = None
    """The window that it ended, which pruning spares so that the restart can be undone."""


@dataclass(frozen=True)
class Finding:
    """An alert that should be open."""

    kind: AlertKind
    severity: Severity
    direction: Direction | None
    summary: str


@dataclass(frozen=True)
class Published:
    """What is being served, and the scores that it came from."""

    policy: Policy
    record: Threshold
    summary: Summary
    findings: tuple[Finding, ...]
    bounds: Bounds
    span: Span
    """No score of that window lies outside this."""


@dataclass(frozen=True)
class State:
    """Thresholds in here are risks: see `policy.mirror`."""

    policy: Policy = field(default_factory=Policy)
    cursor: int = 0
    baseline_after: int = 0
    version: int = 0
    """Of the threshold being served."""
    drift: Drift = field(default_factory=Drift)
    breach: Breach = field(default_factory=Breach)
    breach_after: int = 0
    """Flags up to this seq were stamped under another budget."""
    censor: Censor = field(default_factory=Censor)
    restarts: tuple[Restart, ...] = ()
    trail: Trail = ()
    ceiling: float | None = None
    """The last threshold from before the latest drift, which `tighten` will not go past."""
    published: Published | None = None
    due_at: datetime | None = None
    """When the step must run again even if no score arrives."""

    def restarted(self, restart: Restart) -> "State":
        return replace(self, restarts=(*self.restarts, restart)[-MAX_RESTARTS:])

    @property
    def changed_after(self) -> int:
        """The last seq from before the latest change in the traffic."""
        starts = [shift.began for shift in self.drift.shifts]
        return max([*starts, *(restart.began for restart in self.restarts)], default=0)

    def bounds(self, now: datetime) -> Bounds:
        last = self.restarts[-1] if self.restarts else None
        return Bounds(
            size=self.policy.window_size,
            through=self.cursor,
            after=last.seq if last else 0,
            restarted_at=last.at if last else None,
            oldest_allowed=self.policy.oldest_allowed(now),
        )

    def spared(self) -> list[Span]:
        """The scores that pruning must leave, however old."""
        spans = [(self.baseline_after + 1, self.drift.baseline_end)]
        if self.drift.shifts:
            spans += [restart.replaced for restart in self.restarts if restart.replaced]
        if self.censor.fired is not None:
            spans.append((self.censor.began, self.censor.fired))
        return [*spans, self.published.span] if self.published else spans
