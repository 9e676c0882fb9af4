"""A profanity detector's scores on English and German quotations."""

import numpy as np
import pytest

from tests.support.needs import shared_data
from tests.support.oracle import oracle_threshold


def shuffled(language, rng):
    path = shared_data(f"profanity-{language}.csv")
    return rng.permutation(np.loadtxt(path, delimiter=",", skiprows=1, usecols=1))


def test_english_raises_nothing_and_german_after_it_is_followed(stream, rng):
    english, german = shuffled("en", rng), shuffled("de", rng)
    on_english = stream.post_in(1_000, english)["threshold"]
    assert stream.alerts() == []
    assert np.mean(english > on_english) <= 0.02
    assert np.mean(german > on_english) == pytest.approx(0.057, abs=0.01)

    assert "p99_drift" in stream.post_in(500, german[:2_000])["alerts"]
    record = stream.post_in(1_000, german[2_000:6_000])
    assert record["status"] == "certified"
    assert record["threshold"] == oracle_threshold([r["score"] for r in stream.scores(window=True)])
    assert np.mean(german[6_000:] > record["threshold"]) <= 0.02
    rate = stream.get("/drift")["baseline_threshold_fpr"]
    assert rate["low"] > 0.02
