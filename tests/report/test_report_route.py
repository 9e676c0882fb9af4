from tests.support import released
from tests.support.load import sql
from tests.support.problems import refused
from tests.support.server import eventually
from tests.support.tenants import ask


def report(server, **query):
    return server.call("GET", "/v1/report", **query)["streams"]


def test_it_is_exact_at_once_and_follows_removal_and_deletion(server, stream, source):
    stream.post(range(500))
    stream.call("POST", "/scores", {"scores": [1, 2, {"score": 900, "id": "x"}]})
    (found,) = report(server, source=source)
    assert (found["scores"], found["certified_share"]) == (503, 1)
    assert (found["measured_fpr"]["count"], found["measured_fpr"]["total"]) == (1, 3)
    server.call("POST", "/v1/scores/remove", {"source": source, "ids": ["x"]})
    (found,) = report(server, source=source)
    assert (found["scores"], found["measured_fpr"]["count"]) == (502, 0)
    assert [event["kind"] for event in found["events"]] == ["removal"]
    stream.call("DELETE", "")
    assert report(server, source=source) == []
    stream.call("POST", "/scores", {"scores": [1]})
    (found,) = report(server, source=source)
    assert (found["scores"], found["events"], found["certified_share"]) == (1, [], 0)


def test_a_period_outside_the_streams_life_is_empty(server, stream, source):
    stream.post(range(500))
    for period in ({"until": "1999-01-01T00:00:00Z"}, {"since": "8999-01-01T00:30:00Z"}):
        (found,) = report(server, source=source, **period)
        assert (found["scores"], found["certified_share"], found["days"]) == (0, None, [])
    assert "source" in refused(server.http.get("/v1/report?source=a%25"))


def test_a_tenant_gets_its_own_streams_and_the_changes_that_they_inherit(keyed_server, source):
    server, detector = keyed_server, f"{source}@1"
    for name in ("mine:a", "mine:b", "theirs:a"):
        server.stream(f"{source}-{name}", detector).post([1])
    server.stream(f"{source}-theirs:a", detector).set_policy(budget=0.1)
    server.call("PATCH", "/v1/policy", {"budget": 0.05}, detector=detector)
    server.call("PATCH", "/v1/policy", {"budget": 0.07}, detector=f"{source}-theirs")
    key = server.new_key(["read"], [f"{source}-mine:*"], name="for theirs too")["key"]
    lent = '{"changes": {"borrow_from": "theirs:*"}, "overrides": {"borrow_from": "theirs:*"}}'
    for kind, detail in (("policy", lent), ("rules", '{"rules": [{"source": "theirs:*"}]}')):
        sql(
            server.database_url,
            "INSERT INTO events (at, kind, actor, detector, detail) "
            f"SELECT at, '{kind}', actor, detector, '{detail}' FROM events "
            f"WHERE detector = '{detector}' AND source IS NULL LIMIT 1",
        )
    first = ask(server, key, "GET", "/v1/report", limit=1)
    second = ask(server, key, "GET", "/v1/report", limit=1, cursor=first.json()["next_cursor"])
    assert "theirs" not in first.text + second.text
    assert second.json()["next_cursor"] is None
    found = first.json()["streams"] + second.json()["streams"]
    assert [stream["source"] for stream in found] == [f"{source}-mine:a", f"{source}-mine:b"]
    event, *later = found[0]["events"]
    assert [each["kind"] for each in later] == ["policy", "rules"]
    assert (event["actor"], event["source"]) == ("admin", None)
    assert event["detail"]["changes"] == {"budget": 0.05}
    assert ask(server, key, "GET", "/v1/report", source="*theirs*").json()["streams"] == []


def test_an_upgraded_database_is_filled_in_from_what_it_has(engine, database_url, start_server):
    folder = released.FOLDER / "0.1.0"
    released.restore(folder / f"{engine}.xz", database_url)
    server = start_server(database_url, **released.SETTINGS)
    eventually(lambda: sql(database_url, "SELECT 1 FROM hourly_totals"))
    found = report(server)
    assert found
    for each in found:
        stream = server.stream(each["source"], each["detector"])
        benign = [score for score in stream.scores() if score["label"] == "benign"]
        flagged = sum(score["flagged"] is True and not score["late"] for score in benign)
        assert (each["scores"], each["measured_fpr"]["count"]) == (len(benign), flagged)
        oldest = stream.get("/history")["thresholds"][-1]
        assert each["periods"][0]["since"] == oldest["computed_at"]
