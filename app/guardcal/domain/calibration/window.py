"""The scores that calibration keeps at hand, brought up to date as new ones arrive."""

from dataclasses import dataclass, field
from datetime import datetime
from typing import Protocol

import numpy as np

from guardcal.domain.calibration.decisions import Decisions, Gap
from guardcal.domain.policy import Policy
from guardcal.domain.rhythm.hours import Span
from guardcal.domain.scores import Flags, Scores, Window
from guardcal.domain.times import to_micros
from guardcal.stats.arrays import Bools, Floats, Ints
from guardcal.stats.drift.shares import Profile

RECENT_SIZE = 2_000
"""How many of the newest scores stand for the current traffic."""


@dataclass(frozen=True)
class Bounds:
    """Which benign scores a window may hold. It takes the newest `size`, backfill last."""

    size: int
    through: int = 0
    """The last seq taken in."""
    after: int = 0
    """The seq of the last restart."""
    restarted_at: datetime | None = None
    """Backfill from before this is the old traffic, whenever it arrives."""
    oldest_allowed: datetime | None = None
    outages: tuple[Gap, ...] = ()
    muted: tuple[int, ...] = ()

    @property
    def most_muted(self) -> int:
        """Muted groups' scores leave a tenth of the window to others, however many they send."""
        return self.size * 9 // 10

    def follows(self, earlier: "Bounds") -> bool:
        """Whether a window within these is the earlier one with newer scores added."""
        return all(getattr(self, f) == getattr(earlier, f) for f in ("after", "outages", "muted"))


def bounds_of(policy: Policy, decisions: Decisions, through: int, now: datetime) -> Bounds:
    return Bounds(
        size=policy.window_size,
        through=through,
        after=decisions.window_after,
        restarted_at=decisions.restarts[-1].start.at if decisions.restarts else None,
        oldest_allowed=policy.oldest_allowed(now),
        outages=decisions.outages,
        muted=decisions.muted if policy.set_aside_groups else (),
    )


@dataclass(frozen=True)
class Basis:
    """The scores that thresholds are certified on: a window, less any groups set aside."""

    window: Window
    effective_n: int
    """How many independent scores they are worth, at the policy's own budget."""
    groups_aside: tuple[int, ...] = ()
    scores_aside: int = 0
    hours: tuple[Span, ...] = ()
    """Set if they are this clock hour's from earlier days, and not the rolling window."""


@dataclass(frozen=True)
class ThisHour:
    """What earlier days say of the present clock hour."""

    number: int
    key: object
    """What it was made from besides the hour, so that a change there has it made again."""
    basis: Basis | None
    profiles: dict[int, Profile]
    """Of this hour and the one before, by their numbers."""


class PastScores(Protocol):
    """A stream's stored scores. Each method gives those after one seq, through another."""

    def between(self, after: int, through: int) -> Scores: ...

    def first_live(self, after: int, through: int, limit: int) -> Scores: ...

    def last_live(self, after: int, through: int, limit: int) -> Scores: ...

    def among(self, seqs: Ints) -> Scores:
        """Those that have one of these seqs, which are in order."""

    def evidence(self, bounds: Bounds, max_attacks: int) -> Scores:
        """All that `extend` needs to start afresh, and perhaps more."""


