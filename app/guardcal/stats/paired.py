"""Two yes-or-no decisions on the same cases, and many such comparisons at once.

Only the cases on which the two disagree say which says yes more often.

>>> round(sign_test(1, 9), 4)
0.0215
"""

import math
from collections.abc import Sequence

import numpy as np
from scipy import special

from guardcal.stats.arrays import Bools
from guardcal.stats.sample_sizes import z_score


def sign_test(only_a: int, only_b: int, design_effect: float = 1.0) -> float:
    """McNemar's exact two-sided p-value. Cases that come in groups count for fewer."""
    fewer, more = sorted((only_a / design_effect, only_b / design_effect))
    return min(1.0, 2 * float(special.betainc(more, fewer + 1, 0.5))) if more else 1.0


def paired_interval(
    only_a: int, only_b: int, n: int, confidence: float, design_effect: float = 1.0
) -> tuple[float, float]:
    """For b's rate less a's. A case added to each kind of disagreement keeps it wide at zero."""
    size = n / design_effect + 2
    a, b = (only_a / design_effect + 1) / size, (only_b / design_effect + 1) / size
    spread = z_score(confidence) * math.sqrt((a + b - (b - a) ** 2) / size)
    return max(b - a - spread, -1.0), min(b - a + spread, 1.0)


def disagreement_effect(group_leads: Sequence[int], ungrouped: int, disagreements: int) -> float:
    """How many times the variance that independent cases would have, and at least once.

    A group's lead is its cases for b less its cases for a. `ungrouped` disagreements stand alone.
    """
    variance = sum(lead * lead for lead in group_leads) + ungrouped
    return max(1.0, variance / disagreements) if disagreements else 1.0


def holm(p_values: Sequence[float], alpha: float) -> Bools:
    """Which to believe, so that the chance of believing any wrongly is at most `alpha`.

    It holds however the tests depend on each other, as those on one attack suite do.
    """
    p = np.asarray(p_values, np.float64)
    order = np.argsort(p)
    believed = np.zeros(len(p), np.bool_)
    believed[order] = np.logical_and.accumulate(p[order] <= alpha / np.arange(len(p), 0, -1))
    return believed
