"""Overriding the calibrated threshold by hand."""

from typing import Annotated, Self

from fastapi import APIRouter, Response
from pydantic import BaseModel, Field, model_validator

from guardcal.domain.calibration.record import Threshold
from guardcal.domain.errors import InvalidInputError
from guardcal.domain.policy import MAIN, Pin
from guardcal.runtime import clock
from guardcal.runtime.commands.thresholds import set_pin
from guardcal.runtime.queries.thresholds import threshold_of_version
from guardcal.web.api.common.pending_changes import MAY_BE_PENDING, changed
from guardcal.web.dependencies import STREAM, AdminStream, AnyCaller, TheService
from guardcal.web.fields import (
    MAX_ID,
    STRICT_KEYS,
    Instant,
    LevelQuery,
    Note,
    NoteQuery,
    StrictFinite,
)

router = APIRouter(tags=["Thresholds"])


class PinBody(BaseModel):
    """Either a `threshold`, or a `version` from the history to roll back to."""

    model_config = STRICT_KEYS

    threshold: StrictFinite | None = None
    version: Annotated[int, Field(strict=True, ge=1, le=MAX_ID)] | None = None
    expires_at: Instant | None = None
    note: Note | None = None

    @model_validator(mode="after")
    def _one_number(self) -> Self:
        if (self.threshold is None) == (self.version is None):
            raise ValueError("needs either threshold or version, and not both")
        return self


@router.put(f"{STREAM}/pin", responses=MAY_BE_PENDING)
def pin(
    body: PinBody,
    stream: AdminStream,
    caller: AnyCaller,
    service: TheService,
    reply: Response,
    level: LevelQuery = None,
) -> Threshold:
    """Serve this threshold until the pin expires or is deleted. Calibration goes on beneath."""
    if body.expires_at and body.expires_at <= clock.now():
        raise InvalidInputError("expires_at: must be in the future.")
    threshold = body.threshold
    if threshold is None:
        threshold = threshold_of_version(service, stream, body.version or 0, level or MAIN)
    wanted = Pin(threshold, body.expires_at, body.note)
    return changed(set_pin(service, stream, wanted, caller, level=level or MAIN), reply)


@router.delete(f"{STREAM}/pin", responses=MAY_BE_PENDING)
def unpin(
    stream: AdminStream,
    caller: AnyCaller,
    service: TheService,
    reply: Response,
    note: NoteQuery = None,
    level: LevelQuery = None,
) -> Threshold:
    """Go back to the calibrated threshold."""
    return changed(set_pin(service, stream, None, caller, note, level or MAIN), reply)
