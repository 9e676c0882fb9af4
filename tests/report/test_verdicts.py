from dataclasses import asdict
from datetime import timedelta
from types import SimpleNamespace

import pytest

from guardcal.cli.report import report
from guardcal.domain.analysis.period_report import StreamPast, days
from guardcal.domain.analysis.totals import StatusChange
from guardcal.domain.errors import InvalidInputError
from guardcal.stats.rates import rate_of
from guardcal.text.period_report import overall_verdict, why_not_backed
from tests.support.simulate import START


@pytest.mark.parametrize(
    ("measured", "reported", "distorted_by", "verdict"),
    [
        (100, 100, [], "Within budget"),
        (200, 200, [], "Inconclusive"),
        (300, 100, [], "Over budget"),
        (100, 300, [], "Over budget as applied"),
        (0, 0, ["constant_scores"], "Not reliable"),
    ],
)
def test_the_verdict_goes_by_the_whole_interval(measured, reported, distorted_by, verdict):
    stream = {
        "live_fpr": asdict(rate_of(measured, 10_000)),
        "reported_fpr": asdict(rate_of(reported, 10_000)),
        "distorted_by": distorted_by,
        "periods": [{"budget": 0.02}],
    }
    assert overall_verdict(stream) == verdict


@pytest.mark.parametrize(("reason", "kinds"), [("constant_scores", []), (None, ["stuck"])])
def test_a_stuck_detector_marks_its_day_even_under_a_pin(reason, kinds):
    since, until = START + timedelta(hours=30), START + timedelta(hours=31)
    changes = [
        StatusChange(1, START, "borrowed", None, "above", 0.02, 0.95),
        StatusChange(2, since, "held" if reason else "pinned", reason, "above", 0.02, 0.95),
        StatusChange(3, until, "certified", None, "above", 0.02, 0.95),
    ]
    alerts = [
        SimpleNamespace(kind=kind, facts={}, started_at=since, resolved_at=until) for kind in kinds
    ]
    found = days(StreamPast(START, START + timedelta(days=3), {}, changes, alerts), 0.95)
    assert [day.distorted_by for day in found] == [[], ["constant_scores"], []]
    assert [day.certified_share for day in found] == [0, 17 / 24, 1]


def test_a_status_from_a_later_release_is_named():
    assert why_not_backed({"status": "on_loan", "reason": None}) == "On loan."


@pytest.mark.parametrize(
    "flags",
    [{"month": "2026-13"}, {"month": "2026-11", "since": "2026-11-02"}, {"until": "yesterday"}],
)
def test_a_period_that_cannot_be_read_is_refused(flags):
    with pytest.raises(InvalidInputError, match=f"--{next(iter(flags))}"):
        report(**flags)
