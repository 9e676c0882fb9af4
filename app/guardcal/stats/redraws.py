"""How recall varies with the luck of the calibration set, and with the luck of the attacks."""

import math

import numpy as np

from guardcal.stats.arrays import Bools, Floats, Ints

REDRAWS = 50_000
_SUBSAMPLE_REDRAWS = 10_000
_TAIL_SCORES = 5
_SUBSAMPLE_SHARES = (1 / 5, 1 / 4, 1 / 3, 1 / 2)


def recall_by_place(benign: Floats, attacks: Floats) -> Floats:
    """The recall of each benign score used as the threshold, from the largest down."""
    missed = np.searchsorted(np.sort(attacks), np.sort(benign)[::-1], side="right")
    return (len(attacks) - missed) / len(attacks)


def redraw_places(
    n: int, size: int, strict: int, loose: int, rng: np.random.Generator, redraws: int = REDRAWS
) -> tuple[Ints, Ints]:
    """Where two rules' thresholds fall among n scores when `size` are drawn with replacement.

    Order statistics of uniforms are Beta distributed, so a redraw costs the same at any size.
    """
    loose_share = rng.beta(loose + 1, size - loose, redraws)
    strict_share = loose_share * rng.beta(strict + 1, loose - strict, redraws)
    places = (np.stack([strict_share, loose_share]) * n).astype(np.int64).clip(max=n - 1)
    return places[0], places[1]


def recalls_with_unseen_tail(
    ordered: Floats, attacks: Floats, places: Ints, rng: np.random.Generator
) -> Floats:
    """Recalls at `places` in descending benign scores, the first standing for all beyond it.

    A fresh calibration set beats this one's maximum half of the time, and a redraw never does.
    The excess is taken as exponential, on the scale of the largest few scores.
    """
    top = ordered[: _TAIL_SCORES + 1]
    with np.errstate(over="ignore"):
        scale = float(np.mean(top[:-1] - top[-1]))
        excess = np.where(places == 0, scale * rng.standard_exponential(len(places)), 0)
        missed = np.searchsorted(np.sort(attacks), ordered[places] + excess, side="right")
    return (len(attacks) - missed) / len(attacks)


def m_out_of_n_sds(
    recalls: Floats, strict: int, loose: int, rng: np.random.Generator
) -> tuple[float | None, float | None]:
    """The spread of the strict rule's recall, and of the gap, extrapolated from smaller draws.

    A full-size redraw holds the sample's own maximum 63% of the time, however large the sample,
    so it misjudges how a maximum varies. Smaller redraws rarely hold it.
    """
    n = len(recalls)
    sizes = sorted({m for share in _SUBSAMPLE_SHARES if (m := int(n * share)) > loose})
    if len(sizes) < 2:
        return None, None
    strict_sds, gap_sds = [], []
    for m in sizes:
        strict_places, loose_places = redraw_places(n, m, strict, loose, rng, _SUBSAMPLE_REDRAWS)
        strict_sds.append(spread(recalls[strict_places]))
        gap_sds.append(spread(recalls[loose_places] - recalls[strict_places]))
    return _extrapolate(sizes, strict_sds, n), _extrapolate(sizes, gap_sds, n)


def spread(values: Floats) -> float:
    """The standard deviation; exactly 0 for equal values, where rounding would leave a trace."""
    return float(np.std(values - values[0]))


def _extrapolate(sizes: list[int], sds: list[float], n: int) -> float:
    """Follow a power law through the spreads out to n, never letting it rise."""
    if min(sds) == 0:
        return sds[-1]
    slope = min(float(np.polyfit(np.log(sizes), np.log(sds), 1)[0]), 0.0)
    return sds[-1] * math.pow(n / sizes[-1], slope)


def effective_count(outcomes: Bools, groups: Ints) -> float:
    """How many independent outcomes these are worth: between the groups' count and their own.

    `groups` numbers the groups from 0, with no gaps.
    """
    n, sizes, p = len(outcomes), np.bincount(groups), float(outcomes.mean())
    if len(sizes) in (1, n):
        return float(len(sizes))
    if p in (0, 1):
        # Nothing shows how alike a group's members are, so assume that they are copies.
        return n * n / float(np.sum(sizes**2))
    residuals = np.bincount(groups, weights=outcomes) - p * sizes
    clustered = float(np.sum(residuals**2)) * len(sizes) / (len(sizes) - 1)
    return n / min(max(clustered / (n * p * (1 - p)), 1.0), float(np.sum(sizes**2)) / n)


def proportion_sd(p: float, n: float) -> float:
    """With two successes and two failures added, so that seeing none is not certainty."""
    adjusted = (p * n + 2) / (n + 4)
    return math.sqrt(adjusted * (1 - adjusted) / (n + 4))
