"""Posting scores to many streams in one request."""

import asyncio
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from datetime import datetime
from typing import Annotated

import msgspec
from fastapi import APIRouter, Query, Request, Response

from guardcal.domain.access import Caller
from guardcal.domain.batch import Batch, Outcome, Stored
from guardcal.domain.errors import GuardcalError, NotFoundError, TooLargeError, UnavailableError
from guardcal.runtime import clock
from guardcal.runtime.service import Service
from guardcal.web.api.bodies.batches import BatchesBody, Fields, PanelAddress, addressed, split
from guardcal.web.api.bodies.panel_requests import parse_requests
from guardcal.web.api.bodies.scores import parse_batch
from guardcal.web.api.reference.schema import body_of
from guardcal.web.api.scores import check_labels
from guardcal.web.dependencies import TheService, Writer
from guardcal.web.problems import Problem, described, status_of

router = APIRouter(tags=["Scores"])


@dataclass(frozen=True)
class BatchReceipt:
    """`replayed` is there only if the `idempotency_key` had been used for these scores before."""

    accepted: int
    duplicates: int
    late: int
    replayed: bool = False


@dataclass(frozen=True)
class PostedBatches:
    batches: list[BatchReceipt | Problem]


@router.post("/v1/scores", response_model=PostedBatches, openapi_extra=body_of(BatchesBody))
async def post_batches(
    request: Request,
    caller: Writer,
    service: TheService,
    wait: Annotated[bool, Query(description="Recalibrate these streams first.")] = False,
) -> Response:
    """Store scores for many streams. Each batch gets a receipt or a problem, in the order sent."""
    parsed = _parsed(await request.body(), caller, service)
    stored = iter(await _stored([b for b in parsed if isinstance(b, Batch)], caller, service))
    outcomes = [next(stored) if isinstance(batch, Batch) else batch for batch in parsed]
    if all(isinstance(outcome, UnavailableError) for outcome in outcomes):
        # Nothing was stored, and proxies and metrics should see the outage.
        raise UnavailableError(str(outcomes[0]))
    receipts = [outcome.receipt for outcome in outcomes if isinstance(outcome, Stored)]
    request.app.state.meters.count_scores(*receipts)
    if wait:
        for stream_id in {outcome.stream_id for outcome in outcomes if isinstance(outcome, Stored)}:
            if await request.is_disconnected():
                break
            # The scores are stored, so an error here would only invite sending them twice.
            with suppress(UnavailableError, NotFoundError):
                await service.lanes.quick.run(caller, service.calibrator.catch_up, stream_id)
    reply = msgspec.json.encode({"batches": [_answer(outcome) for outcome in outcomes]})
    return Response(reply, media_type="application/json")


def _parsed(body: bytes, caller: Caller, service: Service) -> list[Batch | GuardcalError]:
    parsed: list[Batch | GuardcalError] = []
    now, scores, limit = clock.now(), 0, service.settings.max_scores_per_request
    for fields in split(body):
        try:
            batch = _batch(fields, caller, service, now)
        except GuardcalError as error:
            parsed.append(error)
            continue
        parsed.append(batch)
        if (scores := scores + len(batch.score)) > limit:
            raise TooLargeError(f"batches: hold over {limit:,} scores, the limit for a request.")
    return parsed


def _batch(fields: Fields | None, caller: Caller, service: Service, now: datetime) -> Batch:
    address, body = addressed(fields)
    caller.require("write", address.source)
    parse = parse_requests if isinstance(address, PanelAddress) else parse_batch
    batch = parse(body, address.stream, address.idempotency_key, service.settings, now)
    check_labels(batch, caller)
    return batch


async def _stored(batches: Sequence[Batch], caller: Caller, service: Service) -> list[Outcome]:
    outcomes: list[Outcome] = []
    for outcome in await asyncio.wrap_future(service.writer.submit_all(batches, caller)):
        if not isinstance(outcome, Stored | GuardcalError):
            raise outcome
        outcomes.append(outcome)
    return outcomes


def _answer(outcome: Outcome) -> object:
    if isinstance(outcome, GuardcalError):
        return described(status_of(outcome), str(outcome))
    receipt = outcome.receipt
    counts = {"accepted": receipt.accepted, "duplicates": receipt.duplicates, "late": receipt.late}
    return counts | {"replayed": True} if receipt.replayed else counts
