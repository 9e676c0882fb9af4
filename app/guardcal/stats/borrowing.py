"""A threshold for a source with too few scores, from the thresholds of sources like it.

Pooling the siblings' scores keeps the budget for their mix, and not for any one of them. So each
sibling offers a threshold certified on its own scores, and one of the loosest offers is served.

If the borrower is exchangeable with K siblings, the offer that it would make, given the scores, is
looser than the r-th loosest of theirs with probability at most r / (K + 1). That offer keeps its
budget with probability 0.8 whatever the others are, so the borrowed threshold is over budget with
probability at most r / (0.8 (K + 1)). Higher is riskier and looser throughout.

Under 24 siblings r is 1, so one of them could set the loan to anything. The second loosest offer is
served instead, at twice the chance, if the loosest is a tenant's own or lies far from the rest.

>>> lend(np.arange(30.0, 0.0, -1))
Loan(risk=29.0, chance_over_budget=0.1)
"""

from collections.abc import Container
from dataclasses import dataclass

import numpy as np
from scipy import special

from guardcal.stats.arrays import Floats
from guardcal.stats.certificate import allowed_outliers

OFFER_CONFIDENCE = 0.8
"""Low, so that small siblings can lend (80 scores at a 2% budget) and offers are not too loose."""

_RANKS_PER_HUNDRED = 8
"""Over OFFER_CONFIDENCE, this is a 10% chance of being over budget."""

_FAR = 3
"""In distances from the median offer to the second loosest. Honest ones seldom exceed it."""

FEWEST_SIBLINGS = 12
"""With fewer, even the loosest offer cannot keep that chance to 10%."""

_PLACES = np.unique(np.concatenate(([0], 1.03 ** np.arange(480))).astype(np.int64))
"""Those kept of a window's scores, from the highest: each of the first 38, then one every 3%, to
past the largest window. That is 226 numbers for 10,000 scores, and good for any budget."""

UNLIKE_P_VALUE = 0.05
"""A wrong alarm only makes the threshold looser for a while, so the usual level is enough."""


@dataclass(frozen=True)
class Loan:
    risk: float
    chance_over_budget: float
    """At most, for a source like the siblings: 0.1 or 0.2. An exact one would count them."""


@dataclass(frozen=True)
class Offers:
    """Enough of a sibling's `n` scores to give its threshold at any borrower's budget."""

    tail: Floats
    n: int
    effective_n: int
    """How many independent scores they are worth, if they come in groups."""

    def at(self, budget: float) -> float | None:
        """None if the scores are too few. Between two that were kept, it is the looser."""
        if (k := allowed_outliers(self.effective_n, budget, OFFER_CONFIDENCE)) is None:
            return None
        # The same share of the scores lies at or beyond the threshold as of the smaller sample.
        place = (k + 1) * self.n // self.effective_n - 1
        return float(self.tail[np.searchsorted(_PLACES, place, side="right") - 1])


def offers_of(risk: Floats, effective_n: int | None = None) -> Offers:
    n = len(risk)
    tail = np.sort(risk)[::-1][_PLACES[: np.searchsorted(_PLACES, n)]]
    return Offers(tail, n, n if effective_n is None else effective_n)


def lend(
    loosest_first: Floats, own: int | None = None, tenants: Container[int] = ()
) -> Loan | None:
    """None if there are under FEWEST_SIBLINGS.

    `own` is the place of the borrower's own offer, and `tenants` those of the offers that a tenant
    could have chosen.
    """
    siblings = len(loosest_first) - (own is not None)
    if siblings < FEWEST_SIBLINGS:
        return None
    rank = _RANKS_PER_HUNDRED * (siblings + 1) // 100
    places = [p + (own is not None and own <= p) for p in (rank - 1, rank, siblings // 2)]
    chosen, second, median = loosest_first[places].tolist()
    if rank == 1 and (places[0] in tenants or chosen - second > _FAR * (second - median)):
        return Loan(second, 0.2)
    return Loan(chosen, 0.1)


def is_unlike(own: Floats, lent: float, budget: float) -> bool:
    """Whether more of the borrower's scores pass the lent threshold than the budget explains."""
    passing = int(np.count_nonzero(own > lent))
    if not passing:
        return False
    return float(special.betainc(passing, len(own) - passing + 1, budget)) <= UNLIKE_P_VALUE


def borrowed_risk(own: Floats, loan: Loan, budget: float) -> float:
    """The threshold to serve: the loan, or the borrower's own maximum if it is unlike the rest."""
    return float(own.max()) if is_unlike(own, loan.risk, budget) else loan.risk
