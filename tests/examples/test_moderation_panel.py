import json
import sys

from tests.examples.programs import EXAMPLES, decisions, running
from tests.support.processes import free_port
from tests.support.server import environment

PANEL = "omni-moderation-2024-09-26"


def test_thirteen_categories_get_thresholds_of_their_own_under_one_budget(shared_server, source):
    server, port = shared_server("sqlite"), free_port()
    definition = json.loads((EXAMPLES / "moderation_panel.json").read_text())
    server.call("PUT", f"/v1/panels/{PANEL}", definition)
    env = environment(url=server.url)
    mock = [sys.executable, EXAMPLES / "moderation_mock.py", "--port", str(port)]
    guard = [sys.executable, EXAMPLES / "moderation_panel.py", f"http://127.0.0.1:{port}/v1"]
    guard += ["--source", source]
    with running(mock, env, port, "/", status=501):
        first = decisions(guard, env, ["hate", *map(str, range(999))])
        record = server.call("GET", f"/v1/sources/{source}/panels/{PANEL}/threshold")
        attack, *fresh = decisions(guard, env, ["violence/graphic", *map(str, range(-500, 0))])
    assert [(d["status"], d["blocked"]) for d in first[:2]] == [
        ("fallback", True),
        ("fallback", False),
    ]
    assert (record["status"], record["n"]) == ("certified", 1000)
    assert len(set(record["thresholds"].values())) == 13
    assert (attack["blocked"], attack["by"]) == (True, ["violence/graphic"])
    assert attack["thresholds"] == record["thresholds"]
    assert 0 < sum(decision["blocked"] for decision in fresh) <= 0.03 * len(fresh)
