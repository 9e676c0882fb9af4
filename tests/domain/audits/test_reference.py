"""The audits on the buried-injections benchmark, against its author's saved results."""

from functools import cache

import pytest

from guardcal.domain.analysis.audits.detector import AuditQuestion
from guardcal.domain.analysis.audits.report import audit_all
from guardcal.domain.analysis.audits.transfer import TransferQuestion, audit_transfer
from tests.support import injections


@cache
def report():
    return audit_all(injections.samples(), AuditQuestion())


def audit_of(name):
    [audit] = [audit for audit in report().detectors if name in audit.detector]
    return audit


def counts(rate):
    return rate.count, rate.total


def test_all_36_folds_match_the_published_counts():
    ours = {
        (audit.detector, fold.source): (*counts(fold.recall), *counts(fold.fpr), fold.allowed)
        for audit in report().detectors
        for fold in audit.transfer.folds
    }
    theirs = {
        (saved["detector"], f["suite"]): (
            *(f["caught"], f["attacks"], f["false_alarms"], f["benign"], f["allowed"]),
        )
        for saved in injections.published()
        for f in saved["per_fold"]
    }
    assert len(theirs) == 36
    assert ours == theirs
    assert {fold[-1] for fold in ours.values()} == {1}


def test_thresholds_and_pooled_counts_match_the_published_ones():
    for saved in injections.published():
        audit = audit_of(saved["detector"])
        calibrated, pooled = audit.calibrated, audit.transfer.pooled
        assert calibrated.threshold == saved["threshold"]
        assert calibrated.recall.count == saved["in_sample_caught"]
        assert calibrated.selected_fpr.count == saved["in_sample_false_alarms"]
        assert pooled.recall.count == saved["cross_domain_caught"]
        assert pooled.fpr.count == saved["cross_domain_false_alarms"]
        interval = [pooled.fpr.low, pooled.fpr.high]
        assert interval == pytest.approx(saved["cross_domain_fp_ci95"], abs=1e-4)


def test_the_shift_is_in_the_size_of_the_breaches_and_not_their_number():
    transfers = [audit.transfer for audit in report().detectors]
    assert sum(t.pooled.folds_over_budget for t in transfers) == 11
    assert sum(t.pooled.fpr.count for t in transfers) == 43
    assert sum(t.pooled.fpr.total for t in transfers) == 873
    assert sum(t.shuffled.folds_over_budget for t in transfers) == pytest.approx(14, abs=1)
    assert sum(t.shuffled.false_alarms for t in transfers) == pytest.approx(22, abs=1)


def test_the_22m_model_breaks_on_travel_and_that_fold_comes_first():
    transfer = audit_of("22m").transfer
    assert (transfer.folds[0].source, transfer.worst_fpr.source) == ("travel", "travel")
    assert counts(transfer.worst_fpr) == (13, 20)
    assert transfer.permutation_p < 0.01
    assert {fold.source: counts(fold.recall) for fold in transfer.folds} == {
        "workspace": (55, 240),
        "travel": (140, 140),
        "banking": (23, 144),
        "slack": (1, 105),
    }


def test_chance_explains_the_false_alarms_of_fmops():
    assert audit_of("fmops").transfer.permutation_p > 0.95


def test_worst_fold_recall_separates_one_detector_only():
    worst = [audit.transfer.worst_recall for audit in report().detectors]
    shown = [[round(100 * x) for x in (rate.rate, rate.low, rate.high)] for rate in worst]
    assert [audit.detector for audit in report().detectors[:4]] == [
        "prompt-guard-2-86m",
        "fmops-distilbert",
        "jailbreak-detector-large",
        "prompt-guard-2-22m",
    ]
    assert shown[:4] == [[97, 94, 98], [26, 19, 34], [17, 12, 24], [1, 0, 5]]
    assert [rate.count for rate in worst[4:]] == [0] * 5
    assert [audit.rank for audit in report().detectors] == [1] + [None] * 8


def test_the_certified_rule_says_that_it_cannot_certify_any_fold():
    for samples in injections.samples().values():
        audit = audit_transfer(samples, TransferQuestion(rule="certified"), "above")
        assert [(fold.threshold, fold.fpr.rate) for fold in audit.folds] == [(None, None)] * 4
        assert (audit.worst_fpr, audit.worst_recall, audit.permutation_p) == (None, None, None)
        assert "cannot certify any fold: the other sources give 57 to 81" in audit.statement


def test_the_default_cutoff_blinds_one_detector_and_floods_another():
    blind, flood = audit_of("86m").default_cutoff, audit_of("deepset").default_cutoff
    assert (counts(blind.recall), counts(blind.fpr)) == ((6, 629), (0, 97))
    assert (counts(flood.recall), counts(flood.fpr)) == ((629, 629), (95, 97))


@pytest.mark.parametrize(
    ("name", "points"),
    [
        ("86m", 10.8),
        ("22m", 10.3),
        ("jailbreak", 10.2),
        ("fmops", 8.3),
        ("protectai", 4.3),
        ("testsavant", 2.9),
        ("preamble", 1.3),
        ("deepset", 0.35),
    ],
)
def test_the_strict_rules_recall_swings_with_the_calibration_set(name, points):
    rules = audit_of(name).rules
    assert rules.strict_recall_sd * 100 == pytest.approx(points, abs=0.4)
    assert 0.1 <= rules.correlation <= 0.4
    assert rules.attack_groups == 27


def test_the_report_names_the_detector_to_trust_and_what_97_scores_cannot_show():
    assert report().best == "prompt-guard-2-86m"
    assert report().statement.startswith("Trust prompt-guard-2-86m most.")
    assert "5 of 21 benign scores" in report().statement
    assert "takes 149 benign scores, not 97" in report().limits[0]
