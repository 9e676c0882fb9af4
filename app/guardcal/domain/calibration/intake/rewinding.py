"""Taking a stream back to before some scores, and planning how to take the rest in again."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace

import numpy as np

from guardcal.domain.calibration.running_monitors import MEMORY
from guardcal.domain.calibration.state import State
from guardcal.domain.calibration.window import PastScores
from guardcal.domain.monitors import censoring
from guardcal.domain.monitors.protocol import StreamEvent
from guardcal.domain.policy import inherit
from guardcal.domain.scores import Scores

FURTHEST_BACK = 200_000
"""In live scores. What was decided before them stands, which bounds the cost of a removal."""
MOST_STEPS = 150
"""About how many requests are taken in again one by one. More are taken several at a time."""

_FROM_PEOPLE = ("accepted", "replaced", "policy")
_DRIED_UP, _TRACED = 5, 100
"""In flags that the budget allows: a gap that is suspicious, and how far back it is traced."""


@dataclass(frozen=True)
class Rewound:
    state: State
    """Its sums are out of date, and its usual range may be."""
    scores: Scores
    """Every score after the rewound cursor."""
    mid_request: bool
    told: list[StreamEvent]
    """The events taken back that no monitor could find again."""
    landmarks: list[int]
    """Where thresholds were kept and events were found."""

    def requests(self, cursor: int) -> Iterator[tuple[Scores, int, list[StreamEvent]]]:
        """The scores as they arrived, each lot with its last seq and what was told there."""
        scores = self.scores
        ends = scores.seq[:-1][scores.arrived[1:] != scores.arrived[:-1]]
        if len(ends) > MOST_STEPS:
            near = np.searchsorted(ends, self.landmarks, side="right") - 1
            spread = np.linspace(0, len(ends) - 1, MOST_STEPS // 2, dtype=int)
            ends = ends[np.concatenate((near[near >= 0], spread))]
        for through in sorted({*ends.tolist(), *(event.found.seq for event in self.told), cursor}):
            part, scores = scores.split(through)
            yield part, through, [event for event in self.told if event.found.seq == through]


def rewind(
    state: State, past: PastScores, after: int, stands: Callable[[StreamEvent], bool]
) -> Rewound:
    """To this seq, or to the start of any event that was found after it."""
    journal, seq, undone = state.journal.rewound(after, _floor(state, past), stands)
    policy = state.policy
    for event in (event for event in reversed(undone) if event.kind == "policy"):
        policy = inherit(vars(policy), event.facts["from"])
    earlier = replace(
        state,
        policy=policy,
        cursor=seq,
        journal=journal,
        fallbacks=tuple(fallback for fallback in state.fallbacks if fallback.seq <= seq),
        rhythm=state.rhythm.through(seq),
    )
    scores = past.between(seq, state.cursor)
    return Rewound(
        earlier,
        scores,
        np.array_equal(past.last_live(0, seq, 1).arrived, scores.arrived[:1]),
        [e for e in undone if e.kind in _FROM_PEOPLE or _still_censored(e, scores)],
        [each.seq for each in state.fallbacks] + [event.found.seq for event in undone],
    )


def before_any_censoring(seq: int, budget: float, past: PastScores) -> int:
    """This seq or, if flags had dried up by then, one from before they did.

    The count toward that alarm depends on each threshold served, so it cannot be summed again.
    """
    latest = past.last_live(0, seq, min(round(_TRACED / budget), MEMORY))
    flags = np.flatnonzero(latest.flagged == 1)
    unflagged = latest.flagged[flags[-1] if len(flags) else 0 :] == 0
    if np.count_nonzero(unflagged) * budget <= _DRIED_UP:
        return seq
    # This many flags bring the count back to 0 from anywhere.
    first = flags[-censoring.MENDED_AFTER] if len(flags) >= censoring.MENDED_AFTER else 0
    return int(latest.seq[first]) - 1


def _floor(state: State, past: PastScores) -> int:
    if state.cursor <= FURTHEST_BACK:
        return 0
    latest = past.last_live(0, state.cursor, FURTHEST_BACK)
    return int(latest.seq[0]) - 1 if len(latest) == FURTHEST_BACK else 0


def _still_censored(event: StreamEvent, left: Scores) -> bool:
    """Whether it is a censoring alarm, most of whose scores are left.

    It might not be found again: the guardrail cut its feed at the thresholds that were really
    served, and those changed with the alarm.
    """
    if (event.kind, event.verb) != (censoring.KIND, "raised"):
        return False
    kept = len(left.split(event.found.seq)[0].split(event.began.seq)[1])
    return 2 * kept > event.found.seq - event.began.seq
