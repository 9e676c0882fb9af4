"""Following a move within the usual range, with no hold.

The window restarts, but keeps enough of the scores from before the alarm to go on certifying.
Those go as soon as the later ones suffice.
"""

from dataclasses import replace

import numpy as np

from guardcal.domain.calibration.choosing.certification import basis_of, certify
from guardcal.domain.calibration.state import State
from guardcal.domain.calibration.window import Evidence
from guardcal.domain.monitors.drift import KINDS
from guardcal.domain.monitors.protocol import Moment, StreamEvent
from guardcal.domain.policy import Policy
from guardcal.domain.scores import Window
from guardcal.stats.certificate import scores_required

_ROBUST = 4
"""Outliers. In a window that allows none, any one stray score sets the threshold."""


def without_hold(events: list[StreamEvent], state: State, evidence: Evidence) -> list[StreamEvent]:
    """These events, with an earlier `start` for a change that has not left the range."""
    unusual = state.decisions.unusual_after(state.cursor) < state.cursor
    if unusual or not state.rhythm.usual() or any(e.kind in KINDS.values() for e in events):
        return events
    return [_backdated(e, state.policy, evidence) if e.kind == "change" else e for e in events]


def caught_up(state: State, evidence: Evidence) -> StreamEvent | None:
    """The event that drops the scores from before the alarm, once they are not needed."""
    last = state.decisions.restarts[-1] if state.decisions.restarts else None
    if last is None or last.alarm is None or last.move is None:
        return None
    later = evidence.live[evidence.live.seq > last.alarm.seq].without_groups(evidence.bounds.muted)
    if not _suffices(later, state.policy, _outliers(last.move[1], evidence)):
        return None
    found = Moment(state.cursor, last.alarm.at)
    return StreamEvent("settled", "noted", found, found, {"start": last.alarm.seq})


def _backdated(change: StreamEvent, policy: Policy, evidence: Evidence) -> StreamEvent:
    window = evidence.live.without_groups(evidence.bounds.muted)
    allowed = _outliers(change.facts["direction"], evidence)
    seqs, count = np.sort(window.seq), scores_required(policy.budget, policy.confidence, allowed)
    while count < len(seqs) and not _suffices(window[window.seq >= seqs[-count]], policy, allowed):
        count *= 2
    start = int(seqs[max(len(seqs) - count, 0)]) - 1 if len(seqs) else change.found.seq
    return replace(change, facts=change.facts | {"start": start})


def _outliers(direction: str, evidence: Evidence) -> int:
    """While the hour's own threshold looks after a rise, the window can afford to be slow."""
    return _ROBUST if direction == "up" and evidence.hour and evidence.hour.basis else 0


def _suffices(window: Window, policy: Policy, outliers: int) -> bool:
    allowed = certify(basis_of(window, policy), policy.budget, policy.confidence).allowed
    return allowed is not None and allowed >= outliers
