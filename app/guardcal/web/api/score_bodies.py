"""From the body of a post to a batch of scores."""

import hashlib
import re
from datetime import datetime, timedelta
from typing import Annotated, Any, NotRequired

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
from guardcal.domain.times import to_micros
from guardcal.runtime.settings import Settings
from guardcal.web.fields import parse_time
from guardcal.web.problems import explain

_STRICT = ConfigDict(extra="forbid", strict=True, allow_inf_nan=False)
_KEY = re.compile(r"[ -~]{1,200}")


@with_config(_STRICT)
class ScoreItem(TypedDict):
    """A score with details. An `id` that the stream has already stored counts once."""

    score: float
    id: NotRequired[Text | None]
    observed_at: NotRequired[Annotated[datetime, BeforeValidator(parse_time)] | None]
    label: NotRequired[Label | None]
    group: NotRequired[Text | None]
    tags: NotRequired[dict[Text, Text] | None]


_Item = Annotated[
    Annotated[float, Tag("number")] | Annotated[ScoreItem, Tag("object")],
    Field(union_mode="left_to_right"),
]


class ScoresBody(BaseModel):
    """Post every benign score, whatever the guardrail decided."""

    model_config = _STRICT | ConfigDict(
        json_schema_extra={
            "examples": [
                {
                    "scores": [
                        0.0730258,
                        0.0169643,
                        {"score": 0.4563751, "id": "r1", "group": "u7", "tags": {"language": "de"}},
                    ]
                }
            ]
        }
    )

    scores: list[_Item] = Field(min_length=1, fail_fast=True)
    label: Label = "benign"
    applied_threshold: float | None = Field(
        default_factory=lambda: None,  # The schema shows no default: null differs from absent.
        description="What the guardrail really compared these scores with; null if it flagged "
        "nothing. Leave it out if that is not known.",
    )


def parse_batch(
    body: bytes, stream: StreamName, idempotency_key: str | None, settings: Settings, now: datetime
) -> Batch:
    key = _unquoted(idempotency_key)
    posted = _validated(body)
    count = len(posted.scores)
    if count > settings.max_scores_per_request:
        raise TooLargeError(
            f"scores: has {count:,} items; the limit is {settings.max_scores_per_request:,} "
            "a request."
        )
    values: list[Any] = posted.scores
    observed, attack = np.full(count, NO_TIME), np.full(count, posted.label == "attack")
    details = None
    if body.count(b"{") > 1:
        details = [Details(None, None, None)] * count
        latest = to_micros(now + timedelta(seconds=settings.max_clock_skew_seconds))
        for position, item in enumerate(values):
            if isinstance(item, dict):
                values[position] = item["score"]
                details[position] = _details(item, position, settings)
                if time := item.get("observed_at"):
                    observed[position] = _micros(time, position, latest, settings)
                if label := item.get("label"):
                    attack[position] = label == "attack"
    # Adding zero turns -0.0 into 0.0, as SQLite would.
    score = np.array(values, np.float64) + 0.0
    digest = hashlib.sha256(body).digest()
    return Batch(stream, score, observed, attack, details, digest, key, _applied(posted))


def _applied(posted: ScoresBody) -> float | None:
    if posted.applied_threshold is not None:
        return posted.applied_threshold + 0.0
    return FLAGGED_NOTHING if "applied_threshold" in posted.model_fields_set else None


def _validated(body: bytes) -> ScoresBody:
    try:
        return ScoresBody.model_validate_json(body)
    except ValidationError as error:
        faults: list[dict[str, Any]] = [dict(f) for f in error.errors(include_url=False)]
    # An item fails both as a number and as an object. Only what it was meant as is of interest.
    meant_as_object = any(len(fault["loc"]) > 3 for fault in faults)
    other = ("number",) if meant_as_object else ("object",)
    raise InvalidInputError(
        explain(
            fault | {"loc": fault["loc"][:2] + fault["loc"][3:]}
            for fault in faults
            if fault["loc"][2:3] != other
        )
    )


def _details(item: dict[str, Any], position: int, settings: Settings) -> Details:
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
        raise InvalidInputError(f"scores[{position}].{fault}.")
    return details


def _micros(time: datetime, position: int, latest: int, settings: Settings) -> int:
    micros = to_micros(time)
    if 0 <= micros <= latest:
        return micros
    fault = (
        "is before 1970"
        if micros < 0
        else f"is in the future; it may be at most {settings.max_clock_skew_seconds:g} s ahead"
    )
    raise InvalidInputError(f"scores[{position}].observed_at: {time.isoformat()} {fault}.")


def _unquoted(key: str | None) -> str | None:
    if key is None:
        return None
    if len(key) > 1 and key[0] == key[-1] == '"':
        key = key[1:-1]
    if not _KEY.fullmatch(key):
        raise InvalidInputError("Idempotency-Key: must be 1-200 printable ASCII characters.")
    return key
