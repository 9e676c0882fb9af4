from dataclasses import replace
from datetime import timedelta

import numpy as np
import pytest

from guardcal.domain.monitors.lateness import KIND, LATENESS, warns_until
from guardcal.domain.times import from_micros
from tests.support.feeds import SECOND, Watched, feed


def watched(*requests, minutes_apart=10):
    """Each request has 500 scores, of which this share is late."""
    watch = Watched(LATENESS)
    for number, share in enumerate(requests):
        scores = feed(np.zeros(500), first_seq=1 + 500 * number)
        arrived = np.full(500, number * minutes_apart * 60 * SECOND)
        watch.take(replace(scores, late=np.arange(500) < 500 * share, arrived=arrived))
        watch.through_storage()
    return watch


def verbs(watch):
    return [event.verb for event in watch.events]


@pytest.mark.parametrize(
    ("share", "until"), [(0.2, None), (0.21, from_micros(0) + timedelta(hours=1))]
)
def test_over_a_fifth_is_a_warning_at_once(share, until):
    assert warns_until(watched(share).sums[KIND]) == until


def test_it_is_an_alert_after_an_hour_and_no_sooner():
    assert verbs(watched(*[0.9] * 6)) == []
    watch = watched(*[0.9] * 7)
    assert LATENESS.facts(watch.sums[KIND], *watch.events) == {"count": 450, "total": 500}


def test_a_share_near_a_fifth_does_not_make_the_alert_flap():
    wavering = [0.9] * 7 + [0.15, 0.25] * 10
    assert verbs(watched(*wavering)) == ["raised"]
    assert verbs(watched(*wavering, 0.05)) == ["raised", "cleared"]


def test_a_daily_import_of_old_scores_is_no_alert():
    assert verbs(watched(1, 1, 1, minutes_apart=24 * 60)) == []
