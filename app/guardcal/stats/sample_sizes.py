"""How many samples a claim needs, and what a given number can resolve."""

import math

from scipy import special

POWER = 0.8
"""A difference counts as resolved when this share of experiments would detect it."""

Z_POWER = float(special.ndtri(POWER))


def z_score(confidence: float) -> float:
    """The half-width of a two-sided normal interval, in standard deviations."""
    return -float(special.ndtri((1 - confidence) / 2))


def samples_for_precision(rate: float, half_width: float, confidence: float) -> int:
    """By the normal approximation to the binomial.

    >>> samples_for_precision(0.015, 0.005, 0.95)
    2271
    """
    return math.ceil(rate * (1 - rate) * (z_score(confidence) / half_width) ** 2)


def paired_half_width(discordance: float, n: int, confidence: float) -> float:
    """For two detectors on the same n attacks, only the attacks they disagree on carry noise."""
    return z_score(confidence) * math.sqrt(discordance / n)


def paired_resolution(discordance: float, n: int, confidence: float) -> float:
    """The smallest difference in recall that n shared attacks detect with POWER."""
    return (z_score(confidence) + Z_POWER) * math.sqrt(discordance / n)


def pairs_required(discordance: float, difference: float, confidence: float) -> int:
    return math.ceil((paired_resolution(discordance, 1, confidence) / difference) ** 2)


def miss_probability(rate: float, trials: int) -> float:
    """(1 - rate) ** trials: the chance that independent trials all miss."""
    return math.exp(trials * math.log1p(-rate))
