import json
from contextlib import closing

import pytest
import sqlalchemy as sa

from guardcal.storage.db.database import Database
from guardcal.storage.db.tables import stream_state, streams
from tests.support.oracle import oracle_threshold
from tests.support.problems import refused
from tests.support.server import eventually
from tests.support.tenants import ask

RULES = "/v1/policy/rules"
SCORES = range(1, 501)


def rule(source="*", detector="*", **policy):
    return {"source": source, "detector": detector, "policy": policy}


def events(server):
    return server.call("GET", "/v1/events", limit=5)["events"]


def epochs(server, source):
    query = sa.select(streams.c.source, stream_state.c.epoch).join(stream_state)
    with closing(Database(server.database_url)) as database, database.read() as connection:
        return dict(connection.execute(query.where(streams.c.source.startswith(source))).all())


def test_each_field_comes_from_the_last_layer_that_sets_it(server, put_rules, source):
    stream = server.stream(f"{source}:a", f"{source}@1")
    server.call("PATCH", "/v1/policy", {"budget": 0.3, "confidence": 0.9}, detector=stream.detector)
    stream.set_policy(window_size=400)
    put_rules(
        rule(f"{source}:*", budget=0.2, mode="shadow", window_size=300),
        rule(f"{source}:b", budget=0.15),
        {"detector": f"{source}@*", "policy": {"budget": 0.1}},
    )
    policy = stream.get("/policy")
    assert {f: (policy[f], o) for f, o in policy["origins"].items() if o != "default"} == {
        "budget": (0.1, "rule 3"),
        "confidence": (0.9, "detector"),
        "window_size": (400, "stream"),
        "mode": ("shadow", "rule 1"),
    }
    assert stream.post(SCORES)["budget"] == 0.1
    assert "rule 3" in server.http.get(f"/streams/{source}:a?detector={source}@1").text


def test_rules_reach_streams_now_and_later_and_touch_no_others(server, put_rules, source):
    old, apart = server.stream(f"{source}:old"), server.stream(f"{source}-apart")
    for stream in (old, apart):
        stream.post(SCORES)
    before = epochs(server, source)
    reply = put_rules(rule(f"{source}*", confidence=0.95), rule(f"{source}:*", budget=0.1))
    changes = {"budget": {"old": 0.02, "new": 0.1}}
    assert reply["streams"] == [{"source": old.source, "detector": "default", "changes": changes}]
    assert epochs(server, source) == before | {old.source: before[old.source] + 1}
    eventually(lambda: old.get()["threshold"] == oracle_threshold(SCORES, 0.1))
    assert server.stream(f"{source}:new").post(SCORES)["threshold"] == oracle_threshold(SCORES, 0.1)
    assert len(put_rules()["streams"]) == 2
    eventually(lambda: old.get()["threshold"] == oracle_threshold(SCORES))


def test_a_dry_run_foretells_the_apply_which_is_one_event(server, put_rules, source):
    server.stream(f"{source}:a").post([1])
    server.stream(f"{source}:b").set_policy(budget=0.3)
    wanted, before = rule(f"{source}:*", budget=0.1), events(server)
    foretold = put_rules(wanted, dry_run=True)
    assert (server.call("GET", RULES), events(server)) == ({"rules": []}, before)
    assert foretold["overridden"] == [
        {"source": f"{source}:b", "detector": "default", "fields": ["budget"]}
    ]
    assert put_rules(wanted) == foretold | {"dry_run": False}
    newest, previous, *_ = events(server)
    assert (newest["kind"], newest["detail"]["rules"], previous) == ("rules", [wanted], before[0])
    assert server.call("PUT", RULES, server.call("GET", RULES))["changed"] is False


def test_only_a_star_is_special_in_a_detectors_pattern(server, put_rules, source):
    detectors = ["m[a]?_%/1", "ma-x-/1", "m[a]?xy/1", "M[A]?_%/1"]
    for detector in detectors:
        server.stream(source, detector).post([1])
    changed = put_rules(rule(source, "m[a]?_%/*", budget=0.1))["streams"]
    assert [stream["detector"] for stream in changed] == detectors[:1]


def test_a_rule_for_each_of_a_thousand_tenants(server, put_rules, source):
    server.stream(f"{source}:999:chat").post([1])
    rules = [rule(f"{source}:{n}:*", window_size=1_000 + n) for n in range(1_000)]
    (changed,) = put_rules(*rules)["streams"]
    assert changed["changes"]["window_size"]["new"] == 1_999


