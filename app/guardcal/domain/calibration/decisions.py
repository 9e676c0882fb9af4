"""What has been decided about a stream, and how each event changes that."""

from collections.abc import Callable, Collection
from dataclasses import dataclass, field, replace
from datetime import datetime, timedelta

from guardcal.domain.calibration.fallbacks import Fallback
from guardcal.domain.monitors import breach, censoring, stuck
from guardcal.domain.monitors.change import LIKE_CENSORING
from guardcal.domain.monitors.drift import KINDS, shifts
from guardcal.domain.monitors.protocol import Moment, Restart, StreamEvent
from guardcal.domain.rhythm.hours import Span
from guardcal.stats.drift.evidence import Move

OPEN_ENDED = 2**62
MAX_RESTARTS = 16
MAX_GAPS = 64
MAX_MUTED = 100

ACCEPTABLE = (*KINDS.values(), censoring.KIND, stuck.KIND)
"""The alerts that a person resolves by accepting the traffic."""

LEVEL_KEPT = timedelta(days=30)
"""How long a level stays accepted once a person has accepted a lower one in its place."""


@dataclass(frozen=True)
class Gap:
    """Scores after one seq, through another, that cannot be trusted."""

    after: int
    through: int
    risk: float | None = None
    """In a detector's outage, the one value that it gave; None for a censored feed."""
    whole: bool = False
    """Whether the outage's other values go too, as a panel's requests do."""


@dataclass(frozen=True)
class Entry:
    """An event, with what the stream had to fall back on when it was found."""

    event: StreamEvent
    last_good: Fallback | None = None
    """The last thresholds from before the event began."""
    window: Span | None = None


@dataclass(frozen=True)
class Decisions:
    open: dict[str, StreamEvent] = field(default_factory=dict)
    """The event that raised each condition that is still open."""
    turned: dict[str, int] = field(default_factory=dict)
    """The seq at which each condition was last raised or cleared."""
    calm_since: dict[str, datetime] = field(default_factory=dict)
    """For each open drift whose evidence has died down, since when."""
    resumed: dict[str, int] = field(default_factory=dict)
    """For each open drift that has been calm, the seq at which it last became so or stopped."""
    restarts: tuple[Restart, ...] = ()
    baseline_after: int = 0
    ceiling: Fallback | None = None
    """While there is drift, the last thresholds from before it: `tighten` goes no further."""
    earlier_ceiling: tuple[Fallback, datetime] | None = None
    """That of a level which was normal until a person accepted another, and when it lapses."""
    gaps: tuple[Gap, ...] = ()
    muted: tuple[int, ...] = ()
    """Groups that no monitor sees."""

    @property
    def shifts(self) -> dict[Move, StreamEvent]:
        return shifts(self.open)

    @property
    def outages(self) -> tuple[Gap, ...]:
        return tuple(gap for gap in self.gaps if gap.risk is not None)

    @property
    def window_after(self) -> int:
        return self.restarts[-1].start.seq if self.restarts else 0

    @property
    def changed_after(self) -> int:
        """The last seq from before the latest change in the traffic."""
        changes: list[StreamEvent | Restart] = [*self.shifts.values(), *self.restarts]
        return max((change.began.seq for change in changes), default=0)

    @property
    def current_after(self) -> int:
        """The last seq from before today's traffic, which has no part in a censoring now over."""
        mended = (g.through for g in self.gaps if g.risk is None and g.through != OPEN_ENDED)
        return max([self.changed_after, *mended])

    def unusual_after(self, cursor: int) -> int:
        """Where the move that is still going on began; with none, the cursor."""
        going = (event for event in self.shifts.values() if event.kind not in self.calm_since)
        starts = (max(event.began.seq, self.resumed.get(event.kind, 0)) for event in going)
        return min(starts, default=cursor)

    def ceilings(self, now: datetime) -> list[Fallback]:
        """The thresholds of the levels that count as accepted; none unless there is drift."""
        if self.ceiling is None:
            return []
        earlier = self.earlier_ceiling
        return [self.ceiling, earlier[0]] if earlier and now < earlier[1] else [self.ceiling]


