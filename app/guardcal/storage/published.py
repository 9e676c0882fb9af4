"""Reading back the scores behind what a stream is serving."""

from dataclasses import dataclass, replace
from functools import reduce

from guardcal.domain.analysis.intervals import RateSample, sample_of
from guardcal.domain.calibration.range_learning import reader
from guardcal.domain.calibration.record_views import as_member
from guardcal.domain.calibration.running_monitors import visible
from guardcal.domain.calibration.state import Published, State
from guardcal.domain.calibration.step import baseline_span
from guardcal.domain.calibration.window import RECENT_SIZE
from guardcal.domain.policy import MAIN, require_level
from guardcal.domain.rhythm.hours import sampled
from guardcal.domain.rhythm.time_of_day import PER_DAY
from guardcal.domain.scores import Scores, Window
from guardcal.storage.db.database import Connection
from guardcal.storage.scores.read import ScoreReader
from guardcal.storage.states import Snapshot


@dataclass(frozen=True)
class CalibratedStream:
    """A stream's stored state, once it has published, and readers of the scores behind it."""

    snapshot: Snapshot
    state: State
    published: Published
    member: str | None = None

    def of_member(self, name: str) -> "CalibratedStream":
        """One member of a panel, as a stream of its own. Its scores keep the panel's verdicts."""
        own, whole = self.state.members[name], self.published
        published = replace(
            whole,
            record=as_member(whole.record, name),
            summary=whole.summary.members[name],
            baseline=baseline_span(own)[:2],
        )
        return CalibratedStream(self.snapshot, own, published, name)

    def reader(self, connection: Connection) -> ScoreReader:
        panel = (self.snapshot.state or self.state).panel
        return ScoreReader(connection, self.snapshot.id, self.state.policy, panel, self.member)

    def scores(self, connection: Connection) -> Scores:
        """The window, the recent scores and the attacks."""
        max_attacks = self.snapshot.stream.tuning.max_attacks
        bounds, lowest_seq = self.published.bounds, self.published.span[0]
        return self.reader(connection).evidence(bounds, max_attacks, lowest_seq)

    def sample(self, connection: Connection, level: str = MAIN) -> RateSample:
        """With the window that is behind this level's threshold."""
        published, flag = self.published, self.state.policy.flag
        require_level(self.state.policy, level)
        aside, hours = published.levels.get(level, (published.set_aside, published.hours))
        sample = sample_of(self.scores(connection), published.bounds, flag, aside)
        if not hours:
            return sample
        days = sampled(hours, PER_DAY, reader(self.state, self.reader(connection)))
        return replace(sample, window=reduce(Window.then, days).without_groups(aside))

    def baseline(self, connection: Connection) -> Scores:
        first, last = self.published.baseline
        scores = self.reader(connection).first_live(first - 1, last, max(last - first + 1, 0))
        return visible(scores, self.state)

    def current(self, connection: Connection) -> Scores:
        """The newest scores since the latest change began."""
        after, through = self.state.decisions.current_after, self.published.bounds.through
        scores = self.reader(connection).last_live(after, through, RECENT_SIZE)
        return visible(scores, self.state, despite=("censored",))
