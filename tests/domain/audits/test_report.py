import numpy as np

from guardcal.domain.analysis.audits.detector import AuditQuestion
from guardcal.domain.analysis.audits.report import audit_all
from tests.support.injections import sample

BENIGN = np.linspace(0, 1, 200)


def catching(caught, total=100, source="chat", groups=None):
    return {source: sample(BENIGN, [2] * caught + [0.6] * (total - caught), groups)}


def report(**detectors):
    return audit_all(detectors, AuditQuestion())


def ranks(found):
    return {audit.detector: audit.rank for audit in found.detectors}


def test_overlapping_detectors_get_no_rank_and_no_winner():
    found = report(a=catching(90), b=catching(88), c=catching(10))
    assert ranks(found) == {"a": None, "b": None, "c": 3}
    assert found.best is None
    assert found.statement.startswith("No detector is clearly best.")


def test_a_lead_that_rests_on_a_few_groups_names_no_winner():
    groups = np.repeat([1, 2, 3, 4], 25)
    assert report(a=catching(75), b=catching(25)).best == "a"
    assert report(a=catching(75, groups=groups), b=catching(25, groups=groups)).best is None


def test_the_best_of_a_bad_lot_is_not_recommended():
    assert report(a=catching(40), b=catching(5)).statement.startswith("Trust none of these alone")


def test_detectors_tested_on_different_sources_are_not_ranked():
    found = report(a=catching(95, source="easy"), b=catching(20, source="hard"))
    assert (found.best, ranks(found)) == (None, {"a": None, "b": None})
    assert "not tested on the same sources" in found.statement


def test_without_attacks_no_detector_is_chosen_and_the_skipped_audits_say_why():
    found = report(a={"chat": sample(BENIGN)})
    assert "no score is labelled attack" in found.statement
    assert [reason.split(" needs")[0] for reason in found.detectors[0].skipped] == [
        "The transfer audit",
        "The rules audit",
    ]


def test_the_percentile_rule_is_not_passed_off_as_certified():
    assert 'earns only "at most 4.52%"' in report(a=catching(90)).limits[0]


def test_scores_that_run_the_other_way_are_pointed_out():
    assert "looks safer" in report(a={"chat": sample(BENIGN, [-1] * 20)}).findings[0]
    assert not any("looks safer" in finding for finding in report(a=catching(90)).findings)


def test_a_detector_with_no_attacks_is_named_and_no_other_is_called_the_best_of_all():
    found = report(a=catching(95), b=catching(20), c={"chat": sample(BENIGN)})
    assert found.statement.startswith("Trust a most of the 2 that could be compared.")
    assert found.statement.endswith("with no attack scores: c.")
    assert "The rules audit needs scores labelled attack; found none for c." in found.limits
    assert "no other detector" not in report(a=catching(95), c={"chat": sample(BENIGN)}).statement


def test_without_attacks_the_certified_threshold_comes_first():
    found = report(a={"chat": sample(range(1, 501))})
    assert found.statement.startswith("The certified threshold is 496.0:")
    assert "takes 49 more benign scores" in report(a={"chat": sample(range(100))}).statement
