"""A rate for any counts."""

from dataclasses import dataclass

from fastapi import APIRouter

from guardcal.domain.analysis.comparison import checked_rate
from guardcal.domain.analysis.questions import Count
from guardcal.stats.rates import PerDay, Rate, per_day
from guardcal.web.fields import ConfidenceQuery, DailyRequests

router = APIRouter(tags=["Rates"])


@dataclass(frozen=True)
class DailyRate(Rate):
    """`low` to `high` is the two-sided Wilson interval; `upper_bound` is exact and one-sided."""

    per_day: PerDay | None


@router.get("/v1/rate")
async def get_rate(
    count: Count,
    total: Count,
    confidence: ConfidenceQuery = 0.95,
    daily_requests: DailyRequests = None,
) -> DailyRate:
    """A rate with its interval, for any counts."""
    rate = checked_rate(count, total, confidence)
    daily = None if daily_requests is None else per_day(rate, daily_requests)
    return DailyRate(**vars(rate), per_day=daily)
