import math

import numpy as np
import pytest

from guardcal.text.advice import summary
from tests.domain.monitors.test_not_applied import each_minute
from tests.support.simulate import NAME, Simulated, benign


@pytest.mark.parametrize("flag", ["above", "below"])
@pytest.mark.parametrize(
    ("sent", "fact", "words"),
    [(0.5, 0.5, "0.5 instead of the served threshold"), (math.inf, None, "no threshold")],
)
def test_the_alert_gives_the_value_as_the_guardrail_sent_it(flag, sent, fact, words):
    stream, rng = Simulated(flag=flag), np.random.default_rng(1)
    stream.post(benign(rng, 500))
    each_minute(stream, rng, 16, lambda: sent)
    (finding,) = stream.published.findings
    assert (finding.facts["applied"], "risk" in finding.facts) == (fact, False)
    assert f"applying {words} since 2026-01-01 00:01 UTC, which affects 100%" in summary(
        NAME, finding
    )
