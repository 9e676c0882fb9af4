"""Streams that have each been through one incident, for `freeze_databases --incidents`."""

import numpy as np

from tests.support.simulate import benign
from tests.support.stories import FLOOD

REQUEST = 250


def traffic(rng, n, shift=0.0):
    """Rounded to six digits, so that the stored files compress."""
    return np.array([float(f"{score:.6g}") for score in benign(rng, n, shift)])


def settle(stream, rng, **policy):
    """Enough steady traffic to freeze the baseline."""
    if policy:
        stream.set_policy(**policy)
    expect(stream.post_in(500, traffic(rng, 2_500)), "certified")


def expect(record, status, *alerts):
    """Stop, rather than store a stream that is not in the state that its name says."""
    assert record["status"] == status, record
    assert set(alerts) <= set(record["alerts"]) if alerts else not record["alerts"], record


def censored_firing(stream, rng):
    """A guardrail that posts only what it allowed."""
    settle(stream, rng)
    record = stream.get()
    for _ in range(40):
        scores = traffic(rng, REQUEST)
        record = stream.post(scores[scores <= record["threshold"]])
        if "censored_feed" in record["alerts"]:
            break
    expect(record, "held", "censored_feed")


def censored_mended(stream, rng):
    censored_firing(stream, rng)
    expect(stream.post_in(REQUEST, traffic(rng, 2_000)), "certified")


def flood_held(stream, rng):
    settle(stream, rng, on_drift="tighten")
    expect(stream.post_in(REQUEST, traffic(rng, 750, FLOOD)), "held", "median_drift")


def flood_past(stream, rng):
    """Normal traffic is back, and the alert is still open."""
    flood_held(stream, rng)
    assert "median_drift" in stream.post_in(REQUEST, traffic(rng, 1_000))["alerts"]


def flood_past_accepted(stream, rng):
    flood_past(stream, rng)
    stream.call("POST", "/baseline")
    assert "median_drift" not in stream.post_in(REQUEST, traffic(rng, 500))["alerts"]


def drift_followed(stream, rng):
    """The threshold has followed a shift, and the breach that the shift caused is still open."""
    settle(stream, rng)
    record = stream.post_in(REQUEST, traffic(rng, 750, 2))
    expect(record, "certified", "median_drift", "budget_breach")


def abuser(stream, rng):
    """900 users, and one more whose ten scores become the threshold."""
    scores = traffic(rng, 900).tolist()
    stream.post({"score": score, "group": f"user-{n}"} for n, score in enumerate(scores))
    record = stream.post([0.99999] * 10, group="abuser")
    assert record["threshold"] == 0.99999, record


def failed_detector(stream, rng):
    settle(stream, rng)
    record = stream.post_in(100, np.zeros(400))
    assert record["threshold"] == 0, record


def attacks_missed(stream, rng):
    threshold = stream.post(traffic(rng, 600))["threshold"]
    stream.post(np.minimum(traffic(rng, 30), threshold), label="attack")


def flood_removed(stream, rng):
    """A flood that was removed by its ids."""
    settle(stream, rng)
    flood = [{"score": s, "id": f"f{n}"} for n, s in enumerate(traffic(rng, 500, FLOOD).tolist())]
    stream.post_in(REQUEST, flood)
    criteria = {"source": stream.source, "ids": [score["id"] for score in flood]}
    assert stream.server.call("POST", "/v1/scores/remove", criteria)["removed"] == len(flood)
    expect(stream.post(traffic(rng, REQUEST)), "certified")


STORIES = (
    censored_firing,
    censored_mended,
    flood_held,
    flood_past,
    flood_past_accepted,
    drift_followed,
    abuser,
    failed_detector,
    attacks_missed,
    flood_removed,
)


def fill(server):
    """A stream for each story, named after it."""
    for seed, story in enumerate(STORIES):
        story(server.stream(story.__name__.replace("_", "-")), np.random.default_rng(seed))
