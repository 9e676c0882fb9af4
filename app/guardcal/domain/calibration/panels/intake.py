"""Taking a panel's requests in.

Each member goes first, and finds its own drift and outages. The panel's window obeys all of their
decisions. The panel itself then watches what only whole requests show: a breach of the budget, a
censored feed, backfill.
"""

from collections.abc import Callable
from dataclasses import replace
from datetime import datetime

from guardcal.domain.calibration import fallbacks
from guardcal.domain.calibration.choosing.choice import Choice
from guardcal.domain.calibration.intake.amending import amend
from guardcal.domain.calibration.intake.intake import Intake, ThresholdsMet
from guardcal.domain.calibration.intake.recording import SPOILS_FALLBACKS
from guardcal.domain.calibration.panels.choice import choose_together, panel_basis
from guardcal.domain.calibration.panels.members import column, intakes
from guardcal.domain.calibration.state import Requests, State, Stream
from guardcal.domain.calibration.window import Basis, Evidence, PastScores
from guardcal.domain.monitors import censoring, stuck
from guardcal.domain.monitors.protocol import StreamEvent, cleared
from guardcal.domain.policy import mirror
from guardcal.domain.scores import Scores

_SPOILS_ALL = SPOILS_FALLBACKS | {(stuck.KIND, "raised")}


class PanelIntake(Intake):
    def __init__(
        self, stream: Stream, state: State, evidence: Evidence, past: PastScores, now: datetime
    ) -> None:
        super().__init__(stream, state, evidence, past, now)
        self.members = intakes(stream, state, evidence, past, now)
        self._earlier = {name: member.policy for name, member in state.members.items()}
        if state.published and (record := state.published.record).thresholds:
            risks = {m.detector: mirror(m.threshold or 0.0, m.flag) for m in record.members or ()}
            # A request's own score counts the members that flag it, so its threshold is 0.
            self._served = ThresholdsMet(0.0, record.status == "held", parts=risks)

    def run_members(self, scores: Scores, through: int, requests: Requests) -> bool:
        """Take the scores in for each member. Gives whether a person's change reached any."""
        amended, cursor = False, self.state.cursor
        for place, (name, member) in enumerate(self.members.items()):
            amended |= amend(member, self._earlier.get(name, member.state.policy), requests)
            member.settle()
            member.take(column(scores, place), through)
            member.catch_up()
        self._hold_alike(cursor)
        self._obey_members()
        return amended

    def choose(self) -> Choice:
        self._tell_members()
        self._obey_members()
        return super().choose()

    def serve(self, choice: Choice) -> None:
        for name, part in choice.parts.items() if choice.status == "certified" else ():
            self.members[name].serve(part)
        self._obey_members()

    def _basis(self) -> Basis:
        return panel_basis(self.stream, self.evidence)

    def _choice(self, basis: Basis) -> Choice:
        return choose_together(self.stream, self.members, basis, self.now)

    def _serve_again(self, choose: Callable[[], Choice]) -> None:
        """The members keep the thresholds to fall back on, and have been wound back already."""

    def _obey_members(self) -> None:
        before = self._context()
        states = {name: member.state for name, member in self.members.items()}
        self.state = replace(self.state, members=states, panel=self.stream.members)
        if not self.state.bounds(self.now).follows(self.evidence.bounds):
            self._gather()
        kept = {name: member.evidence for name, member in self.members.items()}
        self.evidence = replace(self.evidence, members=kept)
        self._follow(before)

    def _hold_alike(self, cursor: int) -> None:
        """Thresholds that one member's trouble spoilt are lost to all, so holds are of one time."""
        journals = (member.state.journal for member in self.members.values())
        new = (e.event for j in journals for e in j.entries if e.event.found.seq > cursor)
        if starts := [event.began.seq for event in new if (event.kind, event.verb) in _SPOILS_ALL]:
            for member in self.members.values():
                kept = fallbacks.before(member.state.fallbacks, min(starts))
                member.state = replace(member.state, fallbacks=kept)

    def _tell_members(self) -> None:
        """Pass on the panel's censoring and muting, which a member would take for drift."""
        own = self.state.journal
        mutings = [entry.event for entry in own.entries if entry.event.kind == "muted"]
        for member in self.members.values():
            if (censoring.KIND in own.decisions.open) != (
                censoring.KIND in member.state.decisions.open
            ):
                member.note(own.decisions.open.get(censoring.KIND) or self._mending())
            told = [entry.event for entry in member.state.journal.entries if mutings]
            known = set(member.state.decisions.muted)
            if news := [e for e in mutings if e not in told and set(e.facts["groups"]) - known]:
                member.leave_out(news)

    def _mending(self) -> StreamEvent:
        """A removal can take the alarm back, and then no event has ended it."""
        events = (entry.event for entry in reversed(self.state.journal.entries))
        last = next((event for event in events if event.kind == censoring.KIND), None)
        return last if last and last.verb == "cleared" else cleared(censoring.KIND, self.here)
