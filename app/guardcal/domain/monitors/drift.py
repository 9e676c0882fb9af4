"""Whether the benign median or p99 has moved from the baseline's, or out of the usual range."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace

import numpy as np

from guardcal.domain.alerts import Facts
from guardcal.domain.monitors import cusums
from guardcal.domain.monitors.blocks import Blocks, Leftover, moment_of
from guardcal.domain.monitors.change import LIKE_CENSORING, change_event, latest_change
from guardcal.domain.monitors.cusums import Cusums, Quantiles, Weighing
from guardcal.domain.monitors.protocol import Context, Moment, Monitor, Restart, StreamEvent
from guardcal.domain.scores import Scores
from guardcal.stats.drift.cusum import BLOCK, LIMIT
from guardcal.stats.drift.evidence import ALTERNATIVES, ROWS, Direction, Move, QuantileName

KINDS: dict[QuantileName, str] = {"median": "median_drift", "p99": "p99_drift"}

_BRIEF = 1_000
"""A surge that ends sooner than this after a restart may be missed by the `change` monitor."""


@dataclass(frozen=True)
class Drift:
    baseline: Cusums = field(default_factory=Cusums)
    leftover: Leftover = field(default_factory=Leftover)
    restart: int = 0
    """The seq of the latest restart that these sums have allowed for."""
    surge: Move | None = None
    """A move whose evidence shot up just before that restart, as in a flood."""
    seen_at_restart: int = 0

    @property
    def watching(self) -> bool:
        return self.baseline.ruler is not None

    @property
    def baseline_end(self) -> int:
        filling = self.baseline.summary is None and self.leftover.waiting
        return self.leftover.seq[-1] if filling else self.baseline.end

    @property
    def quantiles(self) -> Quantiles:
        """The baseline's, as far as it has filled."""
        risk = self.leftover.risk
        waiting = risk[len(risk) - len(self.leftover.waiting) :]
        return self.baseline.summary or cusums.summarise(np.array(self.baseline.filling + waiting))


def shifts(events: Mapping[str, StreamEvent]) -> dict[Move, StreamEvent]:
    """The open drifts, by which quantile moved and which way in terms of risk."""
    return {
        (quantile, "up" if events[kind].facts["direction"] == "up" else "down"): events[kind]
        for quantile, kind in KINDS.items()
        if kind in events
    }


def advance(drift: Drift, scores: Scores, context: Context) -> tuple[Drift, list[StreamEvent]]:
    restart = latest_change(context)
    if restart is None or restart.found.seq == drift.restart:
        return _watch(drift, scores, context)
    before, after = scores.split(restart.found.seq)
    drift, events = _watch(drift, before, context)
    if not len(after):
        return drift, events
    drift, later = _watch(_restarted(drift, restart, context), after, context)
    return drift, events + later


def _restarted(drift: Drift, restart: Restart, context: Context) -> Drift:
    baseline = drift.baseline
    drift = replace(drift, restart=restart.found.seq, seen_at_restart=baseline.seen)
    if restart.cause == "drift":
        return replace(drift, surge=cusums.surge(baseline))
    # The evidence that has raised no alarm yet came from a feed that was being censored.
    sums = np.zeros(ALTERNATIVES)
    for move in shifts(context.open):
        sums[ROWS[move]] = baseline.sums[ROWS[move]]
    onsets = baseline.onsets
    if drift.leftover.seq:
        onsets = ((baseline.seen, drift.leftover.seq[-1], drift.leftover.time[-1]),) * ALTERNATIVES
    baseline = replace(baseline, sums=tuple(sums.tolist()), onsets=onsets)
    return replace(drift, baseline=baseline, surge=None, leftover=Leftover())


def _watch(drift: Drift, scores: Scores, context: Context) -> tuple[Drift, list[StreamEvent]]:
    blocks, baseline, events = Blocks(drift.leftover, scores), drift.baseline, list[StreamEvent]()
    # Sums that are made again may fall just short of an alarm that has been decided.
    alarmed = [raised.found.seq for raised in shifts(context.open).values()]
    alarmed = alarmed if baseline.ruler else []
    while blocks:
        if baseline.summary is None and any(baseline.end >= at for at in alarmed):
            baseline = cusums.freeze(baseline, baseline.onsets[int(np.argmax(baseline.sums))])
        ahead, as_sent = blocks.peek(baseline.room)
        usual = context.rhythm.usual(baseline.ruler)
        rulers = usual.rulers if usual else None
        weighing, whole = cusums.read(baseline, ahead, as_sent, rulers), len(ahead.risk) // BLOCK
        if weighing is None or (events and baseline.summary):
            baseline = cusums.advance(baseline, blocks.take(whole), weighing)
            continue
        alarms, turns = weighing.alarms(), _calm_turns(weighing, context)
        news = {move: at for move, at in alarms.items() if move not in shifts(context.open)}
        subsides = weighing.subsides(drift.surge) if drift.surge else None
        if subsides and baseline.seen + (subsides - 1) * BLOCK - drift.seen_at_restart >= _BRIEF:
            subsides = None
        # An alarm ends a baseline that is still filling, even if it is no news.
        stops = (news if baseline.summary else alarms).values()
        count = min((subsides or whole, *stops, *turns.values()))
        baseline = cusums.advance(baseline, blocks.take(count), weighing)
        here = blocks.here
        for move in (move for move, at in alarms.items() if at == count):
            onset = cusums.onset(baseline, move, blocks.taken, rulers)
            baseline = cusums.freeze(baseline, onset)
            if move in news:
                events += _raised(move, moment_of(onset), here, context)
        for kind in (kind for kind, at in turns.items() if at == count):
            facts: Facts = {"kind": kind, "calm": kind not in context.calm_since}
            events.append(StreamEvent("calm", "noted", here, here, facts))
        if subsides == count and (flood := latest_change(context)) and flood.move:
            # A brief flood is over. Its last scores must leave the window that it restarted.
            back: Direction = "down" if flood.move[1] == "up" else "up"
            events.append(change_event((flood.move[0], back), flood.found, here))
    return replace(drift, baseline=baseline, leftover=blocks.leftover()), events


def _calm_turns(weighing: Weighing, context: Context) -> dict[str, int]:
    """After how many blocks each open drift's evidence crosses half of the limit, either way."""
    turns = {}
    for move, raised in shifts(context.open).items():
        turned = (weighing.level(move) < LIMIT / 2) != (raised.kind in context.calm_since)
        if turned.any():
            turns[raised.kind] = int(turned.argmax()) + 1
    return turns


def _raised(move: Move, began: Moment, found: Moment, context: Context) -> list[StreamEvent]:
    """The alert, and a restart unless the window has followed this change already."""
    events = [StreamEvent(KINDS[move[0]], "raised", found, began, {"direction": move[1]})]
    followed = latest_change(context)
    news = followed is None or (not shifts(context.open) and began.seq >= followed.found.seq)
    if news and move != LIKE_CENSORING:
        events.append(change_event(move, began, found))
    return events


DRIFT = Monitor("drift", Drift(), advance, since=lambda context: context.baseline_after)
