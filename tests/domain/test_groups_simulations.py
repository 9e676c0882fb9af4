"""The first runs of benchmarks/groups.py, which holds the full-size figures."""

import pytest

from benchmarks import groups
from benchmarks.traffic import clustered

SEED = 0


@pytest.mark.parametrize(
    "case", ["The same, and 1 x 10 attacks", "10,000, and 5 x 300", "10,000, and a bot with 30%"]
)
def test_setting_groups_aside_restores_the_recall_that_they_took(case):
    make, target = groups.ABUSED[case]
    off, on = (groups.outcome(make, policy, 20, SEED) for policy in (groups.OFF, groups.ON))
    assert groups.reaches(on.recall, target)
    assert sum(off.recall) < sum(on.recall) / 4


def test_a_large_honest_window_has_no_group_set_aside():
    assert not any(
        groups.outcome(lambda rng: clustered(rng, 10_000, 0.7), groups.ON, 20, SEED).used
    )
