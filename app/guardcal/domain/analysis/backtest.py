"""A backtest's data: the log, what its replay served, and the results."""

from dataclasses import dataclass
from datetime import date, datetime

from guardcal.domain.alerts import AlertKind, Severity
from guardcal.domain.calibration.record import MemberShare, Reason, Status
from guardcal.domain.names import StreamName
from guardcal.domain.panels import Member
from guardcal.domain.policy import Flag
from guardcal.stats.arrays import Bools, Floats, Ints
from guardcal.stats.rates import Rate


@dataclass(frozen=True)
class ScoreLog:
    """One stream's scores, as parallel columns in order of time."""

    name: StreamName
    score: Floats
    """For a panel, a row for each request and a column for each member."""
    time: Ints
    attack: Bools
    group: Ints
    members: tuple[Member, ...] = ()
    """In name order."""


@dataclass(frozen=True)
class ServedAt:
    """What was served from this time until the next entry's."""

    at: datetime
    threshold: float | None
    status: Status
    reason: Reason | None
    thresholds: dict[str, float] | None = None
    """A panel's, in place of `threshold`."""

    @property
    def serves(self) -> bool:
        return self.threshold is not None or self.thresholds is not None

    def threshold_of(self, detector: str) -> float | None:
        return self.thresholds[detector] if self.thresholds else self.threshold


@dataclass(frozen=True)
class PastAlert:
    """`summary` says what opened it. If it never resolved, that ends with the advice then sent."""

    kind: AlertKind
    severity: Severity
    started_at: datetime
    resolved_at: datetime | None
    summary: str


@dataclass(frozen=True)
class ServedHistory:
    """What was served for one budget."""

    thresholds: list[ServedAt]
    met: list[ServedAt | None]
    """For each batch, the entry before it; None if that served no threshold."""


@dataclass(frozen=True)
class Replayed(ServedHistory):
    """What the service did with a log."""

    ends: Ints
    """For each batch, the position in the log after its last score."""
    alerts: list[PastAlert]
    levels: dict[str, ServedHistory]
    last_shares: tuple[MemberShare, ...]
    """A panel's members, as its last record gave them."""


@dataclass(frozen=True)
class RuleRates:
    """The shares of benign scores and of attacks that a rule flagged. None without attacks."""

    fpr: Rate
    recall: Rate | None


@dataclass(frozen=True)
class Compared(RuleRates):
    """The service's rates, and those of the other two rules on the same scores."""

    cutoff: RuleRates | None
    percentile: RuleRates


@dataclass(frozen=True)
class DayRates(Compared):
    day: date


@dataclass(frozen=True)
class HourRates(Compared):
    """One hour of the day, over all days."""

    hour: int


@dataclass(frozen=True)
class BudgetResult(Compared):
    """How one budget fared. Scores that met no threshold for it are in none of its rates."""

    budget: float
    certified_share: float
    seconds_by_status: dict[str, float]
    days: list[DayRates]
    hours: list[HourRates]
    thresholds: list[ServedAt]


@dataclass(frozen=True)
class MemberResult(RuleRates):
    """What one member of a panel flagged, and how much of that no other member did.

    The shares are of what the panel flagged. `turns` and `unspent_turns` are as at the log's end.
    """

    detector: str
    weight: float
    flag: Flag
    share_of_flags: float | None
    share_of_attacks: float | None
    flags_alone: int
    attacks_alone: int | None
    turns: int | None
    unspent_turns: int | None


@dataclass(frozen=True)
class Backtest(BudgetResult):
    """`scores` counts the benign ones or, for a panel, its benign requests."""

    source: str
    detector: str
    scores: int
    attacks: int
    since: datetime
    until: datetime
    alerts: list[PastAlert]
    levels: dict[str, BudgetResult]
    """The smallest budget first."""
    members: list[MemberResult]

    @property
    def name(self) -> StreamName:
        return StreamName(self.source, self.detector)
