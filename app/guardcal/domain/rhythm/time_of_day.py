"""The scores from this clock hour on earlier days, and whether they speak for today."""

from dataclasses import dataclass
from functools import reduce

import numpy as np
from scipy.special import bdtrc

from guardcal.domain.rhythm.floods import beyond, flooded
from guardcal.domain.rhythm.hours import HourIndex, ReadSeqs, Span, sampled
from guardcal.domain.scores import Window
from guardcal.domain.times import HOUR_MICROS
from guardcal.stats.certificate import allowed_outliers
from guardcal.stats.drift.ranks import Ruler
from guardcal.stats.drift.shares import CLEARLY, Profile, excess, profile_of

DAYS, FEWEST_DAYS = 7, 3
"""With fewer than three, no day could be told from the rest."""
PER_DAY = 1_200
"""Five weekdays of this many certify nearly as tightly as a full window."""

_FAR_ABOVE = 0.001
"""The p-value at which a day has over three times the usual share past the 98th percentile."""
_BELOW = 2.5
"""In standard errors. Leaving out a day that is low by chance costs only a little recall."""
_HINT = 0.5
"""In standard errors: enough to prefer the hour, on a stream that is known to have a rhythm."""
_OWNS = 3
"""How many times the other days' share of the highest scores one day may have."""
_NEWEST = 200
"""Today's scores that are held against their hours. A large fall shows within 40 of them."""


@dataclass(frozen=True)
class HourPool:
    """One clock hour's scores from the earlier days that count."""

    window: Window
    spans: tuple[Span, ...]
    profile: Profile


def pool_for(
    hour: int, hours: HourIndex, read: ReadSeqs, budget: float, highest: Ruler, tighten: bool
) -> HourPool | None:
    """None with too few days. `highest` is the riskiest level that counts as normal.

    Flooded scores are left out and, under `tighten`, so are any that are clearly past that level.
    """

    def doubtful(scores: Window) -> bool:
        return flooded(scores.risk, highest) or (tighten and beyond(scores.risk, highest))

    known = hours.spans()
    spans = [known[then] for day in range(DAYS, 0, -1) if (then := hour - 24 * day) in known]
    if len(spans) < FEWEST_DAYS:
        return None
    days = {s: day for s, day in zip(spans, sampled(spans, PER_DAY, read), strict=True) if len(day)}
    days = {span: day for span, day in days.items() if not doubtful(day)}
    if len(days) >= FEWEST_DAYS:
        days = _like_the_median_day(days)
        days.pop(_day_dominating_the_top(days, budget), None)
    if len(days) < FEWEST_DAYS:
        return None
    window = reduce(Window.then, days.values())
    # What is too slight to show in any one day may still show in all of them.
    return None if doubtful(window) else HourPool(window, tuple(days), profile_of(window.risk))


def _like_the_median_day(days: dict[Span, Window]) -> dict[Span, Window]:
    """Without a flood's day and, if enough are left, without a quiet weekend's."""
    profiles = [profile_of(day.risk) for day in days.values()]
    cut = np.sort([each.cuts[-1] for each in profiles])[(len(days) - 1) // 2]
    passing = {span: int(np.count_nonzero(day.risk > cut)) for span, day in days.items()}
    days = {
        span: day
        for span, day in days.items()
        if not passing[span] or bdtrc(passing[span] - 1, len(day), 0.06) >= _FAR_ABOVE
    }
    everyone = profile_of(np.concatenate([day.risk for day in days.values()]))
    usual = {s: day for s, day in days.items() if excess(day.risk, everyone)[0] > -_BELOW}
    return usual if len(usual) >= FEWEST_DAYS else days


def _day_dominating_the_top(days: dict[Span, Window], budget: float) -> Span:
    """A day that has so many of the highest scores that it alone would set a threshold.

    A flood too small to stand out from the median day can still do that. Gives (0, 0) for none.
    """
    risk = np.concatenate([day.risk for day in days.values()])
    top = (allowed_outliers(len(risk), budget, 0.5) or 0) + 1
    cut = np.partition(risk, -top)[-top]
    highest = int(np.count_nonzero(risk >= cut))
    for span, day in days.items():
        own, share = int(np.count_nonzero(day.risk >= cut)), len(day) / len(risk)
        stands_out = own * (1 - share) > _OWNS * (highest - own) * share
        # A quiet hour has too few high scores for any test, but three from one day will do.
        if stands_out and (bdtrc(own - 1, highest, share) < 0.01 or own == highest >= 3):
            return span
    return 0, 0


def riskier(pool: Window, pool_size: int, window: Window, window_size: int, rhythmic: bool) -> bool:
    """Whether the hour is riskier than the window. The sizes are effective ones.

    On steady traffic, the looser of two thresholds would only cost recall, so it takes strong
    evidence. Once a stream is known to have a rhythm, a hint is enough.
    """
    errors = excess(pool.risk, profile_of(window.risk, window_size), pool_size)
    return bool(errors.max() > (_HINT if rhythmic else CLEARLY))


def fallen(recent: Window, profiles: dict[int, Profile]) -> bool:
    """Whether the newest scores are clearly lower than their own hours were on earlier days.

    Then the detector or the traffic has changed, and those days are out of date.
    """
    newest, gap, variance = recent.newest(_NEWEST), np.zeros(3), np.zeros(3)
    for hour, profile in profiles.items():
        risk = newest.risk[newest.time // HOUR_MICROS == hour]
        gap += len(risk) * profile.shares - profile.passing(risk)
        variance += (
            len(risk) * profile.shares * (1 - profile.shares) * (1 + len(risk) / profile.size)
        )
    return bool((gap > CLEARLY * np.sqrt(variance)).any())
