"""Exporting scores, so that anyone can check a threshold."""

import csv
import io
import json
from collections.abc import Iterator
from dataclasses import dataclass, fields
from typing import Annotated, Literal

from fastapi import APIRouter, Query, Request, Response
from fastapi.responses import StreamingResponse
from pydantic import TypeAdapter

from guardcal.domain.errors import ConflictError
from guardcal.runtime.queries.scores import ReadPage, page_reader
from guardcal.storage.scores.rows import StoredScore
from guardcal.text.spreadsheets import escape_cell
from guardcal.web import paging
from guardcal.web.dependencies import STREAM, ReadStream, TheService

router = APIRouter(tags=["Scores"])

PAGE = 10_000

_PLACE = TypeAdapter(tuple[paging.Position, paging.Position | None])
"""The last seq given and, for a window, which window it was."""


@dataclass(frozen=True)
class ScorePage:
    scores: list[StoredScore]
    next_cursor: str | None


@router.get(
    f"{STREAM}/scores", response_model=ScorePage, responses={200: {"content": {"text/csv": {}}}}
)
def export_scores(
    request: Request,
    stream: ReadStream,
    service: TheService,
    window: Annotated[bool, Query(description="Only the scores behind the threshold.")] = False,
    flagged: Annotated[
        bool | None, Query(description="By the threshold being served when each arrived.")
    ] = None,
    format: Annotated[
        Literal["json", "csv"] | None, Query(description="Or send `Accept: text/csv`.")
    ] = None,
    limit: Annotated[
        int | None, Query(ge=1, le=100_000, description="Unset: 10,000 as JSON, and all as CSV.")
    ] = None,
    cursor: paging.Cursor = None,
) -> ScorePage | Response:
    """In the order stored. A window too large for one page is best taken as CSV."""
    after, earlier_window = paging.decode(cursor, _PLACE) or (0, None)
    read, this_window = page_reader(service, stream, window, flagged)
    if cursor and earlier_window != this_window:
        raise ConflictError(
            "The window has moved since the previous page. Start again, or use format=csv."
        )
    if format == "csv" or (format is None and "text/csv" in request.headers.get("accept", "")):
        return StreamingResponse(_csv(read, after, limit), media_type="text/csv")
    limit = limit or PAGE
    return ScorePage(*paging.page(read(after, limit + 1), limit, lambda s: (s.seq, this_window)))


def _csv(read: ReadPage, after: int, limit: int | None) -> Iterator[str]:
    yield ",".join(field.name for field in fields(StoredScore)) + "\r\n"
    while limit != 0 and (scores := read(after, min(limit or PAGE, PAGE))):
        text = io.StringIO()
        csv.writer(text).writerows(map(_cells, scores))
        yield text.getvalue()
        after, limit = scores[-1].seq, limit and limit - len(scores)


def _cells(score: StoredScore) -> list[object]:
    return [
        repr(score.score),
        score.label,
        score.observed_at.isoformat().replace("+00:00", "Z"),
        escape_cell(score.id or ""),
        escape_cell(score.group or ""),
        "" if score.flagged is None else json.dumps(score.flagged),
        json.dumps(score.late),
        score.seq,
        json.dumps(score.tags, ensure_ascii=False) if score.tags else "",
    ]
