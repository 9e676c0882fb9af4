"""From the body of a post to a batch of scores.

msgspec reads a body, several times as fast as pydantic. The pydantic models give the schema, and
say what is wrong with a body that msgspec refuses. A test holds the two to the same rules.
"""

import hashlib
from collections.abc import Mapping, Sequence
from contextlib import suppress
from datetime import datetime, timedelta
from functools import cache
from typing import Annotated, Any, NotRequired, cast

import msgspec
import numpy as np
from pydantic import (
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    Tag,
    ValidationError,
    with_config,
)
from typing_extensions import TypedDict

from guardcal.domain.batch import FLAGGED_NOTHING, NO_TIME, Batch, Details
from guardcal.domain.errors import InvalidInputError, TooLargeError
from guardcal.domain.names import StreamName, Text
from guardcal.domain.scores import Label
from guardcal.domain.times import all_to_micros, to_micros
from guardcal.runtime.settings import Settings
from guardcal.stats.arrays import Ints
from guardcal.web.api.idempotency import unquoted
from guardcal.web.fields import parse_time
from guardcal.web.problems import explain

STRICT_JSON = ConfigDict(extra="forbid", strict=True, allow_inf_nan=False)


class ItemDetails(TypedDict):
    id: NotRequired[Text | None]
    observed_at: NotRequired[Annotated[datetime, BeforeValidator(parse_time)] | None]
    label: NotRequired[Label | None]
    group: NotRequired[Text | None]
    tags: NotRequired[dict[Text, Text] | None]


@with_config(STRICT_JSON)
class ScoreItem(ItemDetails):
    """A score with details. An `id` that the stream has already stored counts once."""

    score: float


_Item = Annotated[
    Annotated[float, Tag("number")] | Annotated[ScoreItem, Tag("object")],
    Field(union_mode="left_to_right"),
]


class ScoresBody(BaseModel):
    """Post every benign score, whatever the guardrail decided."""

    model_config = STRICT_JSON

    scores: list[_Item] = Field(min_length=1, fail_fast=True)
    label: Label = "benign"
    applied_threshold: float | None = Field(
        default_factory=lambda: None,  # The schema shows no default: null differs from absent.
        description="What the guardrail really compared these scores with; null if it flagged "
        "nothing. Leave it out if that is not known.",
    )


class _Sent(Details, frozen=True, kw_only=True, forbid_unknown_fields=True):
    """A `ScoreItem`, for msgspec."""

    score: float
    observed_at: str | None = None
    label: Label | None = None


class _Posted(msgspec.Struct, forbid_unknown_fields=True):
    """A `ScoresBody`, for msgspec."""

    scores: list[Any]
    label: Label = "benign"
    applied_threshold: float | msgspec.UnsetType | None = msgspec.UNSET


def with_limits(item: type[Details], longest: int, max_tags: int) -> Any:
    """The same struct, with the limits that depend on settings."""
    text: Any = Annotated[str, msgspec.Meta(min_length=1, max_length=longest)]
    tags: Any = Annotated[dict[text, text], msgspec.Meta(max_length=max_tags)]
    limited = [("id", text | None, None), ("group", text | None, None), ("tags", tags | None, None)]
    return msgspec.defstruct("Item", limited, bases=(item,), kw_only=True)


@cache
def _decoder(longest: int, max_tags: int) -> msgspec.json.Decoder[_Posted]:
    item: Any = with_limits(_Sent, longest, max_tags)
    scores: Any = Annotated[list[float | item], msgspec.Meta(min_length=1)]
    body: Any = msgspec.defstruct("Body", [("scores", scores)], bases=(_Posted,))
    return msgspec.json.Decoder(body)


def parse_batch(
    body: bytes, stream: StreamName, idempotency_key: str | None, settings: Settings, now: datetime
) -> Batch:
    key = unquoted(idempotency_key)
    posted = _decoded(body, settings)
    values, count = posted.scores, len(posted.scores)
    check_count(count, "scores", settings)
    observed, attack = np.full(count, NO_TIME), np.full(count, posted.label == "attack")
    items: list[_Sent] | None = None
    if body.count(b"{") > 1:
        items = [_Sent(score=value) if type(value) is float else value for value in values]
        values = [item.score for item in items]
        times = [item.observed_at for item in items]
        if times.count(None) < count:
            observed = observed_times(times, "scores", settings, now)
        if [item for item in items if item.label]:
            attack = np.array([(item.label or posted.label) == "attack" for item in items])
    # Adding zero turns -0.0 into 0.0, as SQLite would.
    score = np.array(values, np.float64) + 0.0
    digest = hashlib.sha256(body).digest()
    return Batch(stream, score, observed, attack, items, digest, key, _applied(posted))


