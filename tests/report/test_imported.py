"""History that was sent after the event is counted, and earns no verdict."""

from datetime import UTC, datetime, timedelta

import pytest

from guardcal.domain.analysis.period_report import end_of_imports
from guardcal.domain.analysis.totals import Counts, StatusChange, Totals
from tests.support.simulate import START


def post_past(stream, scores, **ago):
    at = (datetime.now(UTC) - timedelta(**ago)).isoformat()
    stream.post([{"score": score, "observed_at": at} for score in scores])


def report(server, source, **period):
    return server.call("GET", "/v1/report", source=source, **period)["streams"][0]


def test_imported_days_are_marked_and_kept_out_of_the_verdict(server, stream, source, tmp_path):
    for days in (3, 2):
        post_past(stream, range(500), days=days)
    found, page = report(server, source), tmp_path / "page.html"
    assert (found["scores"], found["imported_scores"]) == (1_000, 1_000)
    assert (found["measured_fpr"]["total"], found["live_fpr"]["total"]) == (500, 0)
    assert [day["imported_scores"] for day in found["days"][:3]] == [500, 500, 0]
    printed = server.cli("report", "--source", source, "--html", page).stdout
    for text in (printed, page.read_text()):
        assert "Imported only" in text
        assert "1,000 (1,000 imported)" in text
        assert "% of " in text
        assert "Within budget" not in text
        assert "thresholds that were served flag" not in text
    assert "of 500 flagged during the import" in page.read_text()

    stream.post([1] * 5 + [900] * 3)
    found = report(server, source)
    assert (found["live_fpr"]["count"], found["live_fpr"]["total"]) == (3, 8)
    assert "Over budget" in server.cli("report", "--source", source).stdout
    yesterday = (datetime.now(UTC) - timedelta(days=1)).isoformat()
    assert report(server, source, since=yesterday)["imported_scores"] == 0
    assert report(server, source, until=yesterday)["imported_scores"] == 1_000


@pytest.mark.parametrize(("seconds", "imported"), [(5, 0), (120, 3)])
def test_a_score_in_transit_is_not_an_import(server, stream, source, seconds, imported):
    post_past(stream, [1, 2, 3], seconds=seconds)
    assert report(server, source)["imported_scores"] == imported


def test_the_hour_in_which_the_stream_began_is_divided(server, stream, source):
    post_past(stream, [1, 2, 3], seconds=61)
    stream.post([4, 5])
    found = report(server, source)
    assert (found["scores"], found["imported_scores"]) == (5, 3)


@pytest.mark.parametrize(("measured", "days"), [(0, 0), (50, 7)])
def test_a_stream_that_waited_for_its_import_begins_at_its_first_threshold(measured, days):
    changes = [
        StatusChange(1, START, "warming_up", None, "above", 0.02, 0.95),
        StatusChange(2, START + timedelta(days=7), "certified", None, "above", 0.02, 0.95),
    ]
    hours = {START + timedelta(days=2): Totals(1, 50, Counts(50, measured), None)}
    assert end_of_imports(START, hours, changes) == START + timedelta(days=days)
