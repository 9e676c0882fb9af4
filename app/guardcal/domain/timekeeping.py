"""Whether to believe the clock, going by what it has read before.

Live work always takes the clock at its word, since it cannot wait. What cannot be undone waits.
"""

from dataclasses import dataclass
from datetime import datetime, timedelta

NOTE_EVERY = timedelta(seconds=30)
JUMP = timedelta(minutes=2)
"""Readings that are further apart than this do not follow from each other."""
LONGEST_PROBATION = timedelta(hours=6)
"""A jump ahead looks just like a time with no service running. It is believed once the clock has
run on for as long as it jumped, or for this long, by when someone will have seen a wrong date."""


@dataclass(frozen=True)
class Readings:
    latest: datetime
    steady_since: datetime
    """The first reading after the latest jump."""
    trusted: datetime
    """It is at least this late. This never goes back."""
    furthest: datetime
    """No time that is stored was read later than this."""

    def then(self, now: datetime, used: datetime) -> "Readings":
        """With one more reading. `used` is how far the reader's own time had got."""
        since = self.steady_since if abs(now - self.latest) <= JUMP else now
        probation = min(since - self.trusted, LONGEST_PROBATION)
        believed = now - self.trusted <= JUMP or now - since >= probation
        trusted = max(self.trusted, now) if believed else self.trusted
        return Readings(now, since, trusted, max(self.furthest, now, used))

    @property
    def jump(self) -> timedelta:
        """How far the clock is from the trusted time, if that is beyond belief; else zero."""
        apart = self.latest - self.trusted
        return apart if abs(apart) > JUMP else timedelta(0)

    @property
    def settled(self) -> bool:
        """Whether every stored time can be believed."""
        return self.furthest - self.trusted <= JUMP

    @property
    def behind(self) -> bool:
        """Whether the clock is slow, or else was ahead for so long that it was believed."""
        return self.jump < timedelta(0)

    @property
    def came_back(self) -> bool:
        """Whether the clock was ahead and no longer is, so that stored times are to be set back."""
        return self.furthest - self.latest > JUMP and not self.behind
