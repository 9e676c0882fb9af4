"""A stream's latest events, from which its decisions follow, and which can be taken back."""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cached_property, reduce

from guardcal.domain.calibration.decisions import Decisions, Entry, apply
from guardcal.domain.monitors.protocol import StreamEvent

MAX_ENTRIES = 60
"""An incident takes about ten. Older ones stand for good, which keeps the document small."""


@dataclass(frozen=True)
class Journal:
    start: Decisions = field(default_factory=Decisions)
    """What the entries that no longer fit had decided."""
    start_seq: int = 0
    """Where the last of those was found."""
    entries: tuple[Entry, ...] = ()

    @cached_property
    def decisions(self) -> Decisions:
        return reduce(apply, self.entries, self.start)

    def then(self, entry: Entry) -> "Journal":
        if len(self.entries) < MAX_ENTRIES:
            return Journal(self.start, self.start_seq, (*self.entries, entry))
        oldest, *rest = self.entries
        start_seq = max(self.start_seq, oldest.event.found.seq)
        return Journal(apply(self.start, oldest), start_seq, (*rest, entry))

    def rewound(
        self, seq: int, floor: int, stands: Callable[[StreamEvent], bool]
    ) -> tuple["Journal", int, list[StreamEvent]]:
        """Take back the events found after `seq`, except those that stand.

        To be found again, they need all of their scores, so this goes back to where they began,
        though never before `floor`. Gives the journal, that seq, and the events taken back.
        """
        floor = max(floor, self.start_seq)
        seq = max(seq, floor)
        while True:
            events = (entry.event for entry in self.entries)
            undone = [event for event in events if event.found.seq > seq and not stands(event)]
            began = max(min((event.began.seq for event in undone), default=seq), floor)
            if began >= seq:
                kept = tuple(entry for entry in self.entries if entry.event not in undone)
                return Journal(self.start, self.start_seq, kept), seq, undone
            seq = began
