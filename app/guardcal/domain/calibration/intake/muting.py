"""Keeping a few abusive groups from the monitors, or any user could page the operator."""

from collections.abc import Sequence

import numpy as np

from guardcal.domain.calibration.state import State
from guardcal.domain.calibration.window import Basis, Evidence
from guardcal.domain.monitors import breach
from guardcal.domain.monitors.drift import KINDS
from guardcal.domain.monitors.level_breach import alert_of
from guardcal.domain.monitors.protocol import Moment, StreamEvent
from guardcal.domain.scores import NO_GROUP, Window
from guardcal.stats.arrays import Floats, Ints
from guardcal.stats.clusters import GROUPS_FOR_EACH, MOST_SET_ASIDE, count_groups
from guardcal.stats.drift.ranks import CENTRE, NEAR_TAIL, NEAR_TAIL_SHARE, fit_ruler

MOST_BLAMED = 3
"""For one alarm. With more, a real change in a few conversations would be blamed on them."""

_FEWEST_EARLIER = 100
_FEWEST_SCORES = 3
"""From a group that is blamed. One or two high scores are ordinary."""
_STANDS_OUT = 3
"""How many times further from normal their scores must be than everyone else's."""
_SLACK = 1.5
"""In standard errors: how far chance may have moved the other groups' scores."""
_HEAVY, _LARGE_WINDOW = 100, 1_500
"""A smaller group in a smaller window is often set aside by chance, and the baseline needs it."""


def behind_alarm(
    events: Sequence[StreamEvent], state: State, evidence: Evidence
) -> StreamEvent | None:
    """The muting of the few groups without which one of these alarms would be nothing."""
    if not events or evidence.recent.group is None:
        return None
    recent = evidence.recent.without_groups(state.decisions.muted)
    live = evidence.live.without_groups(state.decisions.muted)
    for event in events:
        if event.verb == "cleared" or alert_of(event.kind) not in (
            *KINDS.values(),
            "change",
            breach.KIND,
        ):
            continue
        earlier, suspects = _around(event.began.seq, recent, live)
        if len(suspects):
            groups = _blamed(_excess(event, earlier, suspects), suspects.groups)
            if muting := _muting(groups, event.found, event.began.seq, state, evidence):
                return muting
    return None


def of_those_set_aside(
    basis: Basis, state: State, evidence: Evidence, now: Moment
) -> StreamEvent | None:
    """A bot that has always been there raises no alarm until it stops, so it is found this way."""
    if not (new := [group for group in basis.groups_aside if group not in state.decisions.muted]):
        return None
    window = evidence.window
    if len(window) < _LARGE_WINDOW:
        new = [group for group in new if np.count_nonzero(window.groups == group) >= _HEAVY]
    return _muting(new, now, now.seq, state, evidence)


def _around(began: int, recent: Window, live: Window) -> tuple[Window, Window]:
    """Scores from before a change, and the recent ones after it.

    A slow change may have begun before all the recent scores, or even before the window.
    """
    first = int(np.searchsorted(recent.seq, began, side="right"))
    if first < _FEWEST_EARLIER <= len(earlier := live[live.seq <= began]):
        return earlier, recent[first:]
    first = max(first, _FEWEST_EARLIER)
    return recent[:first], recent[first:]


def _excess(event: StreamEvent, earlier: Window, scores: Window) -> Floats:
    """How far each score is from the earlier ones, in the way that the alarm is about."""
    measured = fit_ruler(earlier.risk).measure(scores.risk)
    median = event.kind == KINDS["median"] or event.facts.get("quantile") == "median"
    excess: Floats = measured[CENTRE] if median else measured[NEAR_TAIL] - NEAR_TAIL_SHARE
    return -excess if event.facts.get("direction") == "down" else excess


def _blamed(excess: Floats, group: Ints) -> list[int]:
    """The fewest groups that hold half of the excess, and stand out from the others."""
    names, member, sizes = np.unique(group, return_inverse=True, return_counts=True)
    totals = np.bincount(member, excess) * (names != NO_GROUP) * (sizes >= _FEWEST_SCORES)
    worst, total = np.argsort(-totals)[:MOST_BLAMED], float(excess.sum())
    for count in range(1, int(np.count_nonzero(totals[worst] > 0)) + 1):
        blamed = np.isin(member, worst[:count])
        theirs, others = excess[blamed], excess[~blamed]
        # An alarm comes sooner when chance moves the others its way too, so they get some slack.
        surely = others.sum() - _SLACK * others.std() * np.sqrt(len(others)) if len(others) else 0
        # A few stray scores at the start say little about everyone else.
        usual = surely / max(len(others), len(group) / 10)
        if 2 * theirs.sum() >= total > 0 and theirs.mean() >= _STANDS_OUT * usual:
            return list(names[worst[:count]].tolist())
    return []


def _muting(
    groups: list[int], found: Moment, began: int, state: State, evidence: Evidence
) -> StreamEvent | None:
    """None if that would hide too many of the source's groups: its monitors would starve."""
    if not groups or not state.policy.set_aside_groups:
        return None
    known = max(evidence.live, evidence.recent, key=len)
    count, active = count_groups(known.groups), np.isin(state.decisions.muted, known.groups).sum()
    most = min(max(count // GROUPS_FOR_EACH, MOST_BLAMED), MOST_SET_ASIDE)
    if count < GROUPS_FOR_EACH or active + len(groups) > most:
        return None
    first = known.seq[np.isin(known.groups, groups)].min(initial=began + 1)
    return StreamEvent(
        "muted", "noted", found, Moment(int(first) - 1, found.at), {"groups": groups}
    )
