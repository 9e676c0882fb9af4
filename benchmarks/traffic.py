"""Simulated benign traffic whose true false-positive rate is known."""

from collections.abc import Iterator
from zlib import crc32

import numpy as np
from scipy.special import expit, logit, ndtr

MEAN, SD = -6.0, 1.2
GROUP_SIZE = 8


def generators(name: str, runs: int, seed: int) -> Iterator[np.random.Generator]:
    """One for each run, so that a shorter benchmark is the start of a longer one."""
    return (np.random.default_rng([seed, crc32(name.encode()), run]) for run in range(runs))


def true_fpr(threshold: float, shift: float = 0.0) -> float:
    return float(ndtr((MEAN + shift - logit(threshold)) / SD))


def clustered(
    rng: np.random.Generator, n: int, rho: float, at_once: int = 1
) -> tuple[np.ndarray, np.ndarray]:
    """Scores and their groups. Two logits from one group have correlation `rho`.

    `at_once` conversations take turns, and each ends after GROUP_SIZE scores on average.
    """
    starts = rng.random((n // at_once, at_once)) < 1 / GROUP_SIZE
    groups = (starts.cumsum(axis=0) * at_once + np.arange(at_once)).ravel() + 1
    shared = rng.normal(size=groups.max() + 1)[groups]
    own = rng.normal(size=len(groups))
    return expit(MEAN + SD * (np.sqrt(rho) * shared + np.sqrt(1 - rho) * own)), groups