def _decoded(body: bytes, settings: Settings) -> _Posted:
    try:
        posted = _decoder(settings.max_text_length, settings.max_tags).decode(body)
    except (ValueError, RecursionError) as error:
        _check_slowly(body, settings)
        raise InvalidInputError(f"body: {error}.") from None
    # JSON has no other way to write a NUL, and a pattern on every text would double the time.
    if b"\\u0000" in body:
        _check_slowly(body, settings)
    return posted


def _check_slowly(body: bytes, settings: Settings) -> None:
    scores = _validated(body).scores
    check_count(len(scores), "scores", settings)
    for position, item in enumerate(scores):
        if isinstance(item, dict):
            check_details(item, f"scores[{position}]", settings)


def check_count(count: int, field: str, settings: Settings) -> None:
    if count > settings.max_scores_per_request:
        raise TooLargeError(
            f"{field}: has {count:,} items; the limit is {settings.max_scores_per_request:,} "
            "a request."
        )


def _applied(posted: _Posted) -> float | None:
    if posted.applied_threshold is msgspec.UNSET:
        return None
    return FLAGGED_NOTHING if posted.applied_threshold is None else posted.applied_threshold + 0.0


def observed_times(
    times: Sequence[str | None], field: str, settings: Settings, now: datetime
) -> Ints:
    latest = to_micros(now + timedelta(seconds=settings.max_clock_skew_seconds))
    # Usually every score has a good time, and they are read together at a third of the cost.
    with suppress(TypeError, ValueError):
        micros = all_to_micros(map(datetime.fromisoformat, cast("Sequence[str]", times)))
        if min(micros) >= 0 and max(micros) <= latest:
            return np.array(micros, np.int64)
    micros = []
    for position, text in enumerate(times):
        try:
            time = None if text is None else parse_time(text)
        except ValueError as error:
            raise InvalidInputError(f"{field}[{position}].observed_at: {error}.") from None
        micros.append(_micros(time, field, position, latest, settings) if time else NO_TIME)
    return np.array(micros, np.int64)


def _validated(body: bytes) -> ScoresBody:
    try:
        return ScoresBody.model_validate_json(body)
    except ValidationError as error:
        faults: list[dict[str, Any]] = [dict(f) for f in error.errors(include_url=False)]
    # An item fails both as a number and as an object. Only what it was meant as is of interest.
    meant_as_object = any(len(fault["loc"]) > 3 for fault in faults)
    other = ("number",) if meant_as_object else ("object",)
    meant = (
        fault | {"loc": fault["loc"][:2] + fault["loc"][3:]}
        for fault in faults
        if fault["loc"][2:3] != other
    )
    raise InvalidInputError(explain(meant, ScoresBody))


def check_details(item: Mapping[str, Any], place: str, settings: Settings) -> None:
    details = Details(item.get("id"), item.get("group"), item.get("tags"))
    longest = settings.max_text_length
    fault = None
    if details.id and len(details.id) > longest:
        fault = f"id: must be at most {longest} characters"
    elif details.group and len(details.group) > longest:
        fault = f"group: must be at most {longest} characters"
    elif details.tags and len(details.tags) > settings.max_tags:
        fault = f"tags: has {len(details.tags)} tags; the limit is {settings.max_tags}"
    elif details.tags:
        for name, value in details.tags.items():
            if len(name) > longest or len(value) > longest:
                fault = f"tags: a name or value must be at most {longest} characters"
    if fault:
        raise InvalidInputError(f"{place}.{fault}.")


def _micros(time: datetime, field: str, position: int, latest: int, settings: Settings) -> int:
    micros = to_micros(time)
    if 0 <= micros <= latest:
        return micros
    fault = (
        "is before 1970"
        if micros < 0
        else f"is in the future; it may be at most {settings.max_clock_skew_seconds:g} s ahead"
    )
    raise InvalidInputError(f"{field}[{position}].observed_at: {time.isoformat()} {fault}.")
