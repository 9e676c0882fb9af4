from datetime import UTC, datetime, timedelta

import numpy as np
import pytest
from scipy import stats

from tests.support.problems import refused


def counts(rate):
    return rate["count"], rate["total"]


def test_the_measured_rate_leaves_out_the_scores_that_chose_the_threshold(stream):
    stream.post(range(1, 501))
    assert stream.get("/interval")["measured_fpr"] == {
        "count": 0,
        "total": 0,
        "rate": None,
        "low": 0,
        "high": 1,
        "upper_bound": 1,
    }
    stream.post([*range(1, 494), *range(600, 607)])
    found = stream.get("/interval", daily_requests=40_000)
    assert (counts(found["measured_fpr"]), found["window_fpr"]) == ((7, 500), None)
    assert found["per_day"] == pytest.approx({"expected": 560, "low": 272, "high": 1144}, abs=1)


@pytest.mark.parametrize(("flag", "benign", "caught"), [("above", 50, 2), ("below", 449, 1)])
def test_any_cutoff_gives_its_window_rate_and_recall(stream, flag, benign, caught):
    stream.set_policy(flag=flag)
    stream.post(range(1, 501))
    stream.post([10, 450, 451, 900], label="attack")
    found = stream.get("/interval", threshold=450)
    assert (counts(found["window_fpr"]), counts(found["recall"])) == ((benign, 500), (caught, 4))


@pytest.mark.parametrize(("flag", "p"), [("above", 0.99), ("below", 0.01)])
def test_the_p99_is_at_the_risky_end_with_scipys_interval(stream, flag, p):
    scores = np.random.default_rng(10).normal(size=1000)
    stream.set_policy(flag=flag)
    stream.post(scores)
    p99 = stream.get("/interval", confidence=0.9)["p99"]
    expected = stats.quantile_test(scores, p=p).confidence_interval(0.9)
    assert (p99["low"], p99["high"]) == tuple(expected)


def test_eight_scores_give_no_upper_end_for_the_p99(stream):
    stream.post(range(8))
    assert stream.get("/interval")["p99"]["high"] is None


def test_a_small_stratum_that_bears_the_flags_is_named_the_worst(stream):
    rng = np.random.default_rng(11)
    english = [{"score": s, "tags": {"language": "en"}} for s in rng.uniform(0, 0.1, 990)]
    portuguese = [{"score": s, "tags": {"language": "pt"}} for s in rng.uniform(0.8, 1, 10)]
    stream.post(english + portuguese)
    found = stream.get("/interval", by="language")
    assert found["worst"] == "pt"
    rates = {name: counts(rates["window_fpr"]) for name, rates in found["strata"].items()}
    assert rates == {"pt": (10, 10), "en": (2, 990)}


def test_a_tag_with_too_many_values_is_refused(stream):
    stream.post([{"score": i, "tags": {"user": str(i)}} for i in range(1001)])
    assert "at most 1,000" in refused(stream.request("GET", "/interval", params={"by": "user"}))


def post_applied(stream, scores, **applied):
    stream.call("POST", "/scores", {"scores": scores, **applied}, wait=True)


@pytest.mark.parametrize(("flag", "flagged"), [("above", 1 + 2), ("below", 2 + 0)])
def test_the_reported_rate_goes_by_what_the_guardrail_applied(stream, flag, flagged):
    stream.set_policy(flag=flag)
    post_applied(stream, [1, 2, 3])
    assert counts(stream.get("/interval")["reported_fpr"]) == (0, 0)
    post_applied(stream, [1, 2, 3, 4], applied_threshold=3)
    post_applied(stream, [{"score": 1, "group": "g"}, 2], applied_threshold=0)
    post_applied(stream, [-1e300, 0, 1e300], applied_threshold=None)
    post_applied(stream, [-9, 9], applied_threshold=0, label="attack")
    assert counts(stream.get("/interval")["reported_fpr"]) == (flagged, 9)
    (report,) = stream.server.call("GET", "/v1/report", source=stream.source)["streams"]
    assert counts(report["reported_fpr"]) == (flagged, 9)


@pytest.mark.parametrize("bad", ['"0.5"', "true", "1e999", "NaN", "[1]"])
def test_an_applied_threshold_must_be_a_finite_number_or_null(stream, bad):
    body = f'{{"scores": [1], "applied_threshold": {bad}}}'
    reply = stream.request(
        "POST", "/scores", content=body, headers={"Content-Type": "application/json"}
    )
    assert "applied_threshold" in refused(reply)


def test_groups_flagged_counts_each_group_once(stream):
    stream.post([*range(499), {"score": 999, "group": "before any threshold"}])
    stream.post([900, 901, 902, 1], group="loud")
    stream.post([1, 2], group="quiet")
    stream.post([950])
    assert counts(stream.get("/interval")["groups_flagged"]) == (1, 2)


def test_since_and_until_choose_scores_by_when_they_were_observed(stream):
    hour = datetime.now(UTC).replace(minute=0, second=0, microsecond=0) - timedelta(hours=6)

    def at(minutes):
        return (hour + timedelta(minutes=minutes)).isoformat()

    stream.post(range(500), observed_at=at(-5))
    for minutes in (10, 30, 90, 130, 150):
        stream.post(
            [1000 + minutes, 1, 2], observed_at=at(minutes), group=f"g{minutes}", tags={"t": "x"}
        )
    stream.post([5000], observed_at=at(40))  # Late, so it is not measured.
    found = stream.get("/interval", since=at(30), until=at(150), threshold=1100, by="t")
    assert (found["n"], found["p99"]["value"]) == (10, 5000)
    assert counts(found["measured_fpr"]) == counts(found["strata"]["x"]["measured_fpr"]) == (3, 9)
    assert (counts(found["window_fpr"]), counts(found["groups_flagged"])) == ((2, 10), (3, 3))
    assert counts(stream.get("/interval", until=at(30))["measured_fpr"]) == (1, 3)
    assert stream.get("/interval", since=at(151))["n"] == 0
    backwards = {"since": at(1), "until": at(0)}
    assert "before until" in refused(stream.request("GET", "/interval", params=backwards))


def test_since_and_until_choose_versions_of_history(stream):
    records = [stream.post(range(start, start + 200)) for start in (0, 200, 400, 600)]
    times = {"since": records[1]["computed_at"], "until": records[3]["computed_at"]}
    assert stream.get("/history", **times)["thresholds"] == [records[2], records[1]]


def test_a_rate_for_any_counts(server):
    rate = server.call("GET", "/v1/rate", count=7, total=500, daily_requests=40_000)
    assert (round(rate["high"], 4), rate["per_day"]["expected"]) == (0.0286, 560)
    assert server.call("GET", "/v1/rate", count=0, total=0)["rate"] is None
    assert "at most the total" in refused(server.http.get("/v1/rate?count=2&total=1"))
