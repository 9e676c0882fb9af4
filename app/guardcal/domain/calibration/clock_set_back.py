"""Taking out of a stream's state the times that a clock gave while it was ahead."""

from dataclasses import replace
from datetime import datetime

from guardcal.domain.calibration.state import State
from guardcal.domain.monitors.protocol import Moment


def set_back(state: State, now: datetime) -> tuple[State, int | None]:
    """The state with no time after `now`, and the seq from which to take the scores in again.

    That seq is None if no step ran ahead. One that did may have ended a drift's calm day, or let
    the whole window expire.
    """

    def at_most(moment: Moment) -> Moment:
        return replace(moment, at=min(moment.at, now))

    seqs, entries = [], []
    for entry in state.journal.entries:
        if (event := entry.event).found.at > now:
            seqs.append(event.found.seq)
        mended = replace(event, found=at_most(event.found), began=at_most(event.began))
        entries.append(replace(entry, event=mended))
    if (published := state.published) and published.record.computed_at > now:
        seqs.append(state.cursor + 1)
        published = replace(published, record=replace(published.record, computed_at=now))
    members = {name: set_back(member, now) for name, member in state.members.items()}
    seqs += [seq for _, seq in members.values() if seq is not None]
    short_since = state.lingering.short_since
    return replace(
        state,
        journal=replace(state.journal, entries=tuple(entries)),
        lingering=replace(state.lingering, short_since=short_since and min(short_since, now)),
        published=published,
        members={name: member for name, (member, _) in members.items()},
    ), min(seqs, default=None)
