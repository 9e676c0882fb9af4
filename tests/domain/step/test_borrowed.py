from functools import partial

import numpy as np
import pytest
from scipy.stats import norm

from guardcal.domain.calibration.choosing.lending import offers_from
from guardcal.domain.calibration.state import Stream
from guardcal.stats.borrowing import Loan
from guardcal.workflows import rehearse
from tests.support.simulate import Simulated


@pytest.mark.parametrize("flagged", [1e-6, 0.0005, 0.002, 0.01])
def test_an_honest_feed_is_not_taken_for_censored_whatever_it_borrows(monkeypatch, flagged):
    monkeypatch.setattr(rehearse, "Stream", partial(Stream, loan=Loan(norm.isf(flagged), 0.1)))
    for seed in range(3):
        stream, rng = Simulated(budget=0.001), np.random.default_rng(seed)
        records = [stream.post(rng.normal(size=size)) for size in [5] * 10 + [200] * 20]
        assert [records[0].status, records[-1].status] == ["borrowed", "certified"]
        assert not any("censored_feed" in record.alerts for record in records)


def test_a_sibling_that_is_held_or_alerting_offers_nothing_unless_it_is_only_quiet():
    stream, rng = Simulated(), np.random.default_rng(0)

    def lends():
        return offers_from(stream.published, stream.evidence) is not None

    stream.post(rng.normal(size=500))
    assert lends()
    stream.set_policy(strictest_threshold=9)
    assert (stream.record.status, stream.record.alerts, lends()) == ("held", (), False)
    stream.set_policy(strictest_threshold=None)
    assert lends()
    stream.wait(days=4)
    assert (stream.record.status, stream.record.alerts, lends()) == ("certified", ("stale",), True)
    stream.post(rng.normal(2, size=1_000))
    assert (stream.record.status, bool(stream.record.alerts), lends()) == ("certified", True, False)