def with_members(panel: Decisions, members: Collection[Decisions]) -> Decisions:
    """One member's restart, outage or muted group is the whole panel's."""
    restarts = {replace(r, alarm=None) for each in (panel, *members) for r in each.restarts}
    in_order = sorted(restarts, key=lambda r: (r.start.seq, r.began.seq, r.cause, r.move or ()))
    outages = list[Gap]()
    for gap in sorted((g for each in members for g in each.outages), key=lambda g: g.after):
        if outages and gap.after <= outages[-1].through:
            outages[-1] = replace(outages[-1], through=max(gap.through, outages[-1].through))
        else:
            outages.append(replace(gap, whole=True))
    return replace(
        panel,
        restarts=tuple(in_order[-MAX_RESTARTS:]),
        gaps=(*panel.gaps, *outages),
        muted=tuple(sorted({group for each in (panel, *members) for group in each.muted})),
    )


def apply(decisions: Decisions, entry: Entry) -> Decisions:
    event = entry.event
    if transition := TRANSITIONS.get((event.kind, event.verb)):
        decisions = transition(decisions, entry)
    if event.verb == "raised":
        return _turn(decisions, event.kind, event.found, event)
    return _turn(decisions, event.kind, event.found) if event.verb == "cleared" else decisions


def _turn(
    decisions: Decisions, kind: str, found: Moment, raised: StreamEvent | None = None
) -> Decisions:
    """Open a condition or, with no event given, close it."""
    others = {name: event for name, event in decisions.open.items() if name != kind}
    calm_since = {name: at for name, at in decisions.calm_since.items() if name != kind}
    decisions = replace(
        decisions,
        open=others | {kind: raised} if raised else others,
        turned=decisions.turned | {kind: found.seq},
        calm_since=calm_since,
    )
    return decisions if decisions.shifts else replace(decisions, ceiling=None)


def _restart(decisions: Decisions, restart: Restart) -> Decisions:
    return replace(decisions, restarts=(*decisions.restarts, restart)[-MAX_RESTARTS:])


def _keep_ceiling(decisions: Decisions, entry: Entry) -> Decisions:
    """Only the first drift sets it, so following a fall never lowers it."""
    return replace(decisions, ceiling=decisions.ceiling or entry.last_good)


def _drift(decisions: Decisions, entry: Entry) -> Decisions:
    like_censoring = LIKE_CENSORING in shifts({entry.event.kind: entry.event})
    return decisions if like_censoring else _keep_ceiling(decisions, entry)


def _change(decisions: Decisions, entry: Entry) -> Decisions:
    event = entry.event
    if decisions.restarts and event.found.seq <= decisions.restarts[-1].found.seq:
        return decisions  # Two monitors found it at the same score.
    move = (event.facts["quantile"], event.facts["direction"])
    restart = Restart("drift", event.began, event.found, move)
    if (start := event.facts.get("start")) is not None:
        restart = replace(restart, start=Moment(start, event.began.at), alarm=event.found)
    decisions = _restart(decisions, restart)
    return _keep_ceiling(decisions, entry) if decisions.shifts else decisions


def _calm(decisions: Decisions, entry: Entry) -> Decisions:
    kind = entry.event.facts["kind"]
    calm_since = {name: at for name, at in decisions.calm_since.items() if name != kind}
    if entry.event.facts["calm"] and kind in decisions.open:
        calm_since[kind] = entry.event.found.at
    resumed = decisions.resumed | {kind: entry.event.found.seq}
    return replace(decisions, calm_since=calm_since, resumed=resumed)


def _settled(decisions: Decisions, entry: Entry) -> Decisions:
    start = Moment(entry.event.facts["start"], entry.event.found.at)
    return _restart(decisions, Restart("settled", start, start))


def _open_gap(decisions: Decisions, gap: Gap) -> Decisions:
    gaps = [*decisions.gaps, gap]
    if len(gaps) > MAX_GAPS:
        # A detector that fails again and again must not get its oldest outages back.
        oldest = gaps.pop(0)
        if oldest.risk is not None and oldest.risk == gaps[0].risk:
            gaps[0] = replace(gaps[0], after=oldest.after)
    return replace(decisions, gaps=tuple(gaps))


