from datetime import UTC, datetime, timedelta

import numpy as np
import pytest

from tests.support.oracle import oracle_threshold
from tests.support.problems import refused
from tests.support.server import eventually
from tests.support.simulate import benign


def test_148_scores_give_no_threshold_and_the_149th_gives_one(stream):
    record = stream.post(range(1, 149))
    assert (record["status"], record["threshold"], record["scores_needed"]) == (
        "warming_up",
        None,
        1,
    )
    assert (record["certified_fpr"], record["best_available"]["threshold"]) == (None, 148)
    record = stream.post([0.5])
    assert (record["status"], record["threshold"], record["allowed"]) == ("certified", 148, 0)
    assert record["certified_fpr"]["upper_bound"] <= 0.02


def test_the_scores_1_to_500_give_exactly_496(stream):
    record = stream.post(range(1, 501))
    assert (record["threshold"], record["warnings"], record["alerts"]) == (496, [], [])
    assert record["statement"] == (
        "Flag scores above 496.0: at most 2% of benign traffic like the last 500 scores is "
        "flagged, with 95% confidence."
    )
    assert stream.get() == record


def test_flag_below_mirrors_the_threshold(stream):
    stream.set_policy(flag="below")
    record = stream.post(range(1, 501))
    assert (record["threshold"], record["flag"]) == (5, "below")
    assert record["threshold_inclusive"] == float(np.nextafter(np.float32(5), np.float32(0)))


@pytest.mark.parametrize("score", [0.10000000149011612, 0.1, 0.99999999, 5e-324, -3e38])
def test_a_repeated_score_is_served_bit_for_bit_and_flagged_by_neither_form(stream, score):
    record = stream.post([score] * 149)
    assert record["threshold"] == score
    assert not score >= record["threshold_inclusive"]
    assert not np.float32(score) >= np.float32(record["threshold_inclusive"])


def test_a_threshold_past_float32_has_no_inclusive_form(stream):
    record = stream.post([1.7e308] * 75 + [-1.7e308] * 75)
    assert (record["threshold"], record["threshold_inclusive"]) == (1.7e308, None)


@pytest.mark.parametrize(
    ("scores", "threshold", "warnings"),
    [
        ([0.1] * 100 + [0.2] * 100, 0.2, ["tied_at_threshold"]),
        ([0.0] * 200, 0.0, ["constant_scores"]),
        ([0.001] * 950 + [1.0] * 50, 1.0, ["tied_at_threshold", "saturated"]),
    ],
)
def test_degenerate_scores_carry_a_warning(stream, scores, threshold, warnings):
    record = stream.post(scores)
    assert (record["threshold"], record["warnings"]) == (threshold, warnings)


def test_the_window_rolls_by_count(stream):
    stream.set_policy(window_size=300)
    scores = benign(np.random.default_rng(5), 900)
    record = stream.post_in(100, scores)
    assert (record["n"], record["threshold"]) == (300, oracle_threshold(scores[-300:]))


def test_the_background_loop_calibrates_with_no_one_waiting(stream):
    stream.call("POST", "/scores", {"scores": [0.5]})
    assert stream.get()["status"] == "warming_up"
    stream.call("POST", "/scores", {"scores": list(range(2, 501))})
    assert eventually(lambda: stream.get()["threshold"]) == 496


def test_scores_that_age_out_leave_the_last_threshold_held(stream):
    stream.post(range(1, 501))
    stream.set_policy(max_age_seconds=1)
    eventually(lambda: stream.get()["status"] == "held")
    record = stream.get()
    assert (record["threshold"], record["reason"], record["certified_fpr"], record["n"]) == (
        496,
        "too_few_scores",
        None,
        0,
    )


def test_attacks_give_recall_and_never_move_the_threshold(stream):
    stream.post(range(1, 501))
    record = stream.post([100, 496, 497, 9000], label="attack")
    assert (record["threshold"], record["n"]) == (496, 500)
    assert (record["recall"]["count"], record["recall"]["total"]) == (2, 4)


