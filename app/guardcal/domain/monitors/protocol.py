"""What every monitor is given, and what it gives back."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from datetime import datetime
from typing import Generic, Literal, TypeVar

from guardcal.domain.alerts import Facts, Severity
from guardcal.domain.rhythm.memory import Rhythm
from guardcal.domain.scores import Scores, Window
from guardcal.domain.times import from_micros
from guardcal.stats.drift.evidence import Move

Sums = TypeVar("Sums")

Doubt = Literal["late", "stuck", "censored"]
"""Why a benign score is hidden from monitors."""


@dataclass(frozen=True)
class Moment:
    """A place in a stream: just after the score with this seq, which was observed `at`."""

    seq: int
    at: datetime

    @classmethod
    def after(cls, scores: Scores | Window, place: int) -> "Moment":
        return cls(int(scores.seq[place]), from_micros(scores.time[place]))


@dataclass(frozen=True)
class StreamEvent:
    """Something that happened to a stream.

    A `raised` event opens the condition named `kind`, which is an alert until it is `cleared`.
    A `noted` one is over at once. `decisions.TRANSITIONS` lists the kinds that do more than that.
    """

    kind: str
    verb: Literal["raised", "cleared", "noted"]
    found: Moment
    """Where it became known."""
    began: Moment
    """Just before the scores that show it. For a gradual change this is an estimate."""
    facts: Facts = field(default_factory=dict)


def cleared(kind: str, found: Moment) -> StreamEvent:
    return StreamEvent(kind, "cleared", found, found)


@dataclass(frozen=True)
class Restart:
    """From `start` on, the window holds only later scores."""

    cause: Literal["drift", "censored_feed", "accepted", "settled"]
    began: Moment
    """Just before the change that called for it."""
    start: Moment
    move: Move | None = None
    """For drift: which quantile moved, and which way in terms of risk."""
    alarm: Moment | None = None
    """Set if the window keeps some scores from before the alarm, so that no hold is needed."""

    @property
    def found(self) -> Moment:
        return self.alarm or self.start


@dataclass(frozen=True)
class Context:
    """What has been decided, and what is being served, as some scores arrive."""

    open: Mapping[str, StreamEvent] = field(default_factory=dict)
    """The event that raised each condition that is still open."""
    turned: Mapping[str, int] = field(default_factory=dict)
    """The seq at which each condition was last raised or cleared."""
    calm_since: Mapping[str, datetime] = field(default_factory=dict)
    """For each open drift whose evidence has died down, since when."""
    restarts: tuple[Restart, ...] = ()
    baseline_after: int = 0
    budget: float = 0.02
    threshold: float | None = None
    """The threshold being served, as a risk."""
    held: bool = False
    """Whether that threshold was certified on an earlier window than this one."""
    window: Window = field(default_factory=Window)
    recent: Window = field(default_factory=Window)
    """The latest benign scores, restarts or not."""
    rhythm: Rhythm = field(default_factory=Rhythm)
    hour: Window | None = None
    """This hour's scores on earlier days, if the threshold was certified on those."""
    levels: Mapping[str, float] = field(default_factory=dict)
    """Each level's budget, by name."""
    parts: Mapping[str, float | None] = field(default_factory=dict)
    """The thresholds served for the levels, or for a panel's members, as risks."""


@dataclass(frozen=True)
class Monitor(Generic[Sums]):
    """Running sums over a stream's scores. They may be thrown away, and summed again.

    `advance(sums, scores, context)` takes in one or more scores, and gives the new sums and
    any events. Only the earliest events count: every monitor is then run up to there, the
    events are applied, and the remaining scores come with the new context. So a monitor need
    not foresee what its own event will change.
    """

    name: str
    """The key of its stored sums, and the kind of the condition that it raises, if only one."""
    initial: Sums
    """A frozen dataclass of values that JSON can hold."""
    advance: Callable[[Sums, Scores, Context], tuple[Sums, list[StreamEvent]]]
    since: Callable[[Context], int] = lambda context: 0
    """It sees only the scores after this seq. When that changes, it starts from `initial`."""
    despite: tuple[Doubt, ...] = ()
    """The doubtful scores that it sees nonetheless."""
    severity: Severity = "warning"
    facts: Callable[[Sums, StreamEvent], Facts] = lambda sums, raised: raised.facts
    """The up-to-date facts of its open alert."""
    live_only: bool = False
    """Its events stand after a removal, and lost sums start from `initial`: it needs the very
    threshold that was being served, which stored scores do not give."""
