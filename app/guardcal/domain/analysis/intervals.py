"""Rates and quantiles of a stream's recent scores, overall and by tag."""

from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from guardcal.domain.calibration.window import Bounds, gathered
from guardcal.domain.errors import InvalidInputError
from guardcal.domain.policy import Flag, mirror
from guardcal.domain.scores import NO_GROUP, UNMEASURED, Scores, Window
from guardcal.stats.arrays import Bools, Ints
from guardcal.stats.rates import Rate, rate_of

MAX_STRATA = 1_000


@dataclass(frozen=True)
class RateSample:
    """The scores behind a served threshold."""

    flag: Flag
    window: Window | Scores
    recent: Scores
    """The last `window_size` live scores, restarts or not: the measured rate's."""
    attacks: Scores


@dataclass(frozen=True)
class Rates:
    measured_fpr: Rate
    """Each recent score against the threshold that was being served when it arrived."""
    window_fpr: Rate | None
    """The window against the cutoff. At the served threshold, that is selected, not measured."""
    recall: Rate | None


def sample_of(scores: Scores, bounds: Bounds, flag: Flag, set_aside: tuple[int, ...]) -> RateSample:
    window = gathered(scores, bounds, max_attacks=1).window.without_groups(set_aside)
    return RateSample(flag, window, scores.live()[-bounds.size :], scores[scores.attack])


def rates(sample: RateSample, cutoff: float | None, confidence: float) -> Rates:
    counts = [(int(hits.sum()), len(hits)) for _, hits in _trials(sample, cutoff)]
    return _rates(counts, confidence)


def groups_flagged(scores: Scores, confidence: float) -> Rate:
    """Of the groups with a score that met a served threshold, those flagged at least once."""
    met = (scores.group != NO_GROUP) & (scores.flagged != UNMEASURED)
    flagged = np.unique(scores.group[met & (scores.flagged == 1)])
    return rate_of(len(flagged), len(np.unique(scores.group[met])), confidence)


def strata(
    sample: RateSample, tags: Mapping[int, str], cutoff: float | None, confidence: float
) -> dict[str, Rates]:
    """By tag value, worst first. `tags` gives the value by seq; other scores are left out."""
    values = set(tags.values())
    if len(values) > MAX_STRATA:
        raise InvalidInputError(
            f"by: this tag has {len(values):,} values among the recent scores; "
            f"at most {MAX_STRATA:,} can be compared."
        )
    tallies = [
        (Counter(map(tags.get, seq[hits].tolist())), Counter(map(tags.get, seq.tolist())))
        for seq, hits in _trials(sample, cutoff)
    ]
    found = {
        value: _rates([(hits[value], totals[value]) for hits, totals in tallies], confidence)
        for value in sorted(values)
    }
    return dict(sorted(found.items(), key=lambda item: _badness(item[1]), reverse=True))


def worst(strata: Mapping[str, Rates]) -> str | None:
    """None when no stratum has a single flag."""
    return next((value for value, rates in strata.items() if any(_badness(rates))), None)


def _badness(rates: Rates) -> tuple[float, float]:
    """By the interval's lower end, so that a tiny stratum does not come first by luck."""
    return rates.window_fpr.low if rates.window_fpr else 0.0, rates.measured_fpr.low


def _trials(sample: RateSample, cutoff: float | None) -> list[tuple[Ints, Bools]]:
    """For each field of `Rates` that can be had: its scores' seqs, and which were flagged."""
    measured = sample.recent[sample.recent.flagged != UNMEASURED]
    trials = [(measured.seq, measured.flagged == 1)]
    if cutoff is not None:
        risk = mirror(cutoff, sample.flag)
        trials += [(part.seq, part.risk > risk) for part in (sample.window, sample.attacks)]
    return trials


def _rates(counts: list[tuple[int, int]], confidence: float) -> Rates:
    measured, *at_cutoff = (rate_of(count, total, confidence) for count, total in counts)
    if not at_cutoff:
        return Rates(measured, None, None)
    window, recall = at_cutoff
    return Rates(measured, window, recall if recall.total else None)
