"""Everything that a stream's page shows. No read here grows with the window."""

from dataclasses import dataclass
from datetime import datetime

from guardcal.domain.access import Caller, Selection
from guardcal.domain.alerts import Alert
from guardcal.domain.analysis.intervals import Sample
from guardcal.domain.calibration.certification import carried_over
from guardcal.domain.calibration.record import Threshold
from guardcal.domain.calibration.summary import Summary
from guardcal.domain.calibration.watching import visible
from guardcal.domain.calibration.window import RECENT_SIZE
from guardcal.domain.names import StreamName
from guardcal.domain.policy import Policy, origins
from guardcal.domain.scores import Scores, Window
from guardcal.runtime.queries.logs import as_read_by
from guardcal.runtime.queries.streams import serving
from guardcal.runtime.service import Service
from guardcal.stats.rates import Rate
from guardcal.storage import alerts, events, policies, streams
from guardcal.storage.db.database import Connection
from guardcal.storage.events import Event
from guardcal.storage.published import Serving
from guardcal.storage.scores.timeline import tags_between
from guardcal.web.dashboard.advice import Remedy, advise
from guardcal.web.dashboard.distribution import distribution
from guardcal.web.dashboard.past import SAMPLE_SIZE, Past, read_past, scores_of
from guardcal.web.dashboard.plot import Plot
from guardcal.web.dashboard.strata import Breakdown, breakdowns

_LOG_LENGTH = 10


@dataclass(frozen=True)
class BaselineComparison:
    """The current scores against the baseline."""

    plot: Plot | None
    baseline_size: int
    current_size: int
    baseline_threshold_fpr: Rate


@dataclass(frozen=True)
class StreamView:
    record: Threshold
    summary: Summary
    policy: Policy
    origins: dict[str, str]
    last_score_at: datetime | None
    firing: list[Remedy]
    comparison: BaselineComparison
    past: Past | None
    breakdowns: list[Breakdown]
    recent_size: int
    """How many scores the breakdowns cover."""
    alerts: list[Alert]
    events: list[Event]


def read_stream(
    service: Service, name: StreamName, caller: Caller, span: int | None, now: datetime
) -> StreamView:
    found, settings = serving(service, name), service.settings
    published, url = found.published, settings.audience.base_url
    this = Selection(source=name.source, detector=name.detector)
    with service.database.read() as connection:
        listed = streams.overviews(connection, this, limit=1)
        firing = alerts.listing(connection, this, url, limit=_LOG_LENGTH, state="firing")
        # Alerts outlive a deleted stream, whose name this one may have taken.
        born = listed[0].created_at if listed else now
        latest = alerts.listing(connection, this, url, limit=_LOG_LENGTH)
        latest = [alert for alert in latest if alert.started_at >= born]
        recent = found.reader(connection).last_live(0, found.published.bounds.through, SAMPLE_SIZE)
        measured = recent[-found.state.policy.window_size :]
        kept_since = now - settings.retention.scores
        return StreamView(
            # The stored record, unlike the state's, says when recalibration is failing.
            record=found.snapshot.served or published.record,
            summary=published.summary,
            policy=Policy(**caller.view_of(vars(found.state.policy))),
            origins=origins(policies.of_stream(connection, found.snapshot.id)),
            last_score_at=listed[0].last_score_at if listed else None,
            firing=advise(firing, settings),
            comparison=_comparison(connection, found, recent),
            past=read_past(connection, found, recent, latest, kept_since, span),
            breakdowns=_breakdowns(connection, found, measured),
            recent_size=len(measured),
            alerts=latest,
            events=[
                as_read_by(caller, e) for e in events.listing(connection, this, limit=_LOG_LENGTH)
            ],
        )


def _comparison(connection: Connection, found: Serving, recent: Scores) -> BaselineComparison:
    baseline = found.baseline(connection)
    current = recent[recent.seq > found.state.decisions.changed_after][-RECENT_SIZE:]
    current = visible(current, found.state, despite=("censored",))
    policy, record = found.state.policy, found.published.record
    plot = distribution(scores_of(baseline, policy.flag), scores_of(current, policy.flag), record)
    return BaselineComparison(
        plot, len(baseline), len(current), carried_over(baseline, current, policy)
    )


def _breakdowns(connection: Connection, found: Serving, recent: Scores) -> list[Breakdown]:
    if not len(recent):
        return []
    tags = tags_between(connection, found.snapshot.id, int(recent.seq[0]), int(recent.seq[-1]))
    policy = found.state.policy
    return breakdowns(Sample(policy.flag, Window(), recent, recent[:0]), tags, policy.budget)
