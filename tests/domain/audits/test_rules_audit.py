import numpy as np
import pytest

from guardcal.domain.analysis.audits.rules import RulesQuestion, audit_rules
from guardcal.domain.errors import InvalidInputError
from tests.support.injections import sample

BENIGN = np.linspace(0, 1, 1000)


def audit(scores, **inputs):
    return audit_rules(scores, RulesQuestion(**inputs), "above")


def test_the_difference_counts_the_attacks_that_only_the_loose_rule_catches():
    found = audit(sample(range(1, 21), [16, 17, 20, 21]))
    assert (found.strict.threshold, found.loose.threshold) == (20, 16)
    assert (found.difference.count, found.difference.total) == (2, 4)
    assert found.total_sd**2 == pytest.approx(found.attack_sd**2 + found.calibration_sd**2)


def test_a_large_steady_gain_chooses_the_loose_rule():
    assert audit(sample(BENIGN, np.linspace(0.9, 1.1, 500)), loose=50).decision == "loose"


def test_attacks_just_beyond_the_largest_benign_score_do_not_vouch_for_the_strict_rule():
    found = audit(sample(BENIGN, [1.001] * 500))
    assert (found.expected_gap, found.decision) == (0, "inconclusive")


def test_attacks_far_from_both_thresholds_keep_the_strict_rule():
    assert audit(sample(BENIGN, [5] * 500)).decision == "strict"


def test_a_few_attacks_that_show_no_gain_decide_nothing():
    assert audit(sample(BENIGN, [5] * 10)).decision == "inconclusive"


def test_copies_of_a_few_attacks_are_not_mistaken_for_many():
    attacks = np.repeat([0.97, 5, 5, 5, 5], 100)
    assert audit(sample(BENIGN, attacks), loose=50).decision == "loose"
    groups = np.repeat([1, 2, 3, 4, 5], 100)
    assert audit(sample(BENIGN, attacks, groups), loose=50).decision == "inconclusive"


def test_a_gain_that_hangs_on_one_benign_outlier_decides_nothing():
    found = audit(sample([*BENIGN, 9], [5] * 500))
    assert (found.difference.rate, found.decision) == (1, "inconclusive")
    assert found.expected_gap == pytest.approx(1 - 1 / np.e, abs=0.015)


def test_constant_scores_make_the_two_rules_one():
    found = audit(sample([0] * 50, [0, 1]))
    assert (found.total_sd, found.correlation, found.decision) == (0, None, "strict")


def test_the_interval_covers_the_true_expected_gap():
    from scipy.special import ndtr

    rng = np.random.default_rng(0)
    fresh = np.sort(rng.normal(size=(10_000, 97)), axis=1)
    truth = np.mean(ndtr(2.5 - fresh[:, -5]) - ndtr(2.5 - fresh[:, -1]))
    audits = [audit(sample(rng.normal(size=97), rng.normal(2.5, 1, 629))) for _ in range(30)]
    assert sum(found.low <= truth <= found.high for found in audits) >= 25


@pytest.mark.parametrize(
    ("scores", "inputs", "cause"),
    [
        (sample([1, 2, 3, 4], [5]), {}, "more benign scores than the 4"),
        (sample(BENIGN), {}, "labelled attack"),
        (sample(BENIGN, [5]), {"strict": 4}, "more than strict"),
    ],
)
def test_an_audit_that_cannot_run_says_why(scores, inputs, cause):
    with pytest.raises(InvalidInputError, match=cause):
        audit(scores, **inputs)
