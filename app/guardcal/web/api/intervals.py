"""A stream's rates and quantiles, each with its interval."""

from dataclasses import dataclass
from typing import Annotated

import numpy as np
from fastapi import APIRouter, Query

from guardcal.domain.analysis import intervals, review
from guardcal.domain.analysis.review import ReviewedRates
from guardcal.domain.calibration.summary import as_scores
from guardcal.domain.names import Text
from guardcal.runtime import clock
from guardcal.runtime.queries.streams import serving
from guardcal.stats.quantiles import Quantile, quantile_interval
from guardcal.stats.rates import PerDay, per_day
from guardcal.storage.scores.reviews import confirmed_benign
from guardcal.web.dependencies import STREAM, ReadStream, TheService
from guardcal.web.fields import ConfidenceQuery, DailyRequests, Finite

router = APIRouter(tags=["Rates"])


@dataclass(frozen=True)
class Interval(ReviewedRates):
    """`median` and `p99` are the window's. What was not asked for is null."""

    threshold: float | None
    median: Quantile
    p99: Quantile
    strata: dict[str, ReviewedRates] | None
    worst: str | None
    per_day: PerDay | None


@router.get(f"{STREAM}/interval")
def get_interval(
    stream: ReadStream,
    service: TheService,
    threshold: Annotated[
        Finite | None, Query(description="Adds this cutoff's `window_fpr` and `recall`.")
    ] = None,
    by: Annotated[
        Text | None,
        Query(description="Adds `strata` by this tag, at `threshold` or else the served one."),
    ] = None,
    daily_requests: DailyRequests = None,
    confidence: ConfidenceQuery = 0.95,
) -> Interval:
    """`per_day` is of `window_fpr` when `threshold` is given, and otherwise of `measured_fpr`."""
    found = serving(service, stream)
    cutoff = found.published.record.threshold if threshold is None and by else threshold
    strata = None
    with service.database.read() as connection:
        sample = found.sample(connection)
        oldest = found.state.policy.oldest_allowed(clock.now())
        reviewed = confirmed_benign(connection, found.snapshot.id, oldest)
        if by:
            seqs = np.concatenate([sample.window.seq, sample.recent.seq, sample.attacks.seq])
            tags = found.reader(connection).tag_values(by, np.unique(seqs))
            unreviewed = intervals.strata(sample, tags, cutoff, confidence)
            strata = review.strata_with_reviews(unreviewed, reviewed, by, confidence)
    rates = review.with_reviews(
        intervals.rates(sample, threshold, confidence), reviewed, confidence
    )
    daily = rates.window_fpr or rates.measured_fpr
    return Interval(
        **vars(rates),
        threshold=cutoff,
        median=as_scores(quantile_interval(sample.window.risk, 0.5, confidence), sample.flag),
        p99=as_scores(quantile_interval(sample.window.risk, 0.99, confidence), sample.flag),
        strata=strata,
        worst=intervals.worst(strata or {}),
        per_day=None if daily_requests is None else per_day(daily, daily_requests),
    )
