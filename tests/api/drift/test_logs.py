import pytest

from tests.support.problems import refused

SATURATED = [0.001] * 140 + [1.0] * 10


def pages(server, field, **query):
    found = [server.call("GET", f"/v1/{field}", **query)]
    while cursor := found[-1]["next_cursor"]:
        found.append(server.call("GET", f"/v1/{field}", cursor=cursor, **query))
    return [page[field] for page in found]


def test_alerts_are_listed_newest_first_by_filter_and_by_page(server, source):
    detectors = [f"{source} é/{n}" for n in range(3)]
    for detector in detectors:
        server.stream(source, detector).post(SATURATED)
    server.stream(f"{source}-2", detectors[0]).post(SATURATED)
    server.stream(source, detectors[1]).call("PUT", "/pin", {"threshold": 0.5})

    def listed(**query):
        found = pages(server, "alerts", **query)
        return [[detectors.index(alert["detector"]) for alert in page] for page in found]

    assert listed(source=source) == listed(source=source, limit=3) == [[2, 1, 0]]
    assert listed(source=source, limit=2) == [[2, 1], [0]]
    assert listed(source=source, state="firing", limit=1) == [[2], [0]]
    assert listed(source=source, state="resolved") == [[1]]
    assert listed(detector=detectors[0]) == [[0, 0]]
    assert listed(source=source.upper()) == [[]]


def test_an_alert_that_came_and_went_between_two_polls_is_still_listed(server, source):
    stream = server.stream(source, "a/b c")
    stream.post(SATURATED)
    stream.call("PUT", "/pin", {"threshold": 0.5})
    stream.call("DELETE", "/pin")
    again, ended = stream.alerts()
    assert (again["kind"], again["state"], again["resolved_at"]) == ("blind", "firing", None)
    assert (ended["kind"], ended["state"], ended["severity"]) == ("blind", "resolved", "critical")
    assert again["url"] == f"{server.url}/streams/{source}?detector=a%2Fb+c"
    stream.call("DELETE", "")
    assert stream.alerts(state="firing") == []


def test_events_say_who_changed_what(keyed_server, source):
    stream = keyed_server.stream(source)
    stream.post([0.1, {"score": 0.2, "id": "private-id", "group": "private-name"}])
    erase = {"source": source, "ids": ["private-id"], "group": "private-name"}
    with keyed_server.client(keyed_server.new_key(["admin"], name="on-call")["key"]) as http:
        for method, path, body in [
            ("PATCH", f"{stream.path}/policy", {"budget": 0.05}),
            ("PUT", f"{stream.path}/pin", {"threshold": 0.5, "note": "launch"}),
            ("DELETE", f"{stream.path}/pin", None),
            ("POST", f"{stream.path}/baseline", None),
            ("POST", "/v1/scores/remove", {**erase, "dry_run": True}),
            ("POST", "/v1/scores/remove", erase),
            ("DELETE", stream.path, None),
        ]:
            http.request(method, path, json=body).raise_for_status()
    newer, older = pages(keyed_server, "events", source=source, limit=4)
    events = {event["kind"]: event for event in reversed(newer + older)}
    assert len(newer + older) == len(events)
    assert list(events) == ["policy", "pin", "unpin", "removal", "deletion"]
    assert {(e["actor"], e["detector"]) for e in events.values()} == {("on-call", "default")}
    assert events["policy"]["detail"]["changes"] == {"budget": 0.05}
    assert events["pin"]["detail"] == {"threshold": 0.5, "note": "launch", "expires_at": None}
    assert events["removal"]["detail"]["removed"] == 1
    assert "private" not in str(events)
    assert pages(keyed_server, "events", source=source, detector="another") == [[]]


@pytest.mark.parametrize("route", ["/v1/alerts", "/v1/events"])
def test_a_listing_refuses_what_it_does_not_understand(server, route):
    for name, value in {"state": "open", "cursor": "x", "limit": 0, "sorce": "a"}.items():
        assert name in refused(server.http.get(route, params={name: value}))
