"""The time of day and the usual range, through storage and HTTP."""

from datetime import UTC, datetime, timedelta

import numpy as np
import pytest

from tests.support.oracle import oracle_threshold
from tests.support.simulate import benign


@pytest.fixture
def week(stream):
    """Eight days in which this hour and the next were always riskier. Today they are to come."""
    rng, now = np.random.default_rng(0), datetime.now(UTC).replace(minute=0, second=0)
    scores = [
        {"score": score, "id": f"{ago}-{n}", "observed_at": at.isoformat()}
        for ago in range(8 * 24 - 3, 0, -1)
        for n, score in enumerate(benign(rng, 100, 1.3 * (ago % 24 in (0, 23, 22))).tolist())
        for at in [now - timedelta(hours=ago, seconds=-30 * n)]
    ]
    stream.post_in(4_000, scores)
    return stream


def test_the_exported_window_gives_the_hours_threshold(week):
    record, window = week.get(), week.scores(window=True)
    assert (record["status"], record["basis"]) == ("certified", "time_of_day")
    assert record["n"] == len(window)
    assert record["threshold"] == oracle_threshold([each["score"] for each in window])
    assert len({each["observed_at"][11:13] for each in window}) == 1
    assert week.get(budget=0.02)["threshold"] == record["threshold"]

    highest = max(window, key=lambda each: each["score"])["id"]
    week.server.call("POST", "/v1/scores/remove", {"source": week.source, "ids": [highest]})
    assert highest not in [each["id"] for each in week.scores(window=True)]

    week.set_policy(time_of_day=False)
    assert week.get()["basis"] == "window"
    assert week.get()["threshold"] < record["threshold"]


def test_the_usual_range_spans_both_levels_and_the_first_days_alert_is_over(week):
    usual = week.get("/drift")["usual_range"]
    assert 2.5 < usual["median"]["high"] / usual["median"]["low"] < 5
    assert usual["p99"]["low"] < usual["p99"]["high"]
    assert "The usual range" in week.server.cli("drift", week.source).stdout
    assert week.post([0.002])["alerts"] == []
