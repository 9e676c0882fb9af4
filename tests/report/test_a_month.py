"""Last month on a stream with incidents, reported after its scores and history were pruned."""

import json
from contextlib import closing
from datetime import UTC, datetime, timedelta

import pytest

from guardcal.domain.access import Caller
from guardcal.domain.policy import Pin
from guardcal.runtime.settings import Settings
from guardcal.storage.db.database import Database
from guardcal.storage.db.migrate import migrate
from guardcal.workflows.pins import set_pin
from guardcal.workflows.policy import change_shared_policy
from guardcal.workflows.prune import prune
from tests.support import clocked
from tests.support.browser import Visit, browser  # noqa: F401
from tests.support.incidents import traffic
from tests.support.load import sql
from tests.support.server import Server

END = datetime.now(UTC).replace(day=1, hour=0, minute=0, second=0, microsecond=0)
START = (END - timedelta(days=1)).replace(day=1)
NOTE = "<script>alert(1)</script> launch day"


def live_a_month(database):
    """Gives each day's count of scores and of flags, worked out from the thresholds served."""
    stream = clocked.Clocked(database, "acme:chat", window_size=1_000)
    expected = []
    for day in range(28):
        stream.now = START + timedelta(days=day, minutes=1)
        if day == 5:
            pin = Pin(0.003, stream.now + timedelta(days=1), NOTE)
            set_pin(database, stream.name, pin, Caller("dana"), stream.now)
        if day == 10:
            change_shared_policy(database, None, {"budget": 0.03}, Caller("operator"), stream.now)
        threshold, scores = stream.wait().threshold, traffic(1_000, seed=day)
        if 20 <= day < 23:
            scores = scores[scores <= threshold]
        stream.post(scores)
        expected.append((len(scores), int((scores > threshold).sum()) if day else 0))
    return expected


@pytest.fixture(scope="module", params=["sqlite", "postgres"])
def month(request, new_database):
    url = new_database(request.param)
    with closing(Database(url)) as database, pytest.MonkeyPatch.context() as patch:
        patch.setattr(clocked, "START", START)
        migrate(database)
        expected = live_a_month(database)
        settings = Settings(keep_scores_seconds=0, keep_history_seconds=0)
        list(prune(database, settings.retention, settings.tuning, datetime.now(UTC)))
    assert sql(url, "SELECT count(*) FROM scores")[0][0] < 20_000
    with Server(url) as server:
        yield server, expected


def test_the_month_outlives_its_scores(month):
    server, expected = month
    done = server.cli("report", "--month", f"{START:%Y-%m}", "--source", "acme:*", "--json")
    (stream,) = json.loads(done.stdout)["streams"]
    days = stream["days"]
    assert len(days) == (END - START).days
    assert [(day["scores"], day["measured_fpr"]["count"]) for day in days[:28]] == expected
    assert stream["scores"] == sum(scores for scores, _ in expected)
    assert days[3]["median"] == pytest.approx(sorted(traffic(1_000, seed=3))[499], rel=0.008)
    assert [days[day]["budget"] for day in (9, 10, 11)] == [0.02, 0.03, 0.03]
    assert [(e["actor"], e["kind"]) for e in stream["events"]] == [
        ("admin", "policy"),
        ("dana", "pin"),
        ("guardcal", "pin_expired"),
        ("operator", "policy"),
    ]
    assert stream["status_seconds"]["pinned"] == 86_400
    assert stream["certified_share"] == pytest.approx(
        stream["status_seconds"]["certified"] / (END - START).total_seconds()
    )
    assert "censored_feed" in [alert["kind"] for alert in stream["alerts"]]
    assert ("held", "censored_feed") in [(p["status"], p["reason"]) for p in stream["periods"]]
    assert [days[day]["distorted_by"] for day in (19, 22, 27)] == [[], ["censored_feed"], []]


def test_the_page_says_it_all_and_loads_nothing(month, browser, tmp_path):  # noqa: F811
    path = tmp_path / "report.html"
    done = month[0].cli("report", "--month", f"{START:%Y-%m}", "--html", path)
    assert "acme:chat" in done.stdout, done.stderr
    with Visit(browser, path.as_uri()) as visit:
        text = visit.page.inner_text("main")
        assert (visit.faults, visit.outside) == ([], [])
        assert visit.page.locator("svg circle").count() == 27
    for words in (
        f"False positives in {START:%B %Y}",
        "at most 2% of benign requests flagged, with 95% confidence",
        "A person set the threshold by hand",
        "Flagged scores were missing from the feed",
        "Set budget to 0.03 for the service",
        "%) †",
        "over budget on 1 day.",
        "On the days that are not marked †",
        NOTE,
    ):
        assert words in text
