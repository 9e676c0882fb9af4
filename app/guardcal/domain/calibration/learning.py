"""When a stream learns its usual range, and which of its past scores it may learn from."""

from dataclasses import replace

import numpy as np

from guardcal.domain.calibration.state import State
from guardcal.domain.calibration.watching import visible
from guardcal.domain.calibration.window import Past
from guardcal.domain.monitors.drift import DRIFT
from guardcal.domain.rhythm.hours import HOUR, ReadSeqs
from guardcal.domain.rhythm.usual_range import UsualRange, learn, spanning
from guardcal.domain.scores import Scores
from guardcal.stats.drift.ranks import Ruler

_UPPER_QUARTILE = 1
"""Its place among a ruler's cuts."""


def reader(state: State, past: Past) -> ReadSeqs:
    return lambda seqs: visible(past.among(seqs), state)


def baseline_of(state: State) -> Ruler | None:
    drift = state.sums.get(DRIFT.name)
    return drift.baseline.ruler if drift else None


def usual_range(state: State) -> UsualRange | None:
    return state.rhythm.usual(baseline_of(state))


def until_next_day(state: State, scores: Scores) -> Scores:
    """Through the first score of a new day, so that an import is learnt from as it goes."""
    rhythm = state.rhythm
    if not rhythm.learning or not len(seen := visible(scores, state)):
        return scores
    days = seen.time // (24 * HOUR)
    today = rhythm.hours.numbers[-1] // 24 if rhythm.hours.numbers else days[0]
    later = np.flatnonzero(days > today)
    return scores.split(int(seen.seq[later[0]]))[0] if len(later) else scores


def with_hours(state: State, scores: Scores, past: Past) -> State:
    """Note where new hours begin, and learn from the days so far when one of them ends."""
    was, rhythm = state.rhythm, state.rhythm.extended(visible(scores, state, ("censored",)))
    if rhythm is was:
        return state
    state = replace(state, rhythm=rhythm)
    if rhythm.first_days.days == was.first_days.days:
        return state
    # A move is part of a rhythm only once it has been seen to end.
    through = state.decisions.unusual_after(state.cursor)
    return relearnt(replace(state, rhythm=replace(rhythm, learnt_through=through)), past)


def relearnt(state: State, past: Past) -> State:
    learnt = learn(state.rhythm.lessons(), reader(state, past), _distrust_above(state))
    return replace(state, rhythm=replace(state.rhythm, learnt=learnt))


def widened(state: State, past: Past) -> State:
    """For an acceptance: the old baseline stays usual, and so does the last week's rhythm."""
    if (usual := usual_range(state)) is None:
        return state
    lately = learn(state.rhythm.hours.spans(), reader(state, past), _distrust_above(state))
    levels = [*usual.rulers.values(), *(lately.rulers.values() if lately else ())]
    return replace(state, rhythm=state.rhythm.widened(state.cursor, spanning(levels)))


def _distrust_above(state: State) -> float | None:
    baseline = baseline_of(state)
    tighten = state.policy.on_drift == "tighten"
    return baseline.cuts[_UPPER_QUARTILE] if baseline and tighten else None
