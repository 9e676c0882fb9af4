"""From the body of a post to a panel, to a batch. It is read as `scores` reads a stream's."""

import hashlib
from collections.abc import Sequence
from contextlib import suppress
from datetime import datetime
from functools import cache
from itertools import chain
from operator import itemgetter
from typing import Annotated, Any

import msgspec
import numpy as np
from pydantic import BaseModel, Field, ValidationError, with_config

from guardcal.domain.batch import Batch, Details
from guardcal.domain.errors import InvalidInputError
from guardcal.domain.names import StreamName
from guardcal.domain.panels import MAX_MEMBERS, MemberScores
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
class RequestItem(ItemDetails):
    """One request, with a score from each of the panel's members."""

    scores: Annotated[dict[str, float], Field(min_length=1, max_length=MAX_MEMBERS)]


class RequestsBody(BaseModel):
    """Post every benign request that all members scored, whatever the guardrail decided."""

    model_config = STRICT_JSON

    requests: list[RequestItem] = Field(min_length=1, fail_fast=True)
    label: Label = "benign"


class _SentRequest(Details, frozen=True, kw_only=True, forbid_unknown_fields=True):
    """A `RequestItem`, for msgspec."""

    scores: Annotated[dict[str, float], msgspec.Meta(min_length=1, max_length=MAX_MEMBERS)]
    observed_at: str | None = None
    label: Label | None = None


@cache
def _decoder(longest: int, max_tags: int) -> msgspec.json.Decoder[Any]:
    item: Any = with_limits(_SentRequest, longest, max_tags)
    requests: Any = Annotated[list[item], msgspec.Meta(min_length=1)]
    fields: Any = [("requests", requests), ("label", Label, "benign")]
    return msgspec.json.Decoder(msgspec.defstruct("Body", fields, forbid_unknown_fields=True))


def parse_requests(
    body: bytes, stream: StreamName, idempotency_key: str | None, settings: Settings, now: datetime
) -> Batch:
    """Whether the members are the panel's is judged as the batch is stored."""
    key = unquoted(idempotency_key)
    decoder = _decoder(settings.max_text_length, settings.max_tags)
    posted = decode(decoder, body, lambda: _check_slowly(body, settings))
    items: list[_SentRequest] = posted.requests
    check_count(len(items), "requests", settings)
    return Batch(
        stream=stream,
        score=np.zeros(len(items)),
        observed=observed_times([item.observed_at for item in items], "requests", settings, now),
        attack=np.array([(item.label or posted.label) == "attack" for item in items]),
        details=items,
        digest=hashlib.sha256(body).digest(),
        idempotency_key=key,
        members=_table([item.scores for item in items]),
    )


def _table(rows: Sequence[dict[str, float]]) -> MemberScores:
    names = tuple(sorted(rows[0]))
    with suppress(KeyError):
        if sum(map(len, rows)) == len(rows) * len(names):
            picked = map(itemgetter(*names), rows)
            values = np.fromiter(chain.from_iterable(picked) if names[1:] else picked, np.float64)
            # Adding zero turns -0.0 into 0.0.
            return MemberScores(names, values.reshape(len(rows), -1) + 0.0)
    # Of two requests that differ, one is wrong, so their names are enough to say how.
    odd = next(row for row in rows if row.keys() != rows[0].keys())
    names = tuple(sorted({*names, *odd}))
    return MemberScores(names, np.array([[row.get(n, np.nan) for n in names] for row in rows]))


def _check_slowly(body: bytes, settings: Settings) -> None:
    try:
        requests = RequestsBody.model_validate_json(body).requests
    except ValidationError as error:
        raise InvalidInputError(explain(error.errors(), RequestsBody)) from None
    check_count(len(requests), "requests", settings)
    for position, item in enumerate(requests):
        check_details(item, f"requests[{position}]", settings)
