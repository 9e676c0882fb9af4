"""Taking scores in: monitors find events, events change decisions, and decisions give a choice.

Live scores and stored ones take this same path. When some scores turn out not to count, the
stream goes back to before them, and takes in the rest again.
"""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from datetime import datetime

from guardcal.domain.calibration import fallbacks, range_learning, running_monitors
from guardcal.domain.calibration.choosing import hourly
from guardcal.domain.calibration.choosing.certification import basis_of
from guardcal.domain.calibration.choosing.choice import Choice, choose
from guardcal.domain.calibration.choosing.levels import served_levels, with_levels
from guardcal.domain.calibration.decisions import acceptance
from guardcal.domain.calibration.intake import muting, recording, usual_moves
from guardcal.domain.calibration.intake.rewinding import rewind
from guardcal.domain.calibration.state import State, Stream
from guardcal.domain.calibration.window import Basis, Evidence, PastScores, extend, gathered
from guardcal.domain.monitors import stuck
from guardcal.domain.monitors.protocol import Context, Moment, StreamEvent
from guardcal.domain.monitors.registry import MONITORS
from guardcal.domain.policy import inherit, mirror
from guardcal.domain.scores import NO_SCORES, Scores
from guardcal.domain.times import from_micros

_AT_ONCE = 50_000
"""Scores. Each event makes the monitors read the rest of these again."""
_LIVE_ONLY = [monitor.name for monitor in MONITORS if monitor.live_only]


@dataclass(frozen=True)
class ThresholdsMet:
    """The threshold that the next scores meet."""

    risk: float | None = None
    held: bool = False
    by_hour: bool = False
    parts: Mapping[str, float | None] = field(default_factory=dict)
    """The thresholds of the levels, or of a panel's members, as risks."""


