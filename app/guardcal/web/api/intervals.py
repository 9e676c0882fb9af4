"""A stream's rates and quantiles, each with its interval."""

from typing import Annotated

from fastapi import APIRouter, Query

from guardcal.domain.names import Text
from guardcal.runtime.queries.intervals import Interval, interval
from guardcal.web.api.common.time_ranges import During
from guardcal.web.dependencies import STREAM, ReadStream, TheService
from guardcal.web.fields import ConfidenceQuery, DailyRequests, Finite
from guardcal.web.turns import slow_read

router = APIRouter(tags=["Rates"])


@router.get(f"{STREAM}/interval")
@slow_read
def get_interval(
    stream: ReadStream,
    service: TheService,
    during: During,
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
    """`per_day` is of `window_fpr` when `threshold` is given, and otherwise of `measured_fpr`.

    With `since` or `until`, the scores observed in that time take the place of the window and of
    the recent scores.
    """
    return interval(
        service,
        stream,
        during,
        threshold=threshold,
        by=by,
        daily_requests=daily_requests,
        confidence=confidence,
    )
