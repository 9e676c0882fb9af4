"""Exporting scores, so that anyone can check a threshold."""

import csv
import io
import json
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import Annotated, Literal

from fastapi import APIRouter, Query, Request, Response
from pydantic import TypeAdapter
from pydantic_core import to_json

from guardcal.domain.errors import ConflictError, InvalidInputError
from guardcal.domain.policy import MAIN
from guardcal.runtime.queries.scores import scores_to_export
from guardcal.storage.scores.rows import COLUMNS, StoredScore
from guardcal.text.spreadsheets import escape_cell
from guardcal.web import paging
from guardcal.web.dependencies import STREAM, ReadStream, TheService
from guardcal.web.fields import LevelQuery
from guardcal.web.turns import SlowStream

router = APIRouter(tags=["Scores"])

PAGE = 10_000

_PLACE = TypeAdapter(tuple[paging.Position, paging.Position | None])
"""The last seq given and, for a window, which window it was."""
_SCORES = TypeAdapter(list[StoredScore])

Parts = Iterable[list[StoredScore]]


@dataclass(frozen=True)
class ScorePage:
    scores: list[StoredScore]
    next_cursor: str | None


@router.get(
    f"{STREAM}/scores", response_model=ScorePage, responses={200: {"content": {"text/csv": {}}}}
)
async def export_scores(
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
    level: LevelQuery = None,
) -> Response:
    """In the order stored. A window too large for one page is best taken as CSV."""
    if level and not window:
        raise InvalidInputError("level: goes with window=true.")
    after, earlier_window = paging.decode(cursor, _PLACE) or (0, None)
    as_csv = format == "csv" or (format is None and "text/csv" in request.headers.get("accept", ""))

    def body() -> Iterator[bytes]:
        window_of = (level or MAIN) if window else None
        parts, members, this_window = scores_to_export(service, stream, after, window_of, flagged)
        if cursor and earlier_window != this_window:
            raise ConflictError(
                "The window has moved since the previous page. Start again, or use format=csv."
            )
        yield from (
            _csv(parts, members, limit) if as_csv else _json(parts, limit or PAGE, this_window)
        )

    return SlowStream(
        service.lanes.slow_reads, body(), "text/csv" if as_csv else "application/json"
    )


def _json(parts: Parts, limit: int, window: int | None) -> Iterator[bytes]:
    """A `ScorePage`, a part at a time."""
    yield b'{"scores":['
    comma, last_seq, next_cursor = b"", 0, None
    for part in parts:
        if scores := part[:limit]:
            yield comma + _SCORES.dump_json(scores)[1:-1]
            comma, last_seq = b",", scores[-1].seq
        if len(part) > limit:
            next_cursor = paging.encode((last_seq, window))
            break
        limit -= len(part)
    yield b'],"next_cursor":%b}' % to_json(next_cursor)


def _csv(parts: Parts, members: list[str], limit: int | None) -> Iterator[bytes]:
    # Under the name `score`, a panel's count would be imported as if it were a detector's.
    own = ("members_flagging" if members and name == "score" else name for name in COLUMNS)
    yield _lines([[*own, *(f"scores.{member}" for member in members)]])
    for part in parts:
        yield _lines(map(_cells, part[:limit]))
        if limit and (limit := limit - len(part)) <= 0:
            return


def _lines(rows: Iterable[Iterable[object]]) -> bytes:
    text = io.StringIO()
    csv.writer(text).writerows(rows)
    return text.getvalue().encode()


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
        *map(repr, (score.scores or {}).values()),
    ]
