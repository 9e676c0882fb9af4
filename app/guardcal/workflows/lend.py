"""Passing on a change in the siblings' offers to the borrowers whose loan it changes."""

import threading
import time
from collections import defaultdict
from dataclasses import dataclass
from datetime import datetime
from typing import NamedTuple

from guardcal.domain.calibration.choosing.lending import Pool, Ranking
from guardcal.stats.borrowing import Loan
from guardcal.storage import loans, policies, records, states
from guardcal.storage.db.database import Connection, Database

LEND_SECONDS = 1.0
"""How often loans are reviewed, and so how old a ranking a new borrower may be given."""
_FEW_LENDERS = 100
"""Under this many, each new borrower gets a fresh ranking: it is cheap, and each offer matters."""


class _Lender(NamedTuple):
    revision: int
    sibling: str
    by_tenant: bool
    offer: float | None


@dataclass(frozen=True)
class _Ranked:
    at: float
    lenders: dict[int, _Lender]
    ranking: Ranking


class LoanBook:
    """One process's ranking of each pool. Only the lenders that have changed are read again."""

    def __init__(self) -> None:
        self._pools: dict[Pool, _Ranked] = {}
        self._lock = threading.Lock()
        self._fingerprint: object = None
        self._generation = 0

    def first_loan(self, connection: Connection, pool: Pool, sibling: str) -> Loan | None:
        """For a stream that joins a pool. `review` keeps it up to date from then on."""
        return self._ranking(connection, pool, LEND_SECONDS).loan_to(sibling)

    def review(self, database: Database, now: datetime) -> int:
        """Store each loan that has changed, for the calibrator to serve. Gives their number."""
        changed = defaultdict[tuple[Pool, Loan | None], list[int]](list)
        if (generation := database.generation) != self._generation:
            self._pools, self._fingerprint, self._generation = {}, None, generation
        with database.read() as connection:
            if (fingerprint := records.fingerprint(connection)) == self._fingerprint:
                return 0
            borrowers = loans.borrowers(connection)
            pools = {borrower.pool for borrower in borrowers}
            rankings = {pool: self._ranking(connection, pool, 0) for pool in pools}
        for borrower in borrowers:
            if (loan := rankings[borrower.pool].loan_to(borrower.sibling)) != borrower.loan:
                changed[borrower.pool, loan].append(borrower.id)
        if changed:
            with database.write(generation) as connection:
                # Writers of many streams' rows take turns, so that they cannot deadlock.
                policies.lock(connection)
                for (pool, loan), stream_ids in changed.items():
                    states.set_loan(connection, stream_ids, pool, loan, now)
        with self._lock:
            self._pools = {pool: each for pool, each in self._pools.items() if pool in pools}
        self._fingerprint = fingerprint
        return sum(map(len, changed.values()))

    def _ranking(self, connection: Connection, pool: Pool, max_age: float) -> Ranking:
        now, known = time.monotonic(), self._pools.get(pool)
        if known and len(known.lenders) >= _FEW_LENDERS and now - known.at < max_age:
            return known.ranking
        revisions = loans.lender_revisions(connection, pool)
        earlier = known.lenders if known else {}
        lenders = {id: each for id, each in earlier.items() if revisions.get(id) == each.revision}
        if unread := list(revisions.keys() - lenders.keys()):
            for id, sibling, by_tenant, offers in loans.offers(connection, pool, unread):
                lenders[id] = _Lender(revisions[id], sibling, by_tenant, offers.at(pool.budget))
        offered = [(e.sibling, e.offer) for e in lenders.values() if e.offer is not None]
        ranking = Ranking(offered, {e.sibling for e in lenders.values() if e.by_tenant})
        with self._lock:
            self._pools[pool] = _Ranked(now, lenders, ranking)
        return ranking
