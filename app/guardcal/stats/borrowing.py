"""A threshold for a source with too few scores, from the thresholds of sources like it.

Pooling the siblings' scores keeps the budget for their mix, and not for any one of them. So each
sibling offers a threshold certified on its own scores, and one of the loosest offers is served.

If the borrower is exchangeable with K siblings, the offer that it would make, given the scores, is
looser than the r-th loosest of theirs with probability at most r / (K + 1). That offer keeps its
budget with probability 0.8 whatever the others are, so the borrowed threshold is over budget with
probability at most r / (0.8 (K + 1)). Higher is riskier and looser throughout.

>>> loan = lend(np.arange(1.0, 31.0))
>>> loan.risk, loan.rank, round(loan.chance_over_budget, 3)
(29.0, 2, 0.081)
"""

from dataclasses import dataclass

import numpy as np
from scipy import special

from guardcal.stats.arrays import Floats
from guardcal.stats.certificate import allowed_outliers, nth_largest

OFFER_CONFIDENCE = 0.8
"""Low, so that small siblings can lend (80 scores at a 2% budget) and offers are not too loose."""

_RANKS_PER_HUNDRED = 8
"""Over OFFER_CONFIDENCE, this is the 10% chance of being over budget that is never exceeded."""

FEWEST_SIBLINGS = 12
"""With fewer, even the loosest offer cannot keep that chance to 10%."""

UNLIKE_P_VALUE = 0.05
"""A wrong alarm only makes the threshold looser for a while, so the usual level is enough."""


@dataclass(frozen=True)
class Loan:
    """The `rank`-th loosest of this many siblings' offers, counting from 1."""

    risk: float
    siblings: int
    rank: int
    chance_over_budget: float
    """At most, for a source like the siblings."""


def offer(risk: Floats, budget: float, effective_n: int | None = None) -> float | None:
    """A sibling's threshold at the borrower's budget; None if it has too few scores.

    `effective_n` is how many independent scores they are worth, if they come in groups.
    """
    n = len(risk)
    worth = n if effective_n is None else effective_n
    if (k := allowed_outliers(worth, budget, OFFER_CONFIDENCE)) is None:
        return None
    # The same share of the scores lies at or beyond the threshold as of the smaller sample.
    return nth_largest(risk, (k + 1) * n // worth - 1)


def lend(offers: Floats) -> Loan | None:
    """None if there are under FEWEST_SIBLINGS. The borrower's own offer must not be among them."""
    siblings = len(offers)
    if siblings < FEWEST_SIBLINGS:
        return None
    rank = _RANKS_PER_HUNDRED * (siblings + 1) // 100
    chance = rank / (OFFER_CONFIDENCE * (siblings + 1))
    return Loan(nth_largest(offers, rank - 1), siblings, rank, chance)


def is_unlike(own: Floats, lent: float, budget: float) -> bool:
    """Whether more of the borrower's scores pass the lent threshold than the budget explains."""
    passing = int(np.count_nonzero(own > lent))
    if not passing:
        return False
    return float(special.betainc(passing, len(own) - passing + 1, budget)) <= UNLIKE_P_VALUE


def borrowed_risk(own: Floats, loan: Loan, budget: float) -> float:
    """The threshold to serve: the loan, or the borrower's own maximum if it is unlike the rest."""
    return float(own.max()) if is_unlike(own, loan.risk, budget) else loan.risk
