"""Blind review: choosing scores for people to label, and what their labels show."""

import random
from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass

from guardcal.domain.analysis.intervals import MAX_STRATA, Rates
from guardcal.domain.errors import InvalidInputError
from guardcal.stats.rates import Rate, rate_of

MAX_REVIEWS = 100_000
"""The most ids in one sample, and the most labels in one request."""

REVIEWS_IN_RATE = 10_000


@dataclass(frozen=True)
class Reviewable:
    id: str
    flagged: bool | None
    """None when no threshold was being served on arrival."""
    tags: dict[str, str] | None

    def stratum(self, by: str | None) -> str | None:
        return self.tags.get(by) if by and self.tags else None


@dataclass(frozen=True)
class ReviewedRates(Rates):
    reviewed_fpr: Rate
    """The measured rate among scores that a person has confirmed as benign."""


def draw(
    candidates: Iterable[Reviewable], n: int, by: str | None, rng: random.Random
) -> list[Reviewable]:
    """Up to `n` at random from each stratum, shuffled. Scores without the tag are left out.

    Reservoir sampling (Vitter, 1985), so that only the sample is held.
    """
    chosen: dict[str | None, list[Reviewable]] = defaultdict(list)
    seen: Counter[str | None] = Counter()
    size = 0
    for candidate in candidates:
        if (stratum := candidate.stratum(by)) is None and by:
            continue
        seen[stratum] += 1
        if seen[stratum] <= n:
            chosen[stratum].append(candidate)
            size += 1
            _check_size(size, len(chosen))
        elif (place := rng.randrange(seen[stratum])) < n:
            chosen[stratum][place] = candidate
    sample = [candidate for reservoir in chosen.values() for candidate in reservoir]
    rng.shuffle(sample)
    return sample


def _check_size(size: int, strata: int) -> None:
    if strata > MAX_STRATA:
        raise InvalidInputError(
            f"by: this tag has more than {MAX_STRATA:,} values among the recent scores."
        )
    if size > MAX_REVIEWS:
        raise InvalidInputError(f"n: the sample would have more than {MAX_REVIEWS:,} ids.")


def with_reviews(rates: Rates, benign: Sequence[Reviewable], confidence: float) -> ReviewedRates:
    """Only verdicts given on arrival count: today's threshold was selected on these very scores."""
    verdicts = [score.flagged for score in benign if score.flagged is not None]
    reviewed = rate_of(sum(verdicts), len(verdicts), confidence)
    return ReviewedRates(**vars(rates), reviewed_fpr=reviewed)


def strata_with_reviews(
    strata: Mapping[str, Rates], benign: Iterable[Reviewable], by: str, confidence: float
) -> dict[str, ReviewedRates]:
    own = defaultdict(list)
    for score in benign:
        own[score.stratum(by)].append(score)
    return {value: with_reviews(rates, own[value], confidence) for value, rates in strata.items()}
