"""Which users or conversations a stream's recent scores and flags come from."""

from dataclasses import dataclass

from guardcal.domain.names import StreamName
from guardcal.runtime.queries.streams import calibrated_stream
from guardcal.runtime.service import Service
from guardcal.storage.scores.groups import tallies
from guardcal.storage.scores.read import group_number


@dataclass(frozen=True)
class Group:
    """`set_aside`: the threshold leaves it out. `muted`: its scores can raise no alert."""

    group: str
    scores: int
    flagged: int
    set_aside: bool
    muted: bool


def recent_groups(service: Service, name: StreamName) -> list[Group]:
    """Those in the window or the last `window_size` scores, most flagged first."""
    found = calibrated_stream(service, name)
    published, policy = found.published, found.state.policy
    first, last = published.span
    with service.database.read() as connection:
        first = min(first, last - policy.window_size + 1)
        counted = tallies(connection, found.snapshot.id, first, last, published.record)
    muted = found.state.decisions.muted if policy.set_aside_groups else ()
    groups = [
        Group(group, scores, flagged, number in published.set_aside, number in muted)
        for group, scores, flagged in counted
        for number in [group_number(group)]
    ]
    return sorted(groups, key=lambda g: (-g.flagged, not g.set_aside, -g.scores, g.group))
