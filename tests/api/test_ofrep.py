"""OFREP, through OpenFeature's own provider. That has no bulk call, so bulk is plain HTTP."""

from urllib.parse import quote

import pytest
from openfeature import api
from openfeature.contrib.provider.ofrep import OFREPProvider
from openfeature.evaluation_context import EvaluationContext

FLAGS = "/ofrep/v1/evaluate/flags"
REASONS = {"STATIC", "TARGETING_MATCH", "SPLIT", "DISABLED", "UNKNOWN"}
"""All that OFREP 0.3 allows."""


@pytest.fixture
def engine():
    return "sqlite"


@pytest.fixture
def evaluate(keyed_server, source):
    headers = {"Authorization": f"Bearer {keyed_server.new_key(['read'], [source])['key']}"}
    api.set_provider_and_wait(
        OFREPProvider(keyed_server.url, headers_factory=lambda: headers, timeout=60)
    )
    yield lambda key, target=source: api.get_client().get_float_details(
        key, -1.0, EvaluationContext(target, {"plan": "ignored"})
    )
    api.clear_providers()


@pytest.mark.parametrize("detector", ["default", "meta-llama/Prompt-Guard-2@v2", "é model:a+b"])
def test_the_provider_reads_a_certified_threshold(keyed_server, source, evaluate, detector):
    record = keyed_server.stream(source, detector).post(range(1, 501))
    details = evaluate(detector)
    assert (details.error_code, details.value) == (None, 496.0)
    assert (details.reason, details.variant) == ("TARGETING_MATCH", "certified")
    fields = ("status", "flag", "version", "budget", "confidence", "threshold_inclusive", "mode")
    assert details.flag_metadata == {name: record[name] for name in fields}


@pytest.mark.parametrize("threshold", [0, 1, -3, 1e22, 5e-324, 0.10000000149011612])
def test_any_threshold_arrives_as_the_same_float(keyed_server, source, evaluate, threshold):
    stream = keyed_server.stream(source)
    stream.post([0.5])
    stream.call("PUT", "/pin", {"threshold": threshold})
    details = evaluate("default")
    assert (details.error_code, details.variant, details.value) == (None, "pinned", threshold)


def test_a_detector_with_url_syntax_in_it_is_read_once_escaped(keyed_server, source, evaluate):
    keyed_server.stream(source, "a?b#c%20").post(range(1, 501))
    assert evaluate(quote("a?b#c%20")).value == 496


def test_with_no_threshold_the_callers_default_applies(keyed_server, source, evaluate):
    keyed_server.stream(source).post([0.5])
    details = evaluate("default")
    assert (details.error_code, details.value, details.variant) == (None, -1, "warming_up")


def test_each_failure_gives_the_default_and_its_own_code(keyed_server, source, evaluate):
    keyed_server.stream(source, "v1").post(range(1, 501))
    found = [
        evaluate("v2"),
        evaluate("x" * 201),
        evaluate("v1", None),
        evaluate("v1", "not a source"),
        evaluate("v1", "someone-else"),
    ]
    assert {details.value for details in found} == {-1}
    assert [details.error_code.value for details in found] == [
        "FLAG_NOT_FOUND",
        "FLAG_NOT_FOUND",
        "TARGETING_KEY_MISSING",
        "INVALID_CONTEXT",
        "GENERAL",
    ]
    assert "'v1'" in found[0].error_message


def test_bulk_gives_one_sources_detectors_and_a_304_until_one_changes(keyed_server, source):
    def post(path=FLAGS, **headers):
        body = {"context": {"targetingKey": source}}
        return keyed_server.http.post(path, json=body, headers=headers)

    assert post().json() == {"flags": []}
    keyed_server.stream(source, "a/b").post(range(1, 501))
    keyed_server.stream(source, "new").post([0.5])
    first = post()
    certified, warming = flags = first.json()["flags"]
    assert flags == [post(f"{FLAGS}/{key}").json() for key in ("a/b", "new")]
    assert (type(certified["value"]), "value" in warming) == (float, False)
    for flag in flags:
        assert flag["reason"] in REASONS
        assert {type(value) for value in flag["metadata"].values()} <= {str, int, float}

    known = {"If-None-Match": first.headers["ETag"]}
    keyed_server.stream(f"{source}-other").post([0.5])
    assert (post(**known).status_code, post(**known).content) == (304, b"")
    keyed_server.stream(source, "new").call("PUT", "/pin", {"threshold": 0.25})
    assert post(**known).json()["flags"][1]["value"] == 0.25


@pytest.mark.parametrize(
    ("body", "code"),
    [
        (b"{", "PARSE_ERROR"),
        (b"\xff", "PARSE_ERROR"),
        (b"[" * 5000, "PARSE_ERROR"),
        (b'{"context": {"targetingKey": "\\ud800"}}', "PARSE_ERROR"),
        (b"", "TARGETING_KEY_MISSING"),
        (b'{"context": {"targetingKey": ""}}', "TARGETING_KEY_MISSING"),
        (b"[]", "INVALID_CONTEXT"),
        (b'{"context": 1}', "INVALID_CONTEXT"),
        (b'{"context": {"targetingKey": NaN}}', "INVALID_CONTEXT"),
        (b'{"context": {"targetingKey": ["a"]}}', "INVALID_CONTEXT"),
    ],
    ids=lambda value: repr(value)[:40],
)
def test_a_bad_request_gets_ofreps_own_error(keyed_server, body, code):
    for path, more in (FLAGS, {}), (f"{FLAGS}/v1", {"key": "v1"}):
        headers = {"Content-Type": "application/json"}
        reply = keyed_server.http.post(path, content=body, headers=headers)
        error = reply.json()
        assert error.pop("errorDetails")
        assert (reply.status_code, error) == (400, {"errorCode": code, **more})


def test_bulk_takes_the_hints_that_follow_a_change_event(keyed_server, source):
    keyed_server.stream(source).post(range(1, 501))
    body = {"context": {"targetingKey": source}}
    for modified in 1771622898, "2026-02-20T21:28:18Z":
        hints = {"flagConfigEtag": '"abc"', "flagConfigLastModified": modified}
        assert keyed_server.call("POST", FLAGS, body, **hints)["flags"][0]["value"] == 496
