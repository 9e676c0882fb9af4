import numpy as np
import pytest
from scipy import stats

from guardcal.stats.drift.cusum import BLOCK, CAP, LIMIT, accumulate, bernoulli_evidence, last_zeros


@pytest.mark.parametrize("mean", [-1.0, 0.3, 3.0])
@pytest.mark.parametrize("blocks", [1, 2, 37, 1_000])
def test_the_sums_are_those_of_the_plain_recursion(mean, blocks):
    evidence = np.random.default_rng(blocks).normal(mean, 2, (3, blocks))
    start = (0.0, 5.0, LIMIT)
    sums, expected = np.array(start), []
    for column in evidence.T:
        sums = np.clip(sums + np.minimum(column, CAP), 0, LIMIT)
        expected.append(sums)
    path, expected = accumulate(start, evidence), np.transpose(expected)
    np.testing.assert_allclose(path, expected, atol=1e-9)
    assert ((path == LIMIT) == (expected == LIMIT)).all()
    assert last_zeros(path) == [max(np.flatnonzero(row == 0) + 1, default=0) for row in expected]


def test_the_evidence_is_the_binomial_log_likelihood_ratio():
    hits = np.arange(BLOCK + 1.0)
    expected = stats.binom.logpmf(hits, BLOCK, 0.5) - stats.binom.logpmf(hits, BLOCK, 0.2)
    np.testing.assert_allclose(bernoulli_evidence(hits, 0.2, 4.0), expected)
