"""A rate for any counts."""

from dataclasses import dataclass
from typing import Annotated

from fastapi import APIRouter, Query

from guardcal.api.fields import ConfidenceQuery, DailyRequests, Total
from guardcal.domain.errors import InvalidInputError
from guardcal.stats.rates import PerDay, Rate, per_day, rate_of

router = APIRouter(tags=["Rates"])


@dataclass(frozen=True)
class DailyRate(Rate):
    """`low` to `high` is the two-sided Wilson interval; `upper_bound` is exact and one-sided."""

    per_day: PerDay | None


@router.get("/v1/rate")
async def get_rate(
    count: Annotated[Total, Query(examples=[7])],
    total: Annotated[Total, Query(examples=[500])],
    confidence: ConfidenceQuery = 0.95,
    daily_requests: DailyRequests = None,
) -> DailyRate:
    if count > total:
        raise InvalidInputError(f"count: is {count}; it must be at most the total, {total}.")
    rate = rate_of(count, total, confidence)
    daily = None if daily_requests is None else per_day(rate, daily_requests)
    return DailyRate(**vars(rate), per_day=daily)
