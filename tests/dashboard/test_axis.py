import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.special import expit

from guardcal.web.dashboard.axis import MAX_TICKS, axis_for, axis_over

rng = np.random.default_rng(0)
finite = st.floats(allow_nan=False, allow_infinity=False)


@pytest.mark.parametrize(
    ("scores", "scale", "tick"),
    [
        (expit(rng.normal(-10.4, 1.2, 2_000)), "log scale", "0.00001"),
        (expit(rng.normal(9, 1, 2_000)), "logit scale", "0.9999"),
        (np.append(expit(rng.normal(-6, 2, 2_000)), [0, 1] * 20), "logit scale", "0.5"),
        (rng.normal(-6, 1.2, 2_000), "linear scale", "\N{MINUS SIGN}6"),
        (rng.uniform(0, 1, 2_000), "linear scale", "0.4"),
        (rng.lognormal(4, 1.5, 2_000), "log scale", "1,000"),
        (-rng.lognormal(0, 2, 2_000), "log scale", "\N{MINUS SIGN}0.1"),
    ],
)
def test_the_middle_half_of_the_scores_gets_room(scores, scale, tick):
    axis = axis_for(scores)
    lower, upper = axis.places(np.quantile(scores, [0.25, 0.75]))
    assert axis.name == scale
    assert upper - lower > 0.13
    assert tick in [text for _, text in axis.ticks]


@pytest.mark.filterwarnings("error")
@settings(derandomize=True, deadline=None, max_examples=200)
@given(st.lists(finite, min_size=1) | st.lists(st.floats(0, 1), min_size=1), st.booleans())
def test_any_scores_keep_their_order_and_land_on_the_plot(values, whole):
    scores = np.sort(values)
    axis = axis_over(scores) if whole else axis_for(scores)
    places = axis.places(scores)
    assert ((places > 0) & (places < 1)).all()
    assert (np.diff(places) >= 0).all()
    labels = [text for _, text in axis.ticks]
    assert 1 <= len(set(labels)) == len(labels) <= MAX_TICKS + 2
