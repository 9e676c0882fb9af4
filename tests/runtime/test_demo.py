import re
import subprocess
from datetime import UTC, datetime, timedelta

from guardcal.runtime.demo import load_demo
from guardcal.runtime.settings import load_settings
from tests.support.faketime import FakeClock
from tests.support.load import sql

A_TUESDAY_NOON = datetime(2026, 1, 6, 12, 10, tzinfo=UTC)
"""The stories end now, so the hour decides what their streams have learnt by each midnight."""


def test_the_demo_tells_its_stories(start_server, new_database, tmp_path):
    days = (A_TUESDAY_NOON - datetime.now(UTC)) / timedelta(days=1)
    with FakeClock(tmp_path, days).given():
        server = start_server(new_database("sqlite"), "--demo")
    listed = server.call("GET", "/v1/sources")["sources"]
    assert {s["source"]: (s["status"], s["reason"], s["drift"]) for s in listed} == {
        "demo-steady": ("certified", None, "stable"),
        "demo-shifted": ("certified", None, "drifting"),
        "demo-warming-up": ("warming_up", None, "warming_up"),
        "demo-censored": ("held", "censored_feed", "stable"),
        "demo-chat": ("certified", None, "stable"),
    }
    assert server.stream("demo-steady").alerts() == []
    assert server.stream("demo-steady").get()["recall"]["total"] == 150

    chat = server.stream("demo-chat", "profanity")
    assert chat.get()["levels"]["block"]["threshold"] >= chat.get()["threshold"]
    assert "time_of_day" in {each["basis"] for each in chat.get("/history")["thresholds"]}
    panel = server.call("GET", "/v1/sources/demo-chat/panels/demo/threshold")
    assert (panel["status"], panel["alerts"]) == ("certified", [])
    assert all(member["attacks_alone"] for member in panel["members"])

    shifted = server.stream("demo-shifted")
    assert "budget_breach" not in shifted.get()["alerts"]
    assert shifted.get("/drift")["baseline_threshold_fpr"]["low"] > 0.02
    assert shifted.get("/interval", by="language")["worst"] == "de"
    history = shifted.get("/history")["thresholds"]
    newest, oldest = (datetime.fromisoformat(history[end]["computed_at"]) for end in (0, -1))
    assert newest - oldest > timedelta(days=3)


def test_the_demo_serves_its_pages_and_a_second_load_adds_nothing(start_server, database_url):
    server = start_server(database_url, "--demo")
    listed = server.call("GET", "/v1/sources")["sources"]
    assert len(listed) == 5
    for stream in listed:
        query = {"detector": stream["detector"]}
        assert server.http.get(f"/streams/{stream['source']}", params=query).is_success

    assert f"{server.url}/ " in server.log
    curl = re.search(r"curl .*", server.log)[0]
    assert b'"certified"' in subprocess.run(["sh", "-c", curl], capture_output=True).stdout

    before = sql(database_url, counts := "SELECT id, last_seq FROM streams ORDER BY id")
    load_demo(load_settings(database_url=database_url))
    assert sql(database_url, counts) == before
