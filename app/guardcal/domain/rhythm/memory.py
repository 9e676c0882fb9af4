"""What a stream keeps about its earlier days."""

from dataclasses import dataclass, field, replace
from functools import lru_cache

from guardcal.domain.rhythm.hours import HourIndex, Span
from guardcal.domain.rhythm.time_of_day import DAYS
from guardcal.domain.rhythm.usual_range import LEARNING_DAYS, UsualRange, spanning
from guardcal.domain.scores import Scores
from guardcal.stats.drift.ranks import Ruler

_WEEK = 24 * DAYS + 24


@dataclass(frozen=True)
class Widening:
    """The range as it stood once a person had accepted a change, at this seq."""

    seq: int
    usual: UsualRange


@lru_cache(maxsize=4096)
def _covering(a: UsualRange | None, b: UsualRange | None, baseline: Ruler | None) -> UsualRange:
    levels = [ruler for each in filter(None, (a, b)) for ruler in each.rulers.values()]
    return spanning([*levels, *filter(None, [baseline])])


@dataclass(frozen=True)
class Rhythm:
    hours: HourIndex = field(default_factory=HourIndex)
    """A week's worth. Kept by count, so that one score from a clock far ahead ends only one."""
    first_days: HourIndex = field(default_factory=HourIndex)
    """Those from which the range is learnt. After them it is frozen, or a ramp could drag it."""
    learnt_through: int = 0
    """The last seq that has been learnt from."""
    learnt: UsualRange | None = None
    widenings: tuple[Widening, ...] = ()
    """The latest two, so that removing what was accepted by mistake brings the other back."""

    @property
    def learning(self) -> bool:
        return self.first_days.days <= LEARNING_DAYS

    def usual(self, baseline: Ruler | None = None) -> UsualRange | None:
        """The range, which always covers the baseline."""
        widened = self.widenings[-1].usual if self.widenings else None
        return _covering(self.learnt, widened, baseline) if self.learnt or widened else None

    def extended(self, scores: Scores) -> "Rhythm":
        hours = self.hours.extended(scores)
        if hours is self.hours:
            return self
        first_days = self.first_days.extended(scores) if self.learning else self.first_days
        return replace(self, hours=hours.newest(_WEEK + 1), first_days=first_days)

    def last_week(self) -> HourIndex:
        return self.hours.since(max(self.hours.numbers, default=0) - _WEEK)

    def through(self, seq: int) -> "Rhythm":
        """As it was at this seq, except that the range may have to be learnt again."""
        return replace(
            self,
            hours=self.hours.through(seq),
            first_days=self.first_days.through(seq),
            learnt_through=min(self.learnt_through, seq),
            widenings=tuple(each for each in self.widenings if each.seq <= seq),
        )

    def widened(self, seq: int, usual: UsualRange) -> "Rhythm":
        return replace(self, widenings=(*self.widenings[-1:], Widening(seq, usual)))

    def lessons(self) -> dict[int, Span]:
        """The hours, with their seqs, that the usual range is learnt from."""
        spans = self.first_days.spans()
        return {hour: span for hour, span in spans.items() if span[1] <= self.learnt_through}
