"""Taking scores in: monitors find events, events change decisions, and decisions give a choice.

Live scores and stored ones take this same path. When some scores turn out not to count, the
stream goes back to before them, and takes in the rest again.
"""

from collections.abc import Callable, Iterator
from dataclasses import replace
from datetime import datetime

import numpy as np

from guardcal.domain.calibration import fallbacks, muting, watching
from guardcal.domain.calibration.certification import Basis, basis_of, certify
from guardcal.domain.calibration.choice import Choice, choose
from guardcal.domain.calibration.decisions import Entry, acceptance
from guardcal.domain.calibration.fallbacks import MAIN, Fallback
from guardcal.domain.calibration.state import State, Stream
from guardcal.domain.calibration.window import Evidence, Past, extend, gathered
from guardcal.domain.monitors import censoring, stuck
from guardcal.domain.monitors.protocol import Context, Event, Moment, cleared
from guardcal.domain.monitors.registry import MONITORS
from guardcal.domain.policy import mirror
from guardcal.domain.scores import NO_SCORES, Scores
from guardcal.domain.times import from_micros, to_micros

FURTHEST_BACK = 200_000
"""In live scores. What was decided before them stands, which bounds the cost of a removal."""
MOST_STEPS = 150
"""About how many requests are taken in again one by one. More are taken several at a time."""

_AT_ONCE = 50_000
"""Scores. Each event makes the monitors read the rest of these again."""
_SPOILS_FALLBACKS = {("change", "noted"), (censoring.KIND, "raised")}
"""The thresholds that were certified since these began had already started to move."""
_TOLD = ("accepted", "replaced", "policy")
"""Events that come from people, so that no monitor could find them again."""


