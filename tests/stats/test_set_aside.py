"""`groups_to_set_aside` against the rule as docs/drift.md states it, in plain Python."""

import math
from collections import Counter, defaultdict

import numpy as np
import pytest
from scipy import stats

from guardcal.stats.clusters import groups_to_set_aside

BUDGET = 0.02


def variance_by_group(rows, depth):
    """Each group's part in the design effect of the `depth` highest scores, which are untied."""
    n, totals, sizes = len(rows), defaultdict(float), Counter(group for _, group in rows)
    for place, (_, group) in enumerate(sorted(rows, reverse=True)):
        totals[group] += (place < depth) - depth / n
    scale = (1 - 1 / n) / (depth * (1 - depth / n))
    return {group: scale * total**2 / (1 - sizes[group] / n) for group, total in totals.items()}


def worth(rows):
    n, sizes = len(rows), Counter(group for _, group in rows).values()
    if max(sizes) == 1:
        return n
    top = math.ceil(BUDGET * n)
    deeper = max(top, min(max(4 * top, 40), n // 2))
    effect = max(1, *(sum(variance_by_group(rows, depth).values()) for depth in (top, deeper)))
    groups = n**2 / sum(size**2 for size in sizes)
    allowance = (stats.norm.ppf(0.95) / stats.t.ppf(0.95, max(groups - 1, 1))) ** 2
    return max(1, round(n * allowance / effect))


def plainly(rows):
    taken, worths = [], [worth(rows)]
    for _ in range(min(20, len({group for _, group in rows}) // 20)):
        sizes = Counter(group for _, group in rows)
        worst = max(sizes, key=sizes.get)
        if sizes[worst] <= len(rows) / 5:
            parts = variance_by_group(rows, math.ceil(BUDGET * len(rows)))
            worst = max(parts, key=parts.get)
        rows = [row for row in rows if row[1] != worst]
        taken.append(worst)
        worths.append(worth(rows))
    if max(worths) < 3 * worths[0]:
        return (), worths[0]
    fewest = min(count for count, size in enumerate(worths) if size >= 2 / 3 * max(worths))
    return tuple(taken[:fewest]), worths[fewest]


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize(
    ("users", "each", "others", "shift", "found"),
    [
        (150, 8, [], 0, False),
        (900, 1, [10], 6, True),
        (900, 1, [3], 6, False),
        (400, 3, [30, 21, 12], 6, True),
        (150, 8, [3_000], -3, True),
        (18, 60, [100], 6, False),
    ],
    ids=["honest", "an abuser", "three attacks", "three abusers", "a bot", "under 20 groups"],
)
def test_it_sets_aside_what_the_plain_rule_does(users, each, others, shift, found, seed):
    rng = np.random.default_rng(seed)
    group = np.repeat(np.arange(1, users + len(others) + 1), [each] * users + others)
    risk = rng.normal(size=len(group)) + shift * (group > users)
    expected = plainly(list(zip(risk.tolist(), group.tolist(), strict=True)))
    assert groups_to_set_aside(risk, group, BUDGET) == expected
    assert bool(expected[0]) == found
    assert all(number > users for number in expected[0])
