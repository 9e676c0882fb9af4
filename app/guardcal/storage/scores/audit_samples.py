"""Reading a detector's newest scores for an audit, within a fixed allowance."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import sqlalchemy as sa

from guardcal.domain.access import Selection
from guardcal.domain.analysis.audits.samples import LabelledRisks
from guardcal.domain.analysis.audits.transfer import MOST_SOURCES
from guardcal.domain.errors import ConflictError, InvalidInputError, NotFoundError
from guardcal.domain.names import StreamName
from guardcal.domain.policy import Flag, inherit, mirror
from guardcal.domain.scores import NO_GROUP
from guardcal.stats.arrays import Floats
from guardcal.storage import policies, streams
from guardcal.storage.db.database import Connection
from guardcal.storage.db.tables import scores
from guardcal.storage.scores.read import IS_ATTACK, IS_BENIGN

MOST_BENIGN = 200_000
MOST_ATTACKS = 200_000

# Decoding many rows at once would keep other threads waiting, and set off full garbage
# collections, which stop them all for 100 ms.
_ROWS_AT_ONCE = 250

_c = scores.c
_NEWEST = (
    sa.select(_c.score)
    .where(_c.stream_id == sa.bindparam("stream"))
    .order_by(_c.seq.desc())
    .limit(sa.bindparam("limit"))
)
_BENIGN = _NEWEST.where(IS_BENIGN)
_ATTACKS = _NEWEST.add_columns(_c.group).where(IS_ATTACK)


@dataclass(frozen=True)
class SourceRead:
    """What an audit used. `truncated`: the source has older scores too, which were left out."""

    source: str
    benign: int
    attacks: int
    truncated: bool


@dataclass(frozen=True)
class StoredAuditScores:
    flag: Flag
    samples: dict[str, LabelledRisks]
    sources: list[SourceRead]


def read_for_audit(
    connection: Connection, visible: Selection, wanted: Sequence[str], newest: int | None
) -> StoredAuditScores:
    """Read equal shares of the `visible` streams whose source matches a `wanted` pattern."""
    names = _matching(connection, visible, wanted)
    flag = _shared_flag(connection, names)
    most_benign = min(MOST_BENIGN // len(names), newest or MOST_BENIGN)
    most_attacks = MOST_ATTACKS // len(names)
    groups: dict[str | None, int] = {None: NO_GROUP}
    samples, sources = {}, []
    for stream_id, name in names.items():
        # One more than is used shows whether any were left out.
        benign = [row[0] for row in _newest(connection, _BENIGN, stream_id, most_benign + 1)]
        attacks, numbers = [], []
        for score, group in _newest(connection, _ATTACKS, stream_id, most_attacks + 1):
            attacks.append(score)
            numbers.append(groups.setdefault(group, len(groups)))
        truncated = len(benign) > most_benign or len(attacks) > most_attacks
        del benign[most_benign:], attacks[most_attacks:], numbers[most_attacks:]
        if benign or attacks:
            samples[name.source] = LabelledRisks(
                _risks(benign, flag), _risks(attacks, flag), np.array(numbers, np.int64)
            )
            sources.append(SourceRead(name.source, len(benign), len(attacks), truncated))
    if not samples:
        raise NotFoundError(f"No scores are stored for detector {visible.detector!r}.")
    return StoredAuditScores(flag, samples, sources)


def _matching(
    connection: Connection, visible: Selection, wanted: Sequence[str]
) -> dict[int, StreamName]:
    names = streams.names(connection, visible)
    if not names:
        raise NotFoundError(
            f"No source has detector {visible.detector!r}. GET /v1/sources lists the streams."
        )
    found: dict[int, StreamName] = {}
    for pattern in wanted:
        covers = Selection((pattern,)).covers
        if not (matches := {key: name for key, name in names.items() if covers(name)}):
            raise NotFoundError(f"No source matching {pattern} has detector {visible.detector!r}.")
        found |= matches
    if len(found) > MOST_SOURCES:
        raise InvalidInputError(
            f"sources: {len(found):,} match, and one audit takes {MOST_SOURCES:,}. Name fewer."
        )
    return dict(sorted(found.items(), key=lambda item: item[1]))


def _shared_flag(connection: Connection, names: dict[int, StreamName]) -> Flag:
    examples = {
        inherit(*policies.of_stream(connection, stream_id).values()).flag: name.source
        for stream_id, name in names.items()
    }
    if len(examples) > 1:
        raise ConflictError(
            f"{examples['above']} flags above its threshold and {examples['below']} below, so no "
            "threshold can serve both. Correct the policy, or choose among them with sources."
        )
    return next(iter(examples))


def _risks(values: list[float], flag: Flag) -> Floats:
    return mirror(np.array(values, np.float64), flag)


def _newest(
    connection: Connection, query: sa.Select[Any], stream_id: int, most: int
) -> Iterator[Sequence[Any]]:
    """The newest rows, in one query: without statistics, Postgres would sort for every page."""
    with connection.execute(query, {"stream": stream_id, "limit": most}) as result:
        for rows in result.partitions(_ROWS_AT_ONCE):
            yield from rows
