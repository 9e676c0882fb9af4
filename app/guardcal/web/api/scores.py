"""Posting scores."""

import asyncio
from contextlib import suppress
from dataclasses import dataclass
from typing import Annotated

from fastapi import APIRouter, Query, Request, Response

from guardcal.domain.access import Caller
from guardcal.domain.batch import Batch
from guardcal.domain.calibration.record import Threshold
from guardcal.domain.errors import ForbiddenError, NotFoundError, UnavailableError
from guardcal.runtime import clock
from guardcal.runtime.service import Service
from guardcal.web.api.bodies.panel_requests import RequestsBody, parse_requests
from guardcal.web.api.bodies.scores import ScoresBody, parse_batch
from guardcal.web.api.common.idempotency import REPLAYED, IdempotencyKey
from guardcal.web.api.reference.schema import body_of
from guardcal.web.dependencies import (
    PANEL_STREAM,
    STREAM,
    AnyCaller,
    TheService,
    WritePanel,
    WriteStream,
)

router = APIRouter(tags=["Scores"])
panel_router = APIRouter(tags=["Panels"])

Wait = Annotated[bool, Query(description="Recalibrate first, and add `threshold` to the reply.")]


@dataclass(frozen=True)
class Posted:
    """`late` of the `accepted` trail the stream's newest score by over an hour."""

    accepted: int
    duplicates: int
    late: int
    threshold: Threshold | None = None


def check_labels(batch: Batch, caller: Caller) -> None:
    if not caller.has("admin") and batch.attack.any():
        raise ForbiddenError("Posting attack scores needs the admin scope.")


@router.post(f"{STREAM}/scores", response_model=Posted, openapi_extra=body_of(ScoresBody))
async def post_scores(
    request: Request,
    stream: WriteStream,
    caller: AnyCaller,
    service: TheService,
    wait: Wait = False,
    idempotency_key: IdempotencyKey = None,
) -> Response:
    """Store all of the scores or none. The reply means that they are committed."""
    # The body is validated straight from its bytes, at twice the speed of parsing it first.
    body = await request.body()
    batch = parse_batch(body, stream, idempotency_key, service.settings, clock.now())
    return await _store(request, batch, caller, service, wait)


@panel_router.post(
    f"{PANEL_STREAM}/scores", response_model=Posted, openapi_extra=body_of(RequestsBody)
)
async def post_panel_scores(
    request: Request,
    stream: WritePanel,
    caller: AnyCaller,
    service: TheService,
    wait: Wait = False,
    idempotency_key: IdempotencyKey = None,
) -> Response:
    """Store all of the requests or none. Each needs a score from every member, and no other."""
    body = await request.body()
    batch = parse_requests(body, stream, idempotency_key, service.settings, clock.now())
    return await _store(request, batch, caller, service, wait)


async def _store(
    request: Request, batch: Batch, caller: Caller, service: Service, wait: bool
) -> Response:
    check_labels(batch, caller)
    stored = await asyncio.wrap_future(service.writer.submit(batch, caller))
    receipt = stored.receipt
    request.app.state.meters.count_scores(receipt)
    reply = f'"accepted":{receipt.accepted},"duplicates":{receipt.duplicates},"late":{receipt.late}'
    if wait:
        record = "null"
        # The scores are stored, so an error here would only invite sending them twice.
        with suppress(UnavailableError, NotFoundError):
            record = await service.lanes.quick.run(
                caller, service.calibrator.catch_up, stored.stream_id
            )
        reply += f',"threshold":{record if caller.has("read") else "null"}'
    headers = REPLAYED if receipt.replayed else None
    return Response(f"{{{reply}}}", headers=headers, media_type="application/json")
