"""Removing scores by id, group or time."""

from contextlib import suppress
from dataclasses import dataclass
from typing import Annotated, Self

from fastapi import APIRouter
from pydantic import BaseModel, Field, StrictBool, model_validator

from guardcal.domain.access import Selection
from guardcal.domain.errors import NotFoundError, UnavailableError
from guardcal.domain.names import DetectorName, SourceName, Text
from guardcal.runtime import clock
from guardcal.storage.scores.rows import Criteria
from guardcal.web.dependencies import Admin, TheService
from guardcal.web.fields import STRICT_KEYS, Instant
from guardcal.workflows.remove import find, remove

router = APIRouter(tags=["Scores"])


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
        matches = find(service.database, selection, criteria)
        return Removed(sum(count for count, _, _ in matches.values()), dry_run=True)
    removed = remove(service.database, selection, criteria, caller, clock.now())
    for stream_id in removed:
        with suppress(UnavailableError, NotFoundError):
            service.calibrator.catch_up(stream_id)
    return Removed(sum(removed.values()), dry_run=False)
