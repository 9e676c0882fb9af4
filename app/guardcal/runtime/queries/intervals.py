"""A stream's rates and quantiles, now or over a range of time."""

from dataclasses import dataclass, replace

import numpy as np

from guardcal.domain.analysis import intervals, review, statuses
from guardcal.domain.analysis.intervals import RateSample
from guardcal.domain.analysis.review import ReviewedRates
from guardcal.domain.analysis.totals import ALL_TIME, Hours, TimeRange, sum_of
from guardcal.domain.calibration.traffic.distortions import Distortion
from guardcal.domain.calibration.traffic.summary import as_scores, measured_rate
from guardcal.domain.errors import InvalidInputError
from guardcal.domain.names import StreamName
from guardcal.domain.policy import MAX_WINDOW_SIZE, mirror
from guardcal.domain.scores import Scores, joined
from guardcal.domain.stamps import level_flags
from guardcal.domain.times import to_micros
from guardcal.runtime import clock
from guardcal.runtime.queries.report import bring_up_to_date
from guardcal.runtime.queries.streams import calibrated_stream
from guardcal.runtime.service import Service
from guardcal.stats.quantiles import Quantile, quantile_interval
from guardcal.stats.rates import PerDay, Rate, flagged_rate, per_day, rate_of
from guardcal.storage import attack_suites, totals
from guardcal.storage.db.database import Connection
from guardcal.storage.published import CalibratedStream
from guardcal.storage.scores import sums
from guardcal.storage.scores.reviews import confirmed_benign


@dataclass(frozen=True)
class Interval(ReviewedRates):
    """`median` and `p99` are of the window's `n` scores. What was not asked for is null.

    `reported_fpr` holds each score against the `applied_threshold` that was posted with it.
    `groups_flagged` is the share of groups that the served thresholds flagged at least once.
    `levels` gives each level's `measured_fpr`. A panel has no quantiles: see its drift.
    With no dates, `distorted_by` names any fault in the feed that makes the rates untrustworthy.
    """

    reported_fpr: Rate
    groups_flagged: Rate
    threshold: float | None
    n: int
    median: Quantile
    p99: Quantile
    strata: dict[str, ReviewedRates] | None
    worst: str | None
    per_day: PerDay | None
    distorted_by: tuple[Distortion, ...] | None
    levels: dict[str, Rate]


def interval(
    service: Service,
    stream: StreamName,
    during: TimeRange,
    *,
    threshold: float | None,
    by: str | None,
    daily_requests: int | None,
    confidence: float,
) -> Interval:
    found = calibrated_stream(service, stream)
    stream_id, levels = found.snapshot.id, found.state.policy.levels
    if found.state.panel and threshold is not None:
        raise InvalidInputError("threshold: a panel has one for each member, so none can be tried.")
    cutoff = found.published.record.threshold if threshold is None and by else threshold
    strata = measured = None
    if during != ALL_TIME:
        bring_up_to_date(service, stream_id)
    with service.database.read() as connection:
        sample = found.sample(connection)
        if during == ALL_TIME:
            oldest = found.state.policy.oldest_allowed(clock.now())
            reported = _reported(connection, stream_id, sample, confidence)
        else:
            oldest, hours = during.since, totals.hours_within(connection, stream_id, during)
            changes = totals.changes(connection, stream_id)
            measured, reported = statuses.rates_of_hours(hours, changes, confidence)
            stored = _stored_during(connection, found, hours, during)
            sample = replace(sample, window=stored, recent=stored.live())
        reviewed = confirmed_benign(connection, stream_id, oldest, during.until)
        suite = attack_suites.risks_of(connection, stream.detector, sample.flag)
        if by:
            seqs = np.concatenate([sample.window.seq, sample.recent.seq, sample.attacks.seq])
            tags = found.reader(connection).tag_values(by, np.unique(seqs))
            unreviewed = intervals.strata(sample, tags, cutoff, confidence)
            strata = review.strata_with_reviews(unreviewed, reviewed, by, confidence)
    rates = intervals.rates(sample, threshold, confidence)
    rates = replace(rates, measured_fpr=measured or rates.measured_fpr)
    if threshold is not None and rates.recall is None and len(suite):
        caught = flagged_rate(suite, mirror(threshold, sample.flag), confidence)
        rates = replace(rates, recall=caught)
    daily, stamps = rates.window_fpr or rates.measured_fpr, sample.recent.levels
    risks = np.empty(0) if found.state.panel else sample.window.risk
    return Interval(
        **vars(review.with_reviews(rates, reviewed, confidence)),
        reported_fpr=reported,
        groups_flagged=intervals.groups_flagged(sample.recent, confidence),
        threshold=cutoff,
        n=len(sample.window),
        median=as_scores(quantile_interval(risks, 0.5, confidence), sample.flag),
        p99=as_scores(quantile_interval(risks, 0.99, confidence), sample.flag),
        strata=strata,
        worst=intervals.worst(strata or {}),
        per_day=None if daily_requests is None else per_day(daily, daily_requests),
        distorted_by=found.published.summary.distorted_by if during == ALL_TIME else None,
        levels={
            name: measured_rate(level_flags(stamps, levels, name), confidence)
            for name in sorted(levels)
            if stamps is not None
        },
    )


def _reported(
    connection: Connection, stream_id: int, sample: RateSample, confidence: float
) -> Rate:
    first, last = sample.recent.seq[[0, -1]].tolist() if len(sample.recent) else (1, 0)
    counts = sum_of(sums.by_hour(connection, stream_id, first, last).values())
    return rate_of(counts.reported_flags(sample.flag), counts.reported, confidence)


def _stored_during(
    connection: Connection, found: CalibratedStream, hours: Hours, during: TimeRange
) -> Scores:
    """The range's newest benign scores, up to the size of the largest window.

    No index covers their times, but the totals know which seqs each hour spans.
    """
    first = min((hour.first_seq for hour in hours.values()), default=1)
    through = max((hour.last_seq for hour in hours.values()), default=0)
    reader = found.reader(connection)
    parts, count = [reader.between(0, 0)], 0
    while through >= first and count < MAX_WINDOW_SIZE:
        after = max(through - sums.STEP, first - 1)
        scores = reader.between(after, through)
        wanted = ~scores.attack
        if during.since:
            wanted &= scores.time >= to_micros(during.since)
        if during.until:
            wanted &= scores.time < to_micros(during.until)
        parts.append(scores[wanted])
        count += len(parts[-1])
        through = after if len(scores) else sums.previous_seq(connection, found.snapshot.id, after)
    return joined(parts[::-1])[-MAX_WINDOW_SIZE:]
