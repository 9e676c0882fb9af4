"""When a stream learns its usual range, and which of its past scores it may learn from."""

from dataclasses import replace

import numpy as np

from guardcal.domain.calibration.running_monitors import visible
from guardcal.domain.calibration.state import State
from guardcal.domain.calibration.window import PastScores
from guardcal.domain.monitors.blocks import moment_of
from guardcal.domain.monitors.cusums import last_unsuspected
from guardcal.domain.monitors.drift import DRIFT
from guardcal.domain.rhythm.hours import ReadSeqs, Span
from guardcal.domain.rhythm.usual_range import UsualRange, learn, spanning
from guardcal.domain.scores import Scores
from guardcal.domain.times import HOUR_MICROS
from guardcal.stats.drift.evidence import ROWS
from guardcal.stats.drift.ranks import Ruler


def reader(state: State, past: PastScores) -> ReadSeqs:
    return lambda seqs: visible(past.among(seqs), state)


def baseline_of(state: State) -> Ruler | None:
    drift = state.sums.get(DRIFT.name)
    return drift.baseline.ruler if drift else None


def usual_range(state: State) -> UsualRange | None:
    return state.rhythm.usual(baseline_of(state))


def highest_level(state: State) -> Ruler | None:
    """The riskiest level of traffic that counts as normal."""
    usual = usual_range(state)
    return usual.high_tail if usual else baseline_of(state)


def until_next_day(state: State, scores: Scores) -> Scores:
    """Through the first score of a new day, so that an import is learnt from as it goes."""
    rhythm = state.rhythm
    if not rhythm.learning or not len(seen := visible(scores, state)):
        return scores
    days = seen.time // (24 * HOUR_MICROS)
    today = rhythm.hours.numbers[-1] // 24 if rhythm.hours.numbers else days[0]
    later = np.flatnonzero(days > today)
    return scores.split(int(seen.seq[later[0]]))[0] if len(later) else scores


def with_hours(state: State, scores: Scores, past: PastScores) -> State:
    """Note where new hours begin, and learn from the days so far when one of them ends."""
    was, rhythm = state.rhythm, state.rhythm.extended(visible(scores, state, ("censored",)))
    if rhythm is was:
        return state
    state = replace(state, rhythm=rhythm)
    if rhythm.first_days.days == was.first_days.days:
        return state
    rhythm = replace(rhythm, learnt_through=_settled_through(state))
    return relearnt(replace(state, rhythm=rhythm), past)


def _settled_through(state: State) -> int:
    """A move is part of a rhythm only once it has been seen to end, even if it has no alert yet."""
    drift, through = state.sums.get(DRIFT.name), state.decisions.unusual_after(state.cursor)
    unalerted = [move for move in ROWS if move not in state.decisions.shifts]
    onset = drift and last_unsuspected(drift.baseline, unalerted)
    return min(through, moment_of(onset).seq) if onset else through


def relearnt(state: State, past: PastScores) -> State:
    learnt = _learn(state, state.rhythm.lessons(), past)
    return replace(state, rhythm=replace(state.rhythm, learnt=learnt))


def widened(state: State, past: PastScores) -> State:
    """For an acceptance: the old baseline stays usual, and so does the last week's rhythm."""
    if (usual := usual_range(state)) is None:
        return state
    lately = _learn(state, state.rhythm.last_week().spans(), past)
    levels = [*usual.rulers.values(), *(lately.rulers.values() if lately else ())]
    return replace(state, rhythm=state.rhythm.widened(state.cursor, spanning(levels)))


def _learn(state: State, spans: dict[int, Span], past: PastScores) -> UsualRange | None:
    """The baseline and what people accepted are the measure, so that no flood builds on another."""
    accepted = replace(state, rhythm=replace(state.rhythm, learnt=None))
    if (reference := highest_level(accepted)) is None:
        return state.rhythm.learnt if spans else None
    return learn(spans, reader(state, past), reference, state.policy.on_drift == "tighten")
