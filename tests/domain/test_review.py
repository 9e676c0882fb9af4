import random
from collections import Counter

import pytest
from scipy import stats

from guardcal.domain.analysis.review import Reviewable, draw
from guardcal.domain.errors import InvalidInputError


def test_every_score_is_as_likely_to_be_drawn_and_to_come_first():
    rng = random.Random(0)
    scores = [Reviewable(str(i), i < 3, None) for i in range(12)]
    samples = [[score.id for score in draw(scores, 4, None, rng)] for _ in range(3000)]
    assert all(len(set(sample)) == 4 for sample in samples)
    for counts in (Counter(id for s in samples for id in s), Counter(s[0] for s in samples)):
        assert stats.chisquare([counts[score.id] for score in scores]).pvalue > 0.01


def test_a_tag_with_a_value_for_every_score_is_refused():
    scores = (Reviewable(str(i), None, {"user": str(i)}) for i in range(1001))
    with pytest.raises(InvalidInputError, match="more than 1,000 values"):
        draw(scores, 1, "user", random.Random(0))
