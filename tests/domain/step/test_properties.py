"""What holds whatever happens to a stream, checked on seeded random stories."""

from dataclasses import replace
from datetime import timedelta

import numpy as np
import pytest

from tests.support.histories import restarted
from tests.support.oracle import oracle_threshold
from tests.support.simulate import Simulated, benign
from tests.support.stories import FLOOD

HOUR = 3_600


def random_policy(rng):
    return {
        "budget": float(rng.choice([0.01, 0.02, 0.1])),
        "confidence": float(rng.choice([0.9, 0.95, 0.99])),
        "window_size": int(rng.choice([500, 2_000, 10_000])),
        "max_age_seconds": int(rng.choice([5 * HOUR, 1_000 * HOUR])),
        "on_drift": str(rng.choice(["follow", "tighten"])),
        "loosest_threshold": [None, 0.5][rng.integers(2)],
        "min_recall": [None, 0.8][rng.integers(2)],
        "stale_after_seconds": 2 * HOUR,
    }


def story(rng, length=60):
    """Requests, each as the seconds of silence before it, its scores and its options."""
    shift, digits = 0, rng.choice([3, 15])
    for _ in range(length):
        if rng.random() < 0.08:
            shift = rng.choice([0, 0, 1.3, -2.3, FLOOD])
        silence = rng.choice([0, 3 * HOUR, 30 * HOUR], p=[0.9, 0.08, 0.02])
        scores = benign(rng, rng.choice([0, 1, 30, 300, 700]), shift).round(digits)
        options = rng.choice(
            [{}, {"attack": True}, {"age": timedelta(hours=2)}], p=[0.85, 0.05, 0.1]
        )
        yield int(silence), scores + 0.3 * ("attack" in options), options


def tell(stream, silence, scores, options):
    stream.now += timedelta(seconds=silence)
    return stream.post(scores, **options)


@pytest.mark.parametrize("seed", range(10))
def test_a_certified_threshold_is_scipys_on_the_scores_that_belong_in_the_window(seed):
    rng = np.random.default_rng(seed)
    policy, posted = random_policy(rng), []
    stream = Simulated(**policy)
    for silence, scores, options in story(rng):
        record = tell(stream, silence, scores, options)
        if "attack" not in options:
            posted += scores.tolist()
        window, bounds = stream.evidence.window, stream.state.published.bounds
        assert record.n == len(window) <= policy["window_size"]
        assert (window.seq > bounds.after).all()
        assert (window.time >= bounds.oldest_allowed.timestamp() * 1e6).all()
        assert (record.certified_fpr is not None) == (record.status == "certified")
        if record.status == "certified":
            expected = oracle_threshold(window.risk, policy["budget"], policy["confidence"])
            assert record.threshold == expected
            assert record.certified_fpr.upper_bound <= policy["budget"]
        if record.threshold is not None:
            assert record.threshold <= (policy["loosest_threshold"] or np.inf)
            assert not record.recall or record.recall.rate >= (policy["min_recall"] or 0)
    assert np.isin(window.risk, posted).all()


@pytest.mark.parametrize("seed", range(4))
def test_flag_below_mirrors_everything(seed):
    rng = np.random.default_rng(seed)
    policy = random_policy(rng)
    loosest = policy["loosest_threshold"] and -policy["loosest_threshold"]
    above = Simulated(**policy)
    below = Simulated(**policy | {"flag": "below", "loosest_threshold": loosest})
    for silence, scores, options in story(rng, 40):
        # Times one apart keep the order as sent, which a shuffle by content would not.
        options = {"split": 1} if "age" in options else options | {"split": 1}
        up = tell(above, silence, scores * 8, options)
        down = tell(below, silence, 0.0 - scores * 8, options)
        for field in ("version", "status", "reason", "n", "allowed", "recall", "alerts"):
            assert getattr(down, field) == getattr(up, field)
        assert down.threshold == (up.threshold and -up.threshold)
        opposite = {"up": "down", "down": "up", None: None}
        assert [(f.severity, f.direction) for f in below.state.published.findings] == [
            (f.severity, opposite[f.direction]) for f in above.state.published.findings
        ]
        assert below.state.published.summary.p99.current == (
            above.state.published.summary.p99.current.mirrored()
        )


def test_flag_below_saturates_at_zero():
    record = Simulated(flag="below").post([0.999] * 950 + [0.0] * 50)
    assert (record.threshold, record.alerts) == (0.0, ("blind",))


@pytest.mark.parametrize("scale", [1, 1e-320, 1.3e308])
@pytest.mark.parametrize("seed", range(2))
def test_the_state_survives_storage_exactly(seed, scale):
    rng = np.random.default_rng(seed)
    stream = Simulated(**random_policy(rng))
    for silence, scores, options in story(rng, 40):
        groups = rng.integers(-(2**63), 2**63, 50)[rng.integers(50, size=len(scores))]
        signed = np.where(scores < 0.002, scores - 1, scores)
        tell(stream, silence, signed * scale, options | {"groups": groups})
        assert restarted(stream).state == stream.state


@pytest.mark.parametrize("text", [None, "", "{", "[1, 2]", '[2, 1, {"drift": "x"}]', "[0, 1, {}]"])
def test_sums_in_another_format_are_dropped_and_the_rest_is_kept(text):
    stream = Simulated()
    stream.post([0.1])
    assert restarted(stream, sums=text).state == replace(stream.state, sums={})


def test_steps_that_wait_to_publish_reach_the_same_threshold(rng):
    eager, lazy = Simulated(), Simulated()
    for shift in [0] * 30 + [1.3] * 20:
        scores = benign(rng, 100, shift)
        eager.post(scores)
        lazy.post(scores, force=False)
    record = lazy.wait(seconds=5)
    assert record.version < eager.record.version
    assert (record.threshold, record.n) == (eager.record.threshold, eager.record.n)