@dataclass(frozen=True)
class Evidence:
    """Everything the step needs from a stream's past scores. It can be rebuilt from storage."""

    bounds: Bounds
    live: Window = field(default_factory=Window)
    late: Window = field(default_factory=Window)
    own_attacks: Floats = field(default_factory=lambda: np.empty(0, np.float64))
    recent: Window = field(default_factory=Window)
    """The last RECENT_SIZE live scores outside outages, restarts or not, in order of seq."""
    flags: Flags = field(default_factory=lambda: np.empty(0, np.int8))
    """The stamps of the last `size` live scores, whatever else is known of them."""
    hour: ThisHour | None = None
    suite: Floats = field(default_factory=lambda: np.empty(0, np.float64))
    """The detector's attacks, as risks."""
    level_stamps: Ints = field(default_factory=lambda: np.empty(0, np.int64))
    """Like `flags`, if the stream has levels."""
    members: dict[str, "Evidence"] = field(default_factory=dict)
    """In a panel, each member's own evidence."""

    @property
    def attacks(self) -> Floats:
        return self.own_attacks if len(self.own_attacks) else self.suite

    @property
    def window(self) -> Window:
        spare = self.bounds.size - len(self.live)
        return self.late.newest(spare).then(self.live) if spare and len(self.late) else self.live

    def current(self, decisions: Decisions) -> Floats:
        """The risks that stand for today's traffic: the recent ones since the latest change."""
        recent = self.recent.without_groups(decisions.muted)
        return recent.risk[recent.seq > decisions.current_after]

    @property
    def nbytes(self) -> int:
        parts = (self.live, self.late, self.own_attacks, self.suite, self.recent, self.flags)
        hour = self.hour.basis.window.nbytes if self.hour and self.hour.basis else 0
        members = sum(member.nbytes for member in self.members.values())
        return hour + members + self.level_stamps.nbytes + sum(part.nbytes for part in parts)


def gathered(
    scores: Scores, bounds: Bounds, max_attacks: int, suite: Floats | None = None
) -> Evidence:
    empty = Evidence(bounds) if suite is None else Evidence(bounds, suite=suite)
    return extend(empty, scores, bounds, max_attacks)


def extend(evidence: Evidence, scores: Scores, bounds: Bounds, max_attacks: int) -> Evidence:
    trusted = scores.without(within(scores, bounds.outages)) if bounds.outages else scores
    live = trusted.live()
    earliest_late = max(filter(None, (bounds.restarted_at, bounds.oldest_allowed)), default=None)
    restarted = bounds.after != evidence.bounds.after
    newest, stamped = Window.of(live[-RECENT_SIZE:]), scores.live()
    stamps = evidence.level_stamps
    return Evidence(
        bounds=bounds,
        live=_roll(evidence.live, live, bounds, bounds.oldest_allowed, restarted),
        late=_roll(evidence.late, trusted[trusted.late], bounds, earliest_late, restarted),
        own_attacks=_last(evidence.own_attacks, scores.risk[scores.attack], max_attacks),
        recent=evidence.recent.newest(RECENT_SIZE - len(newest)).then(newest),
        flags=_last(evidence.flags, stamped.flagged, bounds.size),
        hour=evidence.hour,
        suite=evidence.suite,
        level_stamps=stamps
        if stamped.levels is None
        else _last(stamps, stamped.levels, bounds.size),
        members=evidence.members,
    )


def within(scores: Scores, gaps: tuple[Gap, ...]) -> Bools:
    inside = np.zeros(len(scores), bool)
    for gap in gaps:
        rows = slice(*np.searchsorted(scores.seq, [gap.after, gap.through], side="right"))
        inside[rows] |= True if gap.risk is None or gap.whole else scores.risk[rows] == gap.risk
    return inside


def _roll(
    window: Window, scores: Scores, bounds: Bounds, earliest: datetime | None, restarted: bool
) -> Window:
    if restarted:
        window = window[np.flatnonzero(window.seq > bounds.after)]
    if len(scores) and scores.seq[-1] > bounds.after:
        window = _merge(window, Window.of(scores.split(bounds.after)[1]), bounds)
    if earliest is not None and len(window) and window.time[0] < to_micros(earliest):
        # Indexing copies, so that the expired scores' memory is freed.
        window = window[np.flatnonzero(window.time >= to_micros(earliest))]
    return window


def _merge(old: Window, new: Window, bounds: Bounds) -> Window:
    times, size = np.concatenate([old.time[-1:], new.time]), bounds.size
    if not bounds.muted and (times[1:] >= times[:-1]).all():
        return old.newest(size - len(new)).then(new.newest(size))
    both = old.then(new)
    order = np.argsort(both.time, kind="stable")
    muted = np.flatnonzero(np.isin(both.groups[order], bounds.muted))
    return both[np.delete(order, muted[: max(len(muted) - bounds.most_muted, 0)])[-size:]]


def _last(old: np.ndarray, new: np.ndarray, count: int) -> np.ndarray:
    if not len(new):
        return old
    return np.concatenate([old[max(len(old) + len(new) - count, 0) :], new[-count:]])
