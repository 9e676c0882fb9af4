"""Traffic that raises alerts on a real server."""

import numpy as np
from scipy.special import expit


def traffic(n, *, shift=0.0, seed=0):
    return expit(np.random.default_rng(seed).normal(-7 + shift, 0.8, n))


def drift(stream):
    """Raises `median_drift`, and whatever else comes with it."""
    stream.post(traffic(4_000))
    record = stream.post_in(500, traffic(1_500, shift=2, seed=1))
    assert "median_drift" in record["alerts"]
    return record


def blind(stream):
    """Raises `blind` and nothing else."""
    record = stream.post([0.001] * 190 + [1.0] * 10)
    assert record["alerts"] == ["blind"]
    return record
