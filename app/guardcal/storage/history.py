"""The `history` table: every version of a stream's threshold, as it was served.

A new version is a row. A busy stream's versions differ in a few digits, so each full run of them
is then compressed into the `pack` of its first row, and the other rows go.
"""

import lzma
from collections.abc import Iterator, Sequence
from datetime import datetime, timedelta
from itertools import dropwhile, islice, takewhile
from typing import NamedTuple

import msgspec
import sqlalchemy as sa

from guardcal.domain.analysis.totals import ALL_TIME, TimeRange
from guardcal.domain.calibration.record import Threshold
from guardcal.domain.calibration.state import Published
from guardcal.storage.codecs import RECORD
from guardcal.storage.db.database import Connection
from guardcal.storage.db.dialect import among
from guardcal.storage.db.tables import history

PACK_SIZE = 1024
"""Versions. A pack's row keeps a page of each index from being freed, so it must hold many."""
LONGEST_PACK = timedelta(days=4)
"""Pruning deletes whole rows, so this is how far past its age a packed version may be kept."""
MOST_PACKS_SAMPLED = 32
"""Each takes about ten milliseconds to unpack."""

# The default dictionary is far larger than a pack, and needs 90 MB to compress with. Records
# repeat at length, so it pays to look for longer matches than usual.
_FILTERS = [{"id": lzma.FILTER_LZMA2, "preset": 6, "dict_size": 2**21, "pb": 0, "nice_len": 128}]
_c = history.c
_ROWS = sa.select(_c.version, _c.computed_at, _c.seq, _c.record, _c.pack.is_not(None))


class StoredVersion(NamedTuple):
    version: int
    computed_at: datetime
    seq: int
    """The last score that it reflects."""
    record: str


class _Stamp(msgspec.Struct):
    version: int
    computed_at: datetime


_STAMP = msgspec.json.Decoder(_Stamp)


def add(connection: Connection, stream_id: int, published: Published, record: str) -> None:
    version = published.record.version
    new = StoredVersion(version, published.record.computed_at, published.bounds.through, record)
    connection.execute(history.insert(), {"stream_id": stream_id, **new._asdict()})
    if version == _first_of_run(version) > 1:
        _pack(connection, stream_id, version - PACK_SIZE)


def past(
    connection: Connection,
    stream_id: int,
    *,
    limit: int = 1,
    before_version: int | None = None,
    at: datetime | None = None,
    during: TimeRange = ALL_TIME,
) -> list[Threshold]:
    """Newest first. With `at`, the first is the one that was being served then."""
    query, since, until = _ROWS, during.since, during.until
    if before_version is not None:
        query = query.where(_c.version < before_version)
    if until:
        query = query.where(_c.computed_at < until)
    if at:
        query = query.where(_c.computed_at <= at).order_by(_c.computed_at.desc())

    def too_new(found: StoredVersion) -> bool:
        return bool(
            (before_version is not None and found.version >= before_version)
            or (until and found.computed_at >= until)
            or (at and found.computed_at > at)
        )

    runs = _runs(connection, stream_id, query.order_by(_c.version.desc()).limit(limit))
    older = dropwhile(too_new, (found for run in runs for found in reversed(run)))
    wanted = takewhile(lambda found: not since or found.computed_at >= since, older)
    return [RECORD.validate_json(found.record) for found in islice(wanted, limit)]


def after(connection: Connection, stream_id: int, version: int, limit: int) -> list[StoredVersion]:
    """Oldest first."""
    query = _ROWS.where(_c.version >= _first_of_run(version + 1)).order_by(_c.version)
    runs = _runs(connection, stream_id, query.limit(limit + PACK_SIZE))
    return list(islice((found for run in runs for found in run if found.version > version), limit))


def oldest_version(connection: Connection, stream_id: int) -> int | None:
    query = sa.select(sa.func.min(_c.version)).where(_c.stream_id == stream_id)
    oldest: int | None = connection.scalar(query)
    return oldest


def sample(connection: Connection, stream_id: int, versions: Sequence[int]) -> list[StoredVersion]:
    """These versions, in order. Of those in very many packs, only each pack's first is given."""
    wanted, firsts = set(versions), {_first_of_run(version) for version in versions}
    query = _ROWS.where(among(connection, _c.version, list(wanted | firsts))).order_by(_c.version)
    if len(firsts) <= MOST_PACKS_SAMPLED:
        runs = _runs(connection, stream_id, query)
        return [found for run in runs for found in run if found.version in wanted]
    rows = connection.execute(query.where(_c.stream_id == stream_id))
    return [
        StoredVersion(version, computed_at, seq, record)
        for version, computed_at, seq, record, packed in rows
        if version in wanted or (packed and version > min(wanted))
    ]


def set_back(connection: Connection, stream_id: int, now: datetime) -> None:
    """Date the versions that seem to come after `now` to then. They are left unpacked."""
    own = _c.stream_id == stream_id
    earlier = sa.select(_c.version).where(own, _c.computed_at <= now)
    newest_first = earlier.order_by(_c.computed_at.desc(), _c.version.desc())
    # That row's pack may reach past `now`, too.
    first = connection.scalar(newest_first.limit(1)) or 0
    later = _ROWS.where(_c.version >= first).order_by(_c.version)
    versions = [found for run in _runs(connection, stream_id, later) for found in run]
    if not versions or versions[-1].computed_at <= now:
        return
    connection.execute(history.delete().where(own, _c.version >= first))
    dated = (_dated(found, now) if found.computed_at > now else found for found in versions)
    connection.execute(history.insert(), [{"stream_id": stream_id, **v._asdict()} for v in dated])


def _dated(found: StoredVersion, at: datetime) -> StoredVersion:
    record = msgspec.json.decode(found.record) | {"computed_at": at}
    return found._replace(computed_at=at, record=msgspec.json.encode(record).decode())


def _first_of_run(version: int) -> int:
    return version - (version - 1) % PACK_SIZE


def _pack(connection: Connection, stream_id: int, first: int) -> None:
    run = (_c.stream_id == stream_id) & _c.version.between(first, first + PACK_SIZE - 1)
    rows = connection.execute(_ROWS.where(run).order_by(_c.version)).all()
    if len(rows) < PACK_SIZE or rows[-1].computed_at - rows[0].computed_at > LONGEST_PACK:
        return
    lines = "\n".join(f"{row.seq} {row.record}" for row in rows)
    pack = lzma.compress(lines.encode(), filters=_FILTERS)
    connection.execute(history.update().where(run, _c.version == first).values(pack=pack))
    connection.execute(history.delete().where(run, _c.version > first))


def _runs(
    connection: Connection, stream_id: int, query: sa.Select[int, datetime, int, str, bool]
) -> Iterator[list[StoredVersion]]:
    """The versions in each row, oldest first. A pack is fetched only when it is reached."""
    own = _c.stream_id == stream_id
    for version, computed_at, seq, record, packed in connection.execute(query.where(own)).all():
        if not packed:
            yield [StoredVersion(version, computed_at, seq, record)]
        elif pack := connection.scalar(sa.select(_c.pack).where(own, _c.version == version)):
            yield [_unpacked(line) for line in lzma.decompress(pack).decode().split("\n")]


def _unpacked(line: str) -> StoredVersion:
    seq, _, record = line.partition(" ")
    stamp = _STAMP.decode(record)
    return StoredVersion(stamp.version, stamp.computed_at, int(seq), record)
