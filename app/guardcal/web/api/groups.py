"""Finding the groups behind a stream's flags."""

from dataclasses import dataclass
from typing import Annotated

from fastapi import APIRouter, Query

from guardcal.runtime.queries.groups import Group, recent_groups
from guardcal.web import paging
from guardcal.web.dependencies import STREAM, ReadStream, TheService
from guardcal.web.turns import slow_read

router = APIRouter(tags=["Scores"])


@dataclass(frozen=True)
class GroupPage:
    groups: list[Group]
    next_cursor: str | None


@router.get(f"{STREAM}/groups")
@slow_read
def list_groups(
    stream: ReadStream,
    service: TheService,
    set_aside: Annotated[bool | None, Query(description="Only those that are, or not.")] = None,
    limit: paging.Limit = paging.DEFAULT_LIMIT,
    cursor: paging.Cursor = None,
) -> GroupPage:
    """The groups among the recent benign scores, most flagged first."""
    start = paging.position(cursor) or 0
    groups = [g for g in recent_groups(service, stream) if set_aside in (None, g.set_aside)]
    return GroupPage(*paging.page(groups[start:], limit, lambda _: start + limit))
