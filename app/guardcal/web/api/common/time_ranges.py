"""The `since` and `until` that several routes take."""

from typing import Annotated

from fastapi import Depends, Query

from guardcal.domain.analysis.totals import TimeRange
from guardcal.web.fields import Instant


async def _time_range(
    since: Annotated[Instant | None, Query(description="Only from this time on.")] = None,
    until: Annotated[Instant | None, Query(description="Only before this time.")] = None,
) -> TimeRange:
    return TimeRange(since, until)


During = Annotated[TimeRange, Depends(_time_range)]
