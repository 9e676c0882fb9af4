"""Who lends and who borrows, and what a borrower serves. The method is in `stats.borrowing`."""

from collections.abc import Collection, Iterable
from dataclasses import dataclass, replace

import numpy as np

from guardcal.domain.access import Caller
from guardcal.domain.calibration.choosing.choice import Choice, limit_broken
from guardcal.domain.calibration.record import Borrowed
from guardcal.domain.calibration.state import Published, State, Stream
from guardcal.domain.calibration.window import Evidence
from guardcal.domain.policy import MAIN, Flag
from guardcal.stats.borrowing import Loan, Offers, borrowed_risk, lend, offers_of

PICK_THE_LOAN = frozenset({"budget", "flag"})
"""A loan is one of a sibling's scores. Whoever could vary these could read the others too."""


@dataclass(frozen=True)
class Pool:
    """All that a loan depends on, besides who asks."""

    detector: str
    pattern: str
    budget: float
    flag: Flag


def pool_of(stream: Stream, set_by_tenant: Collection[str]) -> Pool | None:
    """Where the stream may borrow, given the fields of its policy that a scoped key set."""
    policy = stream.policy
    if policy.borrow_from is None or not PICK_THE_LOAN.isdisjoint(set_by_tenant):
        return None
    return Pool(stream.name.detector, policy.borrow_from, policy.budget, policy.flag)


def tenant_of(caller: Caller) -> str | None:
    """Who holds a scoped key, going by its patterns, which outlast a rotation of keys."""
    return None if caller.sees_everything else ",".join(sorted(set(caller.sources)))


def sibling_of(stream: Stream, created_by: str | None) -> str:
    """The name under which it lends. Streams that share one count as one sibling."""
    return created_by if created_by and stream.policy.sibling_by == "key" else stream.name.source


def needs_loan(state: State) -> bool:
    """A stream that has ever certified holds its own earlier threshold instead."""
    return not any(MAIN in fallback.risks for fallback in state.fallbacks[-1:])


def offers_from(published: Published, evidence: Evidence) -> Offers | None:
    """What a stream has to lend as it publishes. None if its scores are in any doubt."""
    record = published.record
    # A quiet weekend makes every sibling stale at once, and says nothing against its scores.
    alerts = set(record.alerts) - {"stale"}
    if record.status in ("held", "pinned") or alerts or record.mode == "retired" or record.panel:
        return None
    window = evidence.window.without_groups(published.set_aside)
    if published.hours and evidence.hour and evidence.hour.basis:
        window = evidence.hour.basis.window
    return offers_of(window.risk, record.effective_n) if len(window) else None


class Ranking:
    """A pool's offers, sorted once, so that each borrower's loan takes constant time."""

    def __init__(self, offers: Iterable[tuple[str, float]], tenants: Collection[str]) -> None:
        """Each offer comes with its sibling's name. Of one sibling's, the loosest counts.

        `tenants` names the siblings that a scoped key created.
        """
        loosest = dict(sorted(offers, key=lambda offer: offer[1]))
        order = sorted(loosest, key=loosest.__getitem__, reverse=True)
        self._risks = np.array([loosest[sibling] for sibling in order])
        self._places = {sibling: place for place, sibling in enumerate(order)}
        self._tenants = {self._places[sibling] for sibling in tenants if sibling in self._places}

    def loan_to(self, sibling: str) -> Loan | None:
        return lend(self._risks, self._places.get(sibling), self._tenants)


def with_loan(choice: Choice, stream: Stream, evidence: Evidence) -> Choice:
    """A borrowed threshold in place of none, if the policy's limits allow it."""
    loan, policy = stream.loan, stream.policy
    if loan is None or choice.status != "warming_up":
        return choice
    risk = borrowed_risk(choice.basis.window.risk, loan, policy.budget)
    if limit_broken(policy, risk, evidence.attacks):
        return choice
    unlike = risk != loan.risk
    terms = Borrowed(unlike, None if unlike else loan.chance_over_budget)
    return replace(choice, status="borrowed", risk=risk, borrowed=terms)
