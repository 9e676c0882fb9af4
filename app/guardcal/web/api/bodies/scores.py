"""From the body of a post to a batch of scores.

msgspec reads a body, several times as fast as pydantic. The pydantic models give the schema, and
say what is wrong with a body that msgspec refuses. A test holds the two to the same rules.
"""

import hashlib
from datetime import datetime
from functools import cache
from typing import Annotated, Any

import msgspec
import numpy as np
from pydantic import (
    BaseModel,
    Field,
    Tag,
    ValidationError,
    with_config,
)

from guardcal.domain.batch import FLAGGED_NOTHING, NO_TIME, Batch, Details
from guardcal.domain.errors import InvalidInputError
from guardcal.domain.names import StreamName
from guardcal.domain.scores import Label
from guardcal.runtime.settings import Settings
from guardcal.web.api.bodies.items import (
    STRICT_JSON,
    ItemDetails,
    check_count,
    check_details,
    decode,
    observed_times,
    with_limits,
)
from guardcal.web.api.common.idempotency import unquoted
from guardcal.web.problems import explain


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
    decoder = _decoder(settings.max_text_length, settings.max_tags)
    posted = decode(decoder, body, lambda: _check_slowly(body, settings))
    values, count = posted.scores, len(posted.scores)
    check_count(count, "scores", settings)
    observed, attack = np.full(count, NO_TIME), np.full(count, posted.label == "attack")
    items: list[_Sent] | None = None
    if body.count(b"{") > 1:
        items = [_Sent(score=value) if type(value) is float else value for value in values]
        values = [item.score for item in items]
        observed = observed_times([item.observed_at for item in items], "scores", settings, now)
        if [item for item in items if item.label]:
            attack = np.array([(item.label or posted.label) == "attack" for item in items])
    # Adding zero turns -0.0 into 0.0, as SQLite would.
    score = np.array(values, np.float64) + 0.0
    digest = hashlib.sha256(body).digest()
    return Batch(stream, score, observed, attack, items, digest, key, _applied(posted))


def _check_slowly(body: bytes, settings: Settings) -> None:
    scores = _validated(body).scores
    check_count(len(scores), "scores", settings)
    for position, item in enumerate(scores):
        if isinstance(item, dict):
            check_details(item, f"scores[{position}]", settings)


def _applied(posted: _Posted) -> float | None:
    if posted.applied_threshold is msgspec.UNSET:
        return None
    return FLAGGED_NOTHING if posted.applied_threshold is None else posted.applied_threshold + 0.0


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
