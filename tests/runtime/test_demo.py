import re
import subprocess
from datetime import datetime, timedelta

from guardcal.runtime.demo import load_demo
from guardcal.runtime.settings import load_settings


def test_the_demo_tells_its_stories_and_a_second_load_adds_nothing(start_server, database_url):
    server = start_server(database_url, "--demo")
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
    for stream in listed:
        query = {"detector": stream["detector"]}
        assert server.http.get(f"/streams/{stream['source']}", params=query).is_success

    assert f"{server.url}/ " in server.log
    curl = re.search(r"curl .*", server.log)[0]
    assert b'"certified"' in subprocess.run(["sh", "-c", curl], capture_output=True).stdout

    load_demo(load_settings(database_url=database_url))
    assert server.call("GET", "/v1/sources")["sources"] == listed
