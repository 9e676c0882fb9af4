import json
from datetime import UTC, datetime, timedelta

import pytest

from tests.support.problems import refused

JSON = {"Content-Type": "application/json"}
TOMORROW = (datetime.now(UTC) + timedelta(days=1)).isoformat()
NOT_NUMBERS = ["NaN", "Infinity", "-Infinity", "1e999", '"NaN"', '"0.5"', "true", "null", "[1]"]


@pytest.fixture
def engine():
    """Bad input is refused before it reaches a database."""
    return "sqlite"


def refusal_of(stream, body, status=422):
    """Why this post was refused. It must not even have created the stream."""
    detail = refused(stream.request("POST", "/scores", content=body, headers=JSON), status)
    refused(stream.request("GET", "/scores"), 404)
    return detail


@pytest.mark.parametrize("bad", [*NOT_NUMBERS, pytest.param("9" * 400, id="huge integer")])
def test_what_is_not_a_finite_number_is_refused_by_position(stream, bad):
    bare = refusal_of(stream, f'{{"scores": [0.1, 0.2, {bad}]}}')
    assert bare.startswith("scores[2]: must be a finite number")
    inside = refusal_of(stream, f'{{"scores": [0.1, {{"score": {bad}}}]}}')
    assert inside.startswith("scores[1].score: must be a finite number")


@pytest.mark.parametrize(
    ("fields", "cause"),
    [
        ({"observed_at": "2026-01-01T09:00:00"}, "observed_at: needs a UTC offset"),
        ({"observed_at": TOMORROW}, "is in the future"),
        ({"observed_at": "0001-01-01T00:00:00+14:00"}, "is before 1970"),
        ({"observed_at": "9999-12-31T23:59:59-14:00"}, "is in the future"),
        ({"observed_at": "yesterday"}, "observed_at: "),
        ({"observed_at": 1700000000}, "observed_at: "),
        ({"observed_at": "2026"}, "observed_at: "),
        ({"observed_at": "20260101"}, "observed_at: "),
        ({"id": ""}, "id: "),
        ({"id": 7}, "id: "),
        ({"id": "x" * 201}, "id: must be at most 200"),
        ({"id": "a\0b"}, "id: must not contain NUL"),
        ({"group": "x" * 201}, "group: must be at most 200"),
        ({"group": "\0"}, "group: must not contain NUL"),
        ({"tags": {str(i): "v" for i in range(9)}}, "the limit is 8"),
        ({"tags": {"k": "x" * 201}}, "at most 200"),
        ({"tags": {"k\0": "v"}}, "must not contain NUL"),
        ({"tags": {"k": 1}}, "tags.k: "),
        ({"label": "safe"}, "'benign' or 'attack'"),
        ({"text": "a prompt"}, "text: is not a known field"),
    ],
    ids=lambda value: str(value)[:16],
)
def test_a_bad_field_is_named_with_its_position(stream, fields, cause):
    detail = refusal_of(stream, json.dumps({"scores": [0.1, {"score": 0.2, **fields}]}))
    assert detail.startswith("scores[1].")
    assert cause in detail


@pytest.mark.parametrize(
    ("body", "cause"),
    [
        (b"", "not valid JSON"),
        (b'{"scores": [0.1', "not valid JSON"),
        (b'{"scores": [{"score": 1, "id": "\xff"}]}', "not valid JSON"),
        (b'{"scores": [{"score": 1, "id": "\\ud800"}]}', "not valid JSON"),
        (b"[0.1]", "body: "),
        (b"{}", "scores: is required"),
        (b'{"scores": []}', "scores: "),
        (b'{"scores": [{}]}', "scores[0].score: is required"),
        (b'{"scores": [1], "detector": "v2"}', "detector: is not a known field"),
    ],
)
def test_a_malformed_body_is_explained(stream, body, cause):
    assert cause in refusal_of(stream, body)


def test_more_than_100000_scores_are_refused(stream):
    assert "the limit is 100,000" in refusal_of(stream, json.dumps({"scores": [0] * 100_001}), 413)


def test_a_misspelt_parameter_cannot_write_to_the_wrong_stream(stream):
    reply = stream.request("POST", "/scores", params={"detecter": "v2"}, json={"scores": [1]})
    assert "detecter: is not a query parameter here. It takes: " in refused(reply)
    refused(stream.request("GET", "/scores"), 404)


@pytest.mark.parametrize("source", ["-a", "a b", "é", "a%0A", "a%00", "x" * 129])
def test_a_bad_source_name_says_what_is_allowed(server, source):
    reply = server.http.post(f"/v1/sources/{source}/scores", json={"scores": [1]})
    assert "source: must be 1-128 of" in refused(reply)


@pytest.mark.parametrize("detector", ["", "a\nb", "a\0", "x" * 201])
def test_a_bad_detector_name_is_refused(server, source, detector):
    reply = server.stream(source, detector).request("POST", "/scores", json={"scores": [1]})
    assert refused(reply).startswith("detector: ")


@pytest.mark.parametrize(
    ("route", "name", "value"),
    [
        ("/threshold", "budget", "0"),
        ("/threshold", "budget", "2"),
        ("/threshold", "confidence", "nan"),
        ("/threshold", "at", "2026-01-01T00:00:00"),
        ("/threshold", "at", "2026"),
        ("/threshold", "at", "0001-01-01T00:00:00+14:00"),
        ("/interval", "threshold", "inf"),
        ("/interval", "by", "\0"),
        ("/history", "limit", "0"),
        ("/history", "cursor", "nonsense"),
        ("/scores", "cursor", "é"),
    ],
)
def test_a_bad_query_parameter_is_named(stream, route, name, value):
    stream.post([0.5])
    assert refused(stream.request("GET", route, params={name: value})).startswith(f"{name}: ")


def test_an_unknown_route_or_method_is_a_problem_too(server, stream):
    assert "/docs" in refused(server.http.get("/v1/nothing"), 404)
    assert "/docs" in refused(stream.request("PUT", "/threshold"), 405)


def test_a_new_source_on_every_post_stops_at_the_stream_limit(start_server, new_database):
    server = start_server(new_database("postgres"), max_streams=3)
    replies = [
        server.stream(f"s{i}").request("POST", "/scores", json={"scores": [1]}) for i in range(6)
    ]
    assert [reply.status_code for reply in replies[:3]] == [200] * 3
    assert all("limit of 3 streams" in refused(reply, 409) for reply in replies[3:])
    refused(server.stream("s9").request("PATCH", "/policy", json={"budget": 0.1}), 409)
    assert server.stream("s0").post([2])["n"] == 2
    server.stream("s1").call("DELETE", "")
    assert server.stream("s5").post([1])["n"] == 1