def test_two_model_versions_have_a_threshold_each(server, source):
    old, new = server.stream(source, "org/model@v1"), server.stream(source, "org/model@v2 β")
    old.post(range(1, 501))
    new.post(range(1001, 1501))
    assert (old.get()["threshold"], new.get()["threshold"]) == (496, 1496)
    detail = refused(server.stream(source).request("GET", "/threshold"), 404)
    assert "'org/model@v1', 'org/model@v2 β'" in detail


def test_a_read_creates_nothing(server, stream, source):
    for route in ("/threshold", "/history", "/interval", "/scores", "/policy", "/drift"):
        assert source in refused(stream.request("GET", route), 404)
    assert server.call("GET", "/v1/sources", source=source)["sources"] == []


@pytest.mark.parametrize("listing", [False, True])
def test_an_unchanged_threshold_is_a_304(server, stream, source, listing):
    path = f"/v1/thresholds?source={source}" if listing else f"{stream.path}/threshold"
    stream.post(range(1, 501))
    etag = server.http.get(path).headers["etag"]
    for sent in (etag, f"W/{etag}", f'"other", {etag}'):
        again = server.http.get(path, headers={"If-None-Match": sent})
        assert (again.status_code, again.content, again.headers["etag"]) == (304, b"", etag)
    stream.post([250])
    assert server.http.get(path, headers={"If-None-Match": etag}).status_code == 200


def test_a_what_if_uses_the_same_window_and_stores_nothing(stream):
    served = stream.post(range(1, 501))
    asked = stream.get(budget=0.1, confidence=0.99)
    assert asked["threshold"] == oracle_threshold(range(1, 501), 0.1, 0.99)
    too_strict = stream.get(budget=0.001)
    assert (too_strict["threshold"], too_strict["scores_needed"]) == (None, 2995 - 500)
    assert stream.get() == served


def test_history_gains_a_row_only_when_something_changes(stream):
    first = stream.post(range(1, 501))
    assert stream.post([1])["version"] == first["version"]
    second = stream.post([1000])
    assert (second["threshold"], second["version"]) == (497, first["version"] + 1)
    page = stream.get("/history", limit=1)
    assert page["thresholds"] == [second]
    assert stream.get("/history", limit=1, cursor=page["next_cursor"])["thresholds"] == [first]


def test_at_gives_what_was_served_then(stream):
    first, second = stream.post(range(1, 501)), stream.post([1000])
    just_before = datetime.fromisoformat(second["computed_at"]) - timedelta(microseconds=1)
    assert stream.get(at=just_before.isoformat()) == first
    assert stream.get(at=second["computed_at"]) == second
    long_ago = {"at": datetime(2001, 1, 1, tzinfo=UTC).isoformat()}
    assert "begins after" in refused(stream.request("GET", "/threshold", params=long_ago), 404)


@pytest.mark.parametrize("route", ["thresholds", "sources"])
def test_listings_page_in_name_order(server, source, route):
    names = ["B", "a", "a b", "é", "ü/1"]
    for name in reversed(names):
        server.stream(source, name).post([0.5])
    seen, query = [], {"source": source, "limit": 2}
    while query.get("cursor", True):
        page = server.call("GET", f"/v1/{route}", **query)
        seen += [item["detector"] for item in page[route]]
        query["cursor"] = page["next_cursor"]
    assert seen == names


def test_deleting_a_stream_frees_its_name_at_once(stream):
    stream.set_policy(budget=0.1)
    stream.post(range(1, 501))
    stream.call("DELETE", "")
    refused(stream.request("GET", "/threshold"), 404)
    record = stream.post([0.5])
    assert (record["n"], record["threshold"], record["budget"]) == (1, None, 0.02)
    assert len(stream.scores()) == 1
