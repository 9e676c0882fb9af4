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


def test_a_rate_for_any_counts(server):
    rate = server.call("GET", "/v1/rate", count=7, total=500, daily_requests=40_000)
    assert (round(rate["high"], 4), rate["per_day"]["expected"]) == (0.0286, 560)
    assert server.call("GET", "/v1/rate", count=0, total=0)["rate"] is None
    assert "at most the total" in refused(server.http.get("/v1/rate?count=2&total=1"))