class Intake:
    """One stream during one step. It changes nothing but its own attributes."""

    def __init__(
        self, stream: Stream, state: State, evidence: Evidence, past: PastScores, now: datetime
    ) -> None:
        self.stream, self.state, self.evidence, self.now = stream, state, evidence, now
        self.past, self._redoing = past, False
        self._served = ThresholdsMet()
        if state.published and (record := state.published.record).threshold is not None:
            # Like a held threshold, a borrowed one does not come from this window.
            foreign = record.status in ("held", "borrowed")
            risk = mirror(record.threshold, record.flag)
            self._served = ThresholdsMet(risk, foreign, record.basis == "time_of_day")
        if state.published and (record := state.published.record).levels:
            cuts = {name: level.threshold for name, level in record.levels.items()}
            parts = {name: cut and mirror(cut, record.flag) for name, cut in cuts.items()}
            self._served = replace(self._served, parts=parts)
        self.sum_again(lambda name: name not in state.sums)

    def take(self, scores: Scores, through: int) -> None:
        """The scores after the cursor, through this seq."""
        while True:
            self._read_hour()
            part = range_learning.until_next_day(self.state, scores[:_AT_ONCE])
            events = list[StreamEvent]()
            if len(part):
                sums, count, events = running_monitors.until_event(
                    self.stream.monitors, self.state, part, self._context()
                )
                self.state, part = replace(self.state, sums=sums), part[:count]
                events = [e for e in events if not (self._redoing and e.kind in _LIVE_ONLY)]
            scores = scores[len(part) :]
            cursor = int(part.seq[-1]) if len(scores) else through
            self.state = replace(self.state, cursor=cursor)
            self._extend(part)
            if blame := muting.behind_alarm(events, self.state, self.evidence):
                self.leave_out([blame])
            elif any(event.kind == stuck.KIND and event.verb == "raised" for event in events):
                self.leave_out([event for event in events if event.kind == stuck.KIND])
            else:
                self.note(*usual_moves.without_hold(events, self.state, self.evidence))
            self._become(range_learning.with_hours(self.state, part, self.past))
            if not len(scores):
                return

    def note(self, *events: StreamEvent) -> None:
        if not events:
            return
        before = self._context()
        self._record(*events)
        if self.state.decisions.outages != self.evidence.bounds.outages:
            self._gather()
        self._extend()
        self._follow(before)

    def choose(self) -> Choice:
        self.catch_up()
        basis = self._basis()
        if blame := muting.of_those_set_aside(basis, self.state, self.evidence, self.here):
            self.leave_out([blame])
            basis = self._basis()
        return self._choice(basis)

    def catch_up(self) -> None:
        if caught_up := usual_moves.caught_up(self.state, self._read_hour()):
            self.note(caught_up)

    def serve(self, choice: Choice) -> None:
        """Keep a certified threshold to fall back on."""
        self.state = recording.with_fallback(self.state, choice)

    def accept(self) -> None:
        if event := acceptance(self.state.decisions, self.here):
            self._become(range_learning.widened(self.state, self.past))
            self.note(event)

    def settle(self) -> None:
        was = self.state.decisions
        self.note(*recording.calmed(self.state, self.now, self.stream.tuning.calm))
        if was.ceiling and (event := recording.settled(was, self.state, self.evidence)):
            self.note(event)
            kept = fallbacks.before(self.state.fallbacks, was.ceiling.seq)
            self.state = replace(self.state, fallbacks=kept)

    def relearn(self) -> None:
        self._become(range_learning.relearnt(self.state, self.past))

    def sum_again(self, which: Callable[[str], bool]) -> None:
        if monitors := [monitor for monitor in self.stream.monitors if which(monitor.name)]:
            sums = running_monitors.summed_again(monitors, self.state, self.past, self._context())
            self.state = replace(self.state, sums=sums)

    def redo(self, after: int, stands: Callable[[StreamEvent], bool] = lambda event: False) -> None:
        """Go back to this seq or earlier, and take in the stored scores again."""
        state, now, served, redoing = self.state, self.now, self._served, self._redoing
        back = rewind(state, self.past, after, lambda e: stands(e) or e.kind in _LIVE_ONLY)
        self.state, self._redoing = back.state, True
        self.now = from_micros(back.scores.arrived[0]) if len(back.scores) else now
        self._gather()
        self._serve_again(lambda: self._choice(self._basis()))
        if back.mid_request:
            self.state = back.state  # That threshold was never served, so it is no fallback.
        self.sum_again(lambda name: True)
        if back.state.cursor < state.rhythm.learnt_through:
            self.relearn()
            self.sum_again(lambda name: True)
        for part, through, told in back.requests(state.cursor):
            self.now = from_micros(part.arrived[-1]) if len(part) else self.now
            self.settle()
            self.take(part, through)
            # The caller chooses for the last request, which may not be over yet.
            if through < state.cursor or told:
                self._serve_again(self.choose)
            for event in told:
                self._tell_again(event)
        self.now, self._served, self._redoing = now, served, redoing
        kept_sums = {name: state.sums[name] for name in _LIVE_ONLY if name in state.sums}
        self.state = replace(self.state, sums={**self.state.sums, **kept_sums})
        self._extend()

    @property
    def here(self) -> Moment:
        return Moment(self.state.cursor, self.now)

    def _basis(self) -> Basis:
        return basis_of(self.evidence.window, self.state.policy, self.evidence.bounds.muted)

    def _choice(self, basis: Basis) -> Choice:
        state, now = self.state, self.now
        evidence = self._read_hour()
        choice = choose(state.policy, state, evidence, basis, now)
        choice = hourly.for_this_hour(choice, state.policy, state, evidence, now)
        return with_levels(choice, state, evidence, basis, now) if state.policy.levels else choice

    def _read_hour(self) -> Evidence:
        hour = hourly.this_hour(self.state, self.evidence, self.past, self.now)
        if hour is not self.evidence.hour:
            self.evidence = replace(self.evidence, hour=hour)
        return self.evidence

    def _become(self, state: State) -> None:
        """Take on a state with another usual range."""
        if state is not self.state:
            before, self.state = self._context(), state
            self._follow(before)

    def _follow(self, before: Context) -> None:
        """Start afresh the monitors whose starting point has moved."""
        after = self._context()
        moved = {
            each.name for each in self.stream.monitors if each.since(before) != each.since(after)
        }
        self.sum_again(moved.__contains__)

    def leave_out(self, events: list[StreamEvent]) -> None:
        """Apply events that hide scores which have been taken in already."""
        self._record(*events)
        began = min(event.began.seq for event in events)
        self.redo(began, lambda event: event in events or event.kind == "muted")

    def _record(self, *events: StreamEvent) -> None:
        for event in events:
            self.state = recording.with_event(self.state, event, self.evidence.live)

    def _tell_again(self, event: StreamEvent) -> None:
        self.now = max(self.now, event.found.at)
        self.settle()
        if event.kind == "accepted":
            self.accept()
        elif event.kind not in self.state.decisions.open:
            self.note(event)
        if event.kind == "policy":
            policy = inherit(vars(self.state.policy), event.facts["to"])
            self.state = replace(self.state, policy=policy)
            self._gather()
        self._serve_again(self.choose)

    def _serve_again(self, choose: Callable[[], Choice]) -> None:
        """When a pin began is not known. A strict one counts throughout, so its breach stays."""
        self.serve(choice := choose())
        risks = (choice.risk, self.stream.pinned_risk(self.now))
        strictest = min((risk for risk in risks if risk is not None), default=None)
        then = replace(self.stream, policy=self.state.policy)
        parts = {name: level.risk for name, level in served_levels(then, choice, self.now).items()}
        self._served = ThresholdsMet(
            strictest, choice.status == "held", bool(choice.basis.hours), parts
        )

    def _gather(self) -> None:
        bounds, max_attacks = self.state.bounds(self.now), self.stream.tuning.max_attacks
        scores = self.past.evidence(bounds, max_attacks)
        self.evidence = gathered(scores, bounds, max_attacks, self.evidence.suite)

    def _extend(self, scores: Scores = NO_SCORES) -> None:
        bounds, max_attacks = self.state.bounds(self.now), self.stream.tuning.max_attacks
        self.evidence = extend(self.evidence, scores, bounds, max_attacks)

    def _context(self) -> Context:
        decisions, served, hour = self.state.decisions, self._served, self.evidence.hour
        return Context(
            decisions.open,
            decisions.turned,
            decisions.calm_since,
            decisions.restarts,
            decisions.baseline_after,
            self.state.policy.budget,
            served.risk,
            served.held,
            self.evidence.window.without_groups(decisions.muted),
            self.evidence.recent.without_groups(decisions.muted),
            self.state.rhythm,
            hour.basis.window if served.by_hour and hour and hour.basis else None,
            self.state.policy.levels,
            served.parts,
        )
