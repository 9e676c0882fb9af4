"""Shorthand for telling a simulated stream's story."""

from guardcal.text import advice
from tests.support.simulate import Simulated, benign

FLOOD = 10
"""A shift, in logits, that takes every score far past the threshold."""


def settled(rng, **policy):
    """A stream with a frozen baseline and a certified threshold."""
    stream = Simulated(**policy)
    run(stream, rng, 3_000, size=500)
    assert (stream.record.status, stream.record.alerts) == ("certified", ())
    return stream


def run(stream, rng, n, shift=0.0, size=50):
    """The record after each request."""
    return [stream.post(benign(rng, size, shift)) for _ in range(n // size)]


def run_censored(stream, rng, n, size=250):
    """The same, from a guardrail that posts only what it allowed."""
    requests = (benign(rng, size) for _ in range(n // size))
    return [stream.post(scores[scores <= stream.record.threshold]) for scores in requests]


def finding(stream, kind):
    return next(found for found in stream.state.published.findings if found.kind == kind)


def summary(stream, kind):
    return advice.summary(stream.name, finding(stream, kind))


def episodes(records, kind):
    """Whether the alert was firing, with repeats dropped."""
    firing = [kind in record.alerts for record in records]
    return [now for before, now in zip([None, *firing], firing, strict=False) if now != before]
