"""Posting and removing scores."""

import asyncio
from contextlib import suppress
from dataclasses import dataclass
from typing import Annotated, Self

from fastapi import APIRouter, Header, Query, Request, Response
from fastapi.concurrency import run_in_threadpool
from pydantic import BaseModel, Field, StrictBool, model_validator

from guardcal.api.dependencies import STREAM, Admin, AnyCaller, TheService, WriteStream
from guardcal.api.fields import STRICT_KEYS, Instant
from guardcal.api.score_bodies import parse_batch
from guardcal.domain.access import Selection
from guardcal.domain.errors import ForbiddenError, NotFoundError, UnavailableError
from guardcal.domain.names import DetectorName, SourceName, Text
from guardcal.domain.threshold import Threshold
from guardcal.runtime import clock
from guardcal.storage.score_rows import Criteria
from guardcal.workflows import remove as removal

router = APIRouter(tags=["Scores"])

_SCORES_BODY = {
    "requestBody": {
        "required": True,
        "content": {"application/json": {"schema": {"$ref": "#/components/schemas/ScoresBody"}}},
    }
}


@dataclass(frozen=True)
class Posted:
    accepted: int
    duplicates: int
    threshold: Threshold | None = None


@router.post(f"{STREAM}/scores", response_model=Posted, openapi_extra=_SCORES_BODY)
async def post_scores(
    request: Request,
    stream: WriteStream,
    caller: AnyCaller,
    service: TheService,
    wait: Annotated[
        bool, Query(description="Recalibrate first, and add `threshold` to the reply.")
    ] = False,
    idempotency_key: Annotated[
        str | None, Header(description="A retry with the same key and body counts once.")
    ] = None,
) -> Response:
    """Store all of the scores or none. The reply means that they are committed."""
    # The body is validated straight from its bytes, at twice the speed of parsing it first.
    body = await request.body()
    batch = parse_batch(body, stream, idempotency_key, service.settings, clock.now())
    if not caller.has("admin") and batch.attack.any():
        raise ForbiddenError("Posting attack scores needs the admin scope.")
    stored = await asyncio.wrap_future(service.writer.submit(batch))
    receipt = stored.receipt
    if not receipt.replayed:
        request.app.state.meters.count_scores(receipt)
    reply = f'"accepted":{receipt.accepted},"duplicates":{receipt.duplicates}'
    if wait:
        record = "null"
        # The scores are stored, so an error here would only invite sending them twice.
        with suppress(UnavailableError, NotFoundError):
            record = await run_in_threadpool(service.calibrator.catch_up, stored.stream_id)
        reply += f',"threshold":{record if caller.has("read") else "null"}'
    headers = {"Idempotent-Replayed": "true"} if receipt.replayed else None
    return Response(f"{{{reply}}}", headers=headers, media_type="application/json")


class Removal(BaseModel):
    """A score goes if it meets every condition given. `since` is inclusive, `until` is not."""

    model_config = STRICT_KEYS | {
        "json_schema_extra": {"examples": [{"group": "user-7", "dry_run": True}]}
    }

    source: SourceName | None = None
    detector: DetectorName | None = None
    ids: Annotated[list[Text], Field(min_length=1, max_length=100_000, fail_fast=True)] | None = (
        None
    )
    group: Text | None = None
    since: Instant | None = None
    until: Instant | None = None
    dry_run: StrictBool = False

    @model_validator(mode="after")
    def _selective(self) -> Self:
        if not (self.ids or self.group or self.since or self.until):
            raise ValueError("needs at least one of ids, group, since and until")
        if self.since and self.until and self.since >= self.until:
            raise ValueError("since must be before until")
        return self


@dataclass(frozen=True)
class Removed:
    removed: int
    dry_run: bool


@router.post("/v1/scores/remove")
def remove_scores(body: Removal, caller: Admin, service: TheService) -> Removed:
    """Remove scores and undo what they did. Without `source` or `detector`, it covers them all."""
    caller.require("admin", body.source)
    selection = Selection(caller.sources, body.source, body.detector)
    criteria = Criteria(body.ids, body.group, body.since, body.until)
    if body.dry_run:
        matches = removal.find(service.database, selection, criteria)
        return Removed(sum(count for count, _, _ in matches.values()), dry_run=True)
    removed = removal.remove(service.database, selection, criteria, caller, clock.now())
    for stream_id in removed:
        with suppress(UnavailableError, NotFoundError):
            service.calibrator.catch_up(stream_id)
    return Removed(sum(removed.values()), dry_run=False)
