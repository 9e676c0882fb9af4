"""The columns of `stream_state` that say what a stream offers to lend, and what it borrows."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np
import sqlalchemy as sa
from pydantic import TypeAdapter

from guardcal.domain.calibration.choosing.lending import Pool
from guardcal.stats.borrowing import Loan, Offers
from guardcal.storage.db.database import Connection
from guardcal.storage.db.dialect import among, matching
from guardcal.storage.db.tables import stream_state, streams

_c = stream_state.c
_POOL, _LOAN = TypeAdapter(Pool), TypeAdapter(Loan)
_PACKED = "<f8"


@dataclass(frozen=True)
class Borrower:
    id: int
    sibling: str
    pool: Pool
    loan: Loan | None


def encode_pool(pool: Pool | None) -> str | None:
    return _POOL.dump_json(pool).decode() if pool else None


def encode_loan(loan: Loan | None) -> str | None:
    return _LOAN.dump_json(loan).decode() if loan else None


def encode_offers(offers: Offers | None) -> bytes | None:
    if offers is None:
        return None
    return np.concatenate(([offers.n, offers.effective_n], offers.tail)).astype(_PACKED).tobytes()


def borrower(stream_id: int, sibling: str, pool: str, loan: str | None) -> Borrower:
    """A borrower, decoded from its stored columns."""
    lent = _LOAN.validate_json(loan) if loan else None
    return Borrower(stream_id, sibling, _POOL.validate_json(pool), lent)


def borrowers(connection: Connection) -> list[Borrower]:
    query = sa.select(_c.stream_id, _c.sibling, _c.pool, _c.loan).where(_c.pool.is_not(None))
    return [borrower(*row) for row in connection.execute(query)]


def lender_revisions(connection: Connection, pool: Pool) -> dict[int, int]:
    """By stream id, for the streams that have something to lend to this pool."""
    query = (
        sa.select(_c.stream_id, _c.revision)
        .join(streams)
        .where(streams.c.detector == pool.detector, _c.flag == pool.flag)
        .where(matching(connection, streams.c.source, pool.pattern))
        .where(_c.offers.is_not(None), _c.failed_at.is_(None))
    )
    return {row.stream_id: row.revision for row in connection.execute(query)}


def offers(
    connection: Connection, pool: Pool, stream_ids: Sequence[int]
) -> Iterator[tuple[int, str, bool, Offers]]:
    """For each that still lends: its id, its sibling, whether a tenant made it, and its offers."""
    by_tenant = streams.c.created_by.is_not(None)
    query = sa.select(_c.stream_id, _c.sibling, by_tenant, _c.offers).join_from(
        stream_state, streams
    )
    query = query.where(
        among(connection, _c.stream_id, stream_ids), _c.flag == pool.flag, _c.offers.is_not(None)
    )
    for stream_id, sibling, tenants, packed in connection.execute(query).all():
        values = np.frombuffer(packed, _PACKED)
        yield stream_id, sibling, tenants, Offers(values[2:], int(values[0]), int(values[1]))