def test_rules_that_could_never_certify_are_refused(server, put_rules, source):
    def refusal(*rules):
        return refused(server.http.put(RULES, json={"rules": rules}))

    together = rule(f"{source}:*", budget=0.001), rule(detector=f"{source}@*", window_size=500)
    assert refusal(*together).startswith("rules[1]: A window_size of 500 can never certify")
    server.stream(source).set_policy(window_size=200)
    assert f"for stream {source}: window_size must be" in refusal(rule(source, budget=0.01))
    assert server.call("GET", RULES) == {"rules": []}
    put_rules(rule(f"{source}:*", budget=0.001))
    reply = server.http.patch("/v1/policy", params={"detector": source}, json={"window_size": 500})
    assert refused(reply).startswith("rules[0]: ")


def test_a_pin_keeps_its_flag(server, put_rules, source):
    stream = server.stream(source)
    put_rules(rule(source, flag="below"))
    stream.post(SCORES)
    stream.call("PUT", "/pin", {"threshold": 3})
    for rules in ([], [rule(source, flag="above")]):
        assert "is pinned to flag scores below" in refused(
            server.http.put(RULES, json={"rules": rules}), 409
        )
    assert stream.get("/policy")["flag"] == "below"
    stream.call("DELETE", "/pin")
    assert put_rules()["streams"][0]["changes"] == {"flag": {"old": "below", "new": "above"}}


def test_a_tenant_reads_no_pattern_and_cannot_change_who_lends(server, put_rules, source):
    ruled, own = server.stream(f"{source}:a", source), server.stream(f"{source}:b")
    put_rules(rule(f"{source}:*", borrow_from="rival:*"), rule("rival:*", budget=0.1))
    server.call("PATCH", "/v1/policy", {"borrow_from": "rival:x*"}, detector=source)
    ruled.post([1])
    own.set_policy(borrow_from="rival:y*", budget=0.1)
    key = server.new_key(["admin"], [f"{source}:*"])["key"]
    replies = [
        ask(server, key, "GET", f"{ruled.path}/policy", detector=source),
        ask(server, key, "GET", "/v1/policy", detector=source),
        ask(server, key, "PATCH", f"{own.path}/policy", {"budget": 0.2}),
        ask(server, key, "DELETE", f"{own.path}/policy"),
        ask(server, key, "GET", "/v1/events"),
        ask(server, key, "GET", f"/streams/{own.source}"),
    ]
    for reply in replies:
        assert ("(hidden)" in reply.text, "rival" in reply.text) == (True, False), reply.url
    for pattern in ("*", None):
        refused(ask(server, key, "PATCH", f"{own.path}/policy", {"borrow_from": pattern}), 403)
    assert own.get("/policy")["overrides"] == {"borrow_from": "rival:y*"}
    assert own.call("DELETE", "/policy")["borrow_from"] == "rival:*"


def test_a_field_from_a_later_release_stops_nothing(server, source):
    stream = server.stream(source)
    stream.post([1])
    this = stream_state.c.stream_id.in_(sa.select(streams.c.id).where(streams.c.source == source))
    stored = json.dumps({"budget": 0.1, "invented_later": 1})
    with closing(Database(server.database_url)) as database, database.write() as connection:
        connection.execute(stream_state.update().where(this).values(overrides=stored))
    assert stream.post(SCORES[1:])["threshold"] == oracle_threshold(SCORES, 0.1)
    assert stream.set_policy(confidence=0.9)["overrides"]["invented_later"] == 1


@pytest.mark.parametrize("listing", ["sources", "thresholds", "alerts", "events"])
def test_a_listing_takes_a_pattern_within_what_the_key_covers(server, source, listing):
    for name in ("a_1", "a_2", "ab1", "A_1"):
        stream = server.stream(f"{source}:{name}")
        stream.set_policy(budget=0.02)
        stream.post([0.001] * 190 + [1.0] * 10)

    def names(key):
        reply = ask(server, key, "GET", f"/v1/{listing}", source=f"{source}:a_*").json()
        return {item["source"].partition(":")[2] for item in reply[listing]}

    assert names(server.settings["admin_key"]) == {"a_1", "a_2"}
    assert names(server.new_key(["read"], [f"{source}:*1"])["key"]) == {"a_1"}


def test_a_cutover_is_published_at_once_and_keeps_the_window_in_memory(server, put_rules, source):
    stream = server.stream(source)
    served, before = stream.post(range(200)), epochs(server, source)
    put_rules({"source": source, "policy": {"mode": "shadow"}})
    eventually(lambda: stream.get()["mode"] == "shadow")
    assert stream.get()["version"] == served["version"] + 1
    stream.set_policy(mode="retired")
    assert (stream.get()["mode"], stream.get()["threshold"]) == ("retired", served["threshold"])
    assert epochs(server, source) == before
