import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import stats

from guardcal.stats.rates import Rate, per_day, rate_of


@settings(derandomize=True, deadline=None)
@given(st.integers(1, 10**6), st.floats(0, 1), st.sampled_from([0.5, 0.9, 0.95, 0.999]))
def test_a_rate_has_scipys_wilson_interval_and_exact_bound(total, share, confidence):
    count = round(share * total)
    rate = rate_of(count, total, confidence)
    test = stats.binomtest(count, total, alternative="less")
    wilson = stats.binomtest(count, total).proportion_ci(confidence, "wilson")
    assert (rate.low, rate.high) == pytest.approx(tuple(wilson), rel=1e-9)
    assert rate.upper_bound == pytest.approx(test.proportion_ci(confidence).high, abs=1e-9)


def test_seven_of_five_hundred_as_people_a_day():
    rate = rate_of(7, 500)
    assert [round(x, 4) for x in (rate.low, rate.high, rate.upper_bound)] == [
        0.0068,
        0.0286,
        0.0261,
    ]
    daily = per_day(rate, 40_000)
    assert (daily.expected, daily.low, daily.high) == pytest.approx((560, 272, 1144), abs=1)


def test_none_flagged_still_has_an_upper_bound():
    assert round(rate_of(0, 500).upper_bound, 3) == 0.006
    assert (round(rate_of(0, 97).upper_bound, 4), round(rate_of(0, 97).high, 3)) == (0.0304, 0.038)


def test_the_ends_are_exactly_zero_and_one():
    assert rate_of(0, 18).low == 0.0
    assert rate_of(18, 18).high == rate_of(18, 18).upper_bound == 1.0
    assert rate_of(0, 0) == Rate(0, 0, None, 0.0, 1.0, 1.0)
