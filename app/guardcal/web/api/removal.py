"""Removing scores by id, group or time."""

from dataclasses import dataclass
from typing import Annotated, Self

from fastapi import APIRouter
from pydantic import BaseModel, Field, StrictBool, model_validator

from guardcal.domain.access import Selection
from guardcal.domain.names import DetectorName, SourceName, Text
from guardcal.runtime.commands.scores import remove_matching
from guardcal.storage.scores.rows import Criteria
from guardcal.web.dependencies import Admin, TheService
from guardcal.web.fields import STRICT_KEYS, Instant, Note

router = APIRouter(tags=["Scores"])


class Removal(BaseModel):
    """A score goes if it meets every condition given. `since` is inclusive, `until` is not."""

    model_config = STRICT_KEYS

    source: SourceName | None = None
    detector: DetectorName | None = None
    ids: Annotated[list[Text], Field(min_length=1, max_length=100_000, fail_fast=True)] | None = (
        None
    )
    group: Text | None = None
    since: Instant | None = None
    until: Instant | None = None
    dry_run: StrictBool = False
    note: Note | None = Field(None, description="Why, for whoever reads the history.")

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
    removed = remove_matching(
        service, selection, criteria, caller, dry_run=body.dry_run, note=body.note
    )
    return Removed(removed, body.dry_run)
