"""The types that request fields and query parameters share."""

from datetime import UTC, datetime
from typing import Annotated

from fastapi import Query
from pydantic import AfterValidator, BeforeValidator, ConfigDict, Field

from guardcal.domain.analysis import questions
from guardcal.domain.names import NO_NUL_PATTERN, DetectorName, ShortName, SourceGlob

MAX_ID = 2**62
STRICT_KEYS = ConfigDict(extra="forbid")

_EXAMPLE = "2026-01-31T09:00:00Z"
_EARLIEST, _LATEST = datetime(1970, 1, 1, tzinfo=UTC), datetime(9000, 1, 1, tzinfo=UTC)


def parse_time(text: object) -> datetime:
    """Not pydantic's parser, which takes "20260131" for a count of seconds since 1970."""
    try:
        time = datetime.fromisoformat(text.upper() if isinstance(text, str) else "")
    except ValueError:
        raise ValueError(f"must be a time such as {_EXAMPLE}") from None
    if time.tzinfo is None:
        raise ValueError(f"needs a UTC offset, as in {_EXAMPLE}")
    return time


def _plausible(time: datetime) -> datetime:
    if not _EARLIEST <= time <= _LATEST:
        raise ValueError("must be between the years 1970 and 9000")
    return time.astimezone(UTC)


def _unsigned_zero(value: float) -> float:
    """SQLite would return -0.0 as 0.0."""
    return value + 0.0


Instant = Annotated[datetime, BeforeValidator(parse_time), AfterValidator(_plausible)]
Finite = Annotated[float, Field(allow_inf_nan=False), AfterValidator(_unsigned_zero)]
StrictFinite = Annotated[
    float, Field(strict=True, allow_inf_nan=False), AfterValidator(_unsigned_zero)
]
Budget = Annotated[questions.Share, Field(allow_inf_nan=False)]
Confidence = Annotated[questions.Confidence, Field(allow_inf_nan=False)]
Note = Annotated[str, Field(max_length=500, pattern=NO_NUL_PATTERN)]

NoteQuery = Annotated[Note | None, Query(description="Why, for whoever reads the history.")]
LevelQuery = Annotated[
    ShortName | None,
    Query(description="One of the policy's `levels`, in place of its main budget."),
]
ConfidenceQuery = Annotated[
    Confidence, Query(description="Of the intervals and bounds: 95% is 0.95.")
]
DailyRequests = Annotated[
    questions.Count | None,
    Query(description="Adds `per_day`: the rate as requests a day."),
]
SourceFilter = Annotated[
    SourceGlob | None,
    Query(description="Only this source, or those that match a pattern with `*`."),
]
DetectorFilter = Annotated[DetectorName | None, Query(description="Only this detector.")]
