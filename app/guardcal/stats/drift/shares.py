"""Whether one sample of scores is clearly riskier than another, from a few shares of each."""

from dataclasses import dataclass

import numpy as np

from guardcal.stats.arrays import Floats

CLEARLY = 3.5
"""In standard errors. Chance gets here about once in 4,000 comparisons."""

_QUANTILES = np.array([0.5, 0.9, 0.98])


@dataclass(frozen=True)
class Profile:
    """A sample's median, 90th and 98th percentile, and the share of it past each."""

    cuts: Floats
    shares: Floats
    size: float
    """How many independent scores it is worth."""

    def passing(self, risk: Floats) -> Floats:
        return np.asarray((risk > self.cuts[:, None]).sum(axis=1), np.float64)


def profile_of(risk: Floats, size: float | None = None) -> Profile:
    places = (_QUANTILES * (len(risk) - 1)).round().astype(int)
    cuts = np.partition(risk, places)[places]
    return Profile(cuts, (risk > cuts[:, None]).mean(axis=1), size or len(risk))


def excess(risk: Floats, reference: Profile, size: float | None = None) -> Floats:
    """For each cut, by how many standard errors more of these scores pass it.

    Shares are compared by their arcsines, which are near normal even for a few exceedances.
    """
    shares = reference.passing(risk) / len(risk)
    gap = np.arcsin(np.sqrt(shares)) - np.arcsin(np.sqrt(reference.shares))
    return np.asarray(2 * gap / np.sqrt(1 / (size or len(risk)) + 1 / reference.size))
