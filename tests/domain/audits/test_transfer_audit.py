import numpy as np
import pytest
from scipy import stats

from guardcal.domain.analysis.audits.transfer import TransferQuestion, audit_transfer
from guardcal.domain.errors import InvalidInputError
from tests.support.injections import sample


def audit(samples, **inputs):
    return audit_transfer(samples, TransferQuestion(**inputs), "above")


def test_the_certified_rule_certifies_the_folds_that_it_can():
    found = audit({"big": sample(range(1, 501)), "small": sample([496, 497])}, rule="certified")
    small, big = found.folds
    assert (small.allowed, small.threshold, small.fpr.count) == (4, 496, 1)
    assert (big.threshold, big.scores_needed, big.over_budget) == (None, 147, False)
    assert found.pooled.fpr.total == 2
    assert "cannot certify 1 of 2 folds" in found.statement


def test_a_source_of_attacks_alone_measures_recall_and_no_fpr():
    found = audit({"live": sample([1, 2, 3]), "suite": sample(attacks=[3, 4])})
    assert (found.worst_recall.source, found.worst_recall.rate) == ("suite", 0.5)
    assert (found.worst_fpr, found.permutation_p) == (None, None)


def test_a_fold_exactly_at_its_budget_has_not_broken_it():
    found = audit({"a": sample([0] * 98 + [5, 5]), "b": sample([1] * 10)})
    fold = next(fold for fold in found.folds if fold.source == "a")
    assert (fold.fpr.count, fold.budget_count, fold.over_budget) == (2, 2, False)


def test_one_source_is_refused():
    with pytest.raises(InvalidInputError, match="found 1"):
        audit({"only": sample([1, 2])})


def test_the_answer_depends_on_the_seed_and_not_on_the_order_read():
    rng = np.random.default_rng(0)
    a, b = rng.random(40), rng.random(70)
    first = audit({"a": sample(a), "b": sample(b)})
    assert first == audit({"b": sample(b[::-1]), "a": sample(a)})
    assert first.shuffled != audit({"a": sample(a), "b": sample(b)}, seed=1).shuffled


def test_like_sources_are_rarely_said_to_differ_and_a_shifted_one_is():
    rng = np.random.default_rng(0)

    def p_value(shift):
        means = {"a": 0, "b": 0, "c": shift}
        return audit({s: sample(rng.normal(m, 1, 40)) for s, m in means.items()}).permutation_p

    assert sum(p_value(0) <= 0.05 for _ in range(12)) <= 2
    assert p_value(2.5) < 0.01


def test_one_bad_source_is_seen_though_a_large_clean_one_hides_it_in_the_total():
    rng = np.random.default_rng(0)
    sizes_and_means = {"large": (3000, 0), "medium": (300, 0), "bad": (36, 4)}
    found = audit({s: sample(rng.normal(m, 1, n)) for s, (n, m) in sizes_and_means.items()})
    assert found.permutation_p > 0.5
    assert (found.standout.source, found.sources_differ) == ("bad", True)
    fold = found.folds[0]
    tail = stats.betabinom.pmf(range(fold.fpr.count, 37), 36, fold.allowed + 1, 3300 - fold.allowed)
    assert found.standout_p == pytest.approx(3 * tail.sum(), rel=1e-6, abs=0)
    assert "Chance could explain" not in found.statement