class Intake:
    """One stream during one step. It changes nothing but its own attributes."""

    def __init__(
        self, stream: Stream, state: State, evidence: Evidence, past: Past, now: datetime
    ) -> None:
        self.stream, self.state, self.evidence, self.now = stream, state, evidence, now
        self._past = past
        self._served: tuple[float | None, bool] = (None, False)
        """The threshold that the next scores meet, and whether it is held."""
        if state.published and (record := state.published.record).threshold is not None:
            self._served = (mirror(record.threshold, record.flag), record.status == "held")
        self.sum_again(lambda name: name not in state.sums)

    def take(self, scores: Scores, through: int) -> None:
        """The scores after the cursor, through this seq."""
        while True:
            part, events = scores[:_AT_ONCE], list[Event]()
            if len(part):
                sums, count, events = watching.until_event(self.state, part, self._context())
                self.state, part = replace(self.state, sums=sums), part[:count]
            scores = scores[len(part) :]
            cursor = int(part.seq[-1]) if len(scores) else through
            self.state = replace(self.state, cursor=cursor)
            self._extend(part)
            if blame := muting.behind_alarm(events, self.state, self.evidence):
                self._leave_out([blame])
            elif any(event.kind == stuck.KIND and event.verb == "raised" for event in events):
                self._leave_out([event for event in events if event.kind == stuck.KIND])
            else:
                self.note(*events)
            if not len(scores):
                return

    def note(self, *events: Event) -> None:
        """Apply events, and start afresh the monitors that they give another starting point."""
        if not events:
            return
        before = self._context()
        self._record(*events)
        if self.state.decisions.outages != self.evidence.bounds.outages:
            self._gather()
        self._extend()
        after = self._context()
        moved = {each.name for each in MONITORS if each.since(before) != each.since(after)}
        self.sum_again(moved.__contains__)

    def choose(self) -> Choice:
        policy = self.state.policy
        basis = basis_of(self.evidence.window, policy)
        if blame := muting.of_those_set_aside(basis, self.state, self.evidence, self.here):
            self._leave_out([blame])
            basis = basis_of(self.evidence.window, policy)
        return self._choice(basis)

    def serve(self, choice: Choice) -> None:
        """Keep a certified threshold to fall back on."""
        if choice.status == "certified" and choice.risk is not None:
            state, new = self.state, Fallback(self.state.cursor, {MAIN: choice.risk})
            kept = fallbacks.added(state.fallbacks, new, state.decisions.window_after)
            self.state = replace(state, fallbacks=kept)

    def accept(self) -> None:
        if event := acceptance(self.state.decisions, self.here):
            self.note(event)

    def settle(self) -> None:
        """Resolve each drift that has been calm for long enough.

        With the last one go the scores that loosened the threshold: a flood in the tail alone
        ends as a falling p99, which has not restarted the window.
        """
        was, policy = self.state.decisions, self.state.policy
        due = self.now - self.stream.tuning.calm
        self.note(*(cleared(kind, self.here) for kind, at in was.calm_since.items() if at <= due))
        if not was.ceiling or self.state.decisions.shifts or censoring.KIND in was.open:
            return
        calm_since, live = max(was.calm_since.values()), self.evidence.live
        unusual = live.seq[live.time <= to_micros(calm_since)]
        risk = certify(
            basis_of(self.evidence.window, policy), policy.budget, policy.confidence
        ).risk
        if len(unusual) and (risk is None or risk > was.ceiling.risks.get(MAIN, np.inf)):
            found = Moment(self.state.cursor, calm_since)
            self.note(Event("settled", "noted", found, found, {"start": int(unusual.max())}))
            kept = fallbacks.before(self.state.fallbacks, was.ceiling.seq)
            self.state = replace(self.state, fallbacks=kept)

    def sum_again(self, which: Callable[[str], bool]) -> None:
        if monitors := [monitor for monitor in MONITORS if which(monitor.name)]:
            sums = watching.summed_again(monitors, self.state, self._past, self._context())
            self.state = replace(self.state, sums=sums)

    def redo(self, after: int, stands: Callable[[Event], bool] = lambda event: False) -> None:
        """Go back to this seq or earlier, and take in the stored scores again."""
        state, now, served = self.state, self.now, self._served
        journal, seq, undone = state.journal.rewound(after, self._floor(), stands)
        scores = self._past.between(seq, state.cursor)
        self.now = from_micros(scores.arrived[0]) if len(scores) else now
        kept = tuple(fallback for fallback in state.fallbacks if fallback.seq <= seq)
        policy = state.policy
        for event in (event for event in reversed(undone) if event.kind == "policy"):
            policy = replace(policy, **event.facts["from"])
        self.state = replace(state, policy=policy, cursor=seq, journal=journal, fallbacks=kept)
        self._gather()
        self._serve_again(self._choice(basis_of(self.evidence.window, policy)))
        self.sum_again(lambda name: True)
        told = [event for event in undone if event.kind in _TOLD]
        landmarks = [each.seq for each in state.fallbacks] + [each.found.seq for each in undone]
        for part, through in _requests(scores, landmarks, told, state.cursor):
            self.now = from_micros(part.arrived[-1]) if len(part) else self.now
            self.settle()
            self.take(part, through)
            # The caller chooses for the last request, which may not be over yet.
            told_here = [event for event in told if event.found.seq == through]
            if through < state.cursor or told_here:
                self._serve_again(self.choose())
            for event in told_here:
                self._tell_again(event)
        self.now, self._served = now, served
        self._extend()

    @property
    def here(self) -> Moment:
        return Moment(self.state.cursor, self.now)

    def _choice(self, basis: Basis) -> Choice:
        return choose(self.state.policy, self.state, self.evidence, basis, self.now)

    def _leave_out(self, events: list[Event]) -> None:
        """Apply events that hide scores which have been taken in already."""
        self._record(*events)
        self.redo(events[0].began.seq, lambda event: event in events or event.kind == "muted")

    def _record(self, *events: Event) -> None:
        state, live = self.state, self.evidence.live
        for event in events:
            good, entry = fallbacks.before(state.fallbacks, event.began.seq), Entry(event)
            if event.verb == "raised" or event.kind == "change":
                entry = Entry(event, good[-1] if good else None)
            if event.kind == "change" and len(live):
                first = state.published.span[0] if state.published else event.found.seq
                entry = replace(entry, window=(min(first, int(live.seq.min())), event.found.seq))
            spoilt = (event.kind, event.verb) in _SPOILS_FALLBACKS
            kept = good if spoilt else state.fallbacks
            state = replace(state, journal=state.journal.then(entry), fallbacks=kept)
        self.state = state

    def _tell_again(self, event: Event) -> None:
        self.now = max(self.now, event.found.at)
        self.settle()
        if event.kind == "accepted":
            self.accept()
        else:
            self.note(event)
        if event.kind == "policy":
            self.state = replace(self.state, policy=replace(self.state.policy, **event.facts["to"]))
            self._gather()
        self._serve_again(self.choose())

    def _serve_again(self, choice: Choice) -> None:
        """When a pin began is not known. A strict one counts throughout, so its breach stays."""
        self.serve(choice)
        risks = (choice.risk, self.stream.pinned_risk(self.now))
        strictest = min((risk for risk in risks if risk is not None), default=None)
        self._served = (strictest, choice.status == "held")

    def _floor(self) -> int:
        if self.state.cursor <= FURTHEST_BACK:
            return 0
        latest = self._past.last_live(0, self.state.cursor, FURTHEST_BACK)
        return int(latest.seq[0]) - 1 if len(latest) == FURTHEST_BACK else 0

    def _gather(self) -> None:
        bounds, max_attacks = self.state.bounds(self.now), self.stream.tuning.max_attacks
        self.evidence = gathered(self._past.evidence(bounds, max_attacks), bounds, max_attacks)

    def _extend(self, scores: Scores = NO_SCORES) -> None:
        bounds, max_attacks = self.state.bounds(self.now), self.stream.tuning.max_attacks
        self.evidence = extend(self.evidence, scores, bounds, max_attacks)

    def _context(self) -> Context:
        decisions = self.state.decisions
        return Context(
            decisions.open,
            decisions.turned,
            decisions.calm_since,
            decisions.restarts,
            decisions.baseline_after,
            self.state.policy.budget,
            *self._served,
            self.evidence.window.without_groups(decisions.muted),
            self.evidence.recent,
        )


def _requests(
    scores: Scores, landmarks: list[int], told: list[Event], cursor: int
) -> Iterator[tuple[Scores, int]]:
    """The scores as they arrived, each lot with the seq that it runs through."""
    ends = scores.seq[:-1][scores.arrived[1:] != scores.arrived[:-1]]
    if len(ends) > MOST_STEPS:
        # Where thresholds were kept or events found, a step is kept too, to find the same again.
        near = np.searchsorted(ends, landmarks, side="right") - 1
        spread = np.linspace(0, len(ends) - 1, MOST_STEPS // 2, dtype=int)
        ends = ends[np.concatenate((near[near >= 0], spread))]
    for through in sorted({*ends.tolist(), *(event.found.seq for event in told), cursor}):
        part, scores = scores.split(through)
        yield part, through