def _close_gap(decisions: Decisions, through: int, *, outage: bool) -> Decisions:
    gaps = (
        replace(gap, through=through)
        if gap.through == OPEN_ENDED and (gap.risk is not None) == outage
        else gap
        for gap in decisions.gaps
    )
    return replace(decisions, gaps=tuple(gaps))


def _censored(decisions: Decisions, entry: Entry) -> Decisions:
    return _open_gap(decisions, Gap(entry.event.found.seq, OPEN_ENDED))


def _uncensored(decisions: Decisions, entry: Entry) -> Decisions:
    found, raised = entry.event.found, decisions.open[censoring.KIND]
    decisions = _close_gap(decisions, found.seq, outage=False)
    return _restart(decisions, Restart("censored_feed", raised.found, found))


def _stuck(decisions: Decisions, entry: Entry) -> Decisions:
    return _open_gap(decisions, Gap(entry.event.began.seq, OPEN_ENDED, entry.event.facts["risk"]))


def _unstuck(decisions: Decisions, entry: Entry) -> Decisions:
    return _close_gap(decisions, entry.event.began.seq, outage=True)


def _muted(decisions: Decisions, entry: Entry) -> Decisions:
    return replace(decisions, muted=(*decisions.muted, *entry.event.facts["groups"])[-MAX_MUTED:])


def _replaced(decisions: Decisions, entry: Entry) -> Decisions:
    return _turn(decisions, entry.event.facts.get("kind", breach.KIND), entry.event.found)


def _accepted(decisions: Decisions, entry: Entry) -> Decisions:
    found, start, earlier = entry.event.found, entry.event.began, decisions.earlier_ceiling
    if ceiling := decisions.ceiling:
        known = decisions.ceilings(found.at)
        loosest = max(known, key=lambda fallback: max(fallback.risks.values()))
        earlier = (ceiling, found.at + LEVEL_KEPT) if loosest is ceiling else earlier
    for kind in ACCEPTABLE:
        decisions = _turn(decisions, kind, found)
    return replace(
        _restart(decisions, Restart("accepted", start, start)),
        baseline_after=start.seq,
        earlier_ceiling=earlier,
        gaps=tuple(gap for gap in decisions.gaps if gap.through != OPEN_ENDED),
    )


TRANSITIONS: dict[tuple[str, str], Callable[[Decisions, Entry], Decisions]] = {
    (KINDS["median"], "raised"): _drift,
    (KINDS["p99"], "raised"): _drift,
    ("change", "noted"): _change,
    ("calm", "noted"): _calm,
    ("settled", "noted"): _settled,
    (censoring.KIND, "raised"): _censored,
    (censoring.KIND, "cleared"): _uncensored,
    (stuck.KIND, "raised"): _stuck,
    (stuck.KIND, "cleared"): _unstuck,
    ("muted", "noted"): _muted,
    ("replaced", "noted"): _replaced,
    ("accepted", "noted"): _accepted,
}
"""What an event does besides opening or closing its condition. docs/architecture.md has it too."""


def acceptance(decisions: Decisions, now: Moment) -> StreamEvent | None:
    """A person's word that what followed the latest alarm is normal; None if there is no alarm."""
    drifts, last = decisions.shifts.values(), decisions.restarts[-1:]
    if raised := decisions.open.get(stuck.KIND):
        start = raised.began
    elif raised := decisions.open.get(censoring.KIND):
        start = Moment(raised.found.seq, now.at)
    elif not drifts:
        return None
    elif last and last[0].found.seq > max(
        min(event.began.seq for event in drifts), decisions.baseline_after
    ):
        # The second quantile's alarm is the same change seen later: the window has restarted.
        start = last[0].found
    else:
        start = max((event.found for event in drifts), key=lambda found: found.seq)
    return StreamEvent("accepted", "noted", now, start)
