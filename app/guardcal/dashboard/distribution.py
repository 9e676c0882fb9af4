"""The baseline's and the current scores' histograms, overlaid."""

import numpy as np

from guardcal.dashboard.axis import axis_for
from guardcal.dashboard.plot import Cutoff, Plot, Point, Role, Series
from guardcal.dashboard.words import score
from guardcal.domain.threshold import Threshold
from guardcal.stats.arrays import Floats

_HEADROOM = 1.18


def distribution(baseline: Floats, current: Floats, record: Threshold) -> Plot | None:
    """Each histogram has the same area, so that their shapes can be compared."""
    both: dict[Role, Floats] = {"baseline": baseline, "current": current}
    if not (samples := {role: scores for role, scores in both.items() if len(scores)}):
        return None
    threshold = record.threshold
    # Each sample's own extremes, so that a few new scores are not lost among the many old.
    landmarks = [float(end) for s in samples.values() for end in _ends(s)]
    landmarks += [] if threshold is None else [threshold]
    axis = axis_for(np.concatenate([*samples.values()]), landmarks)
    bins = int(np.clip(2 * np.sqrt(min(map(len, samples.values()))), 15, 41))
    counts = {role: np.histogram(axis.places(s), bins, (0, 1))[0] for role, s in samples.items()}
    top = _HEADROOM * max(count.max() / count.sum() for count in counts.values())
    series = [Series(role, _bars(role, count.tolist(), top)) for role, count in counts.items()]
    cutoff = None
    if threshold is not None:
        cutoff = Cutoff(axis.place(threshold), f"Threshold {score(threshold)}", record.flag)
    return Plot(axis.name, axis.ticks, (), series, cutoff=cutoff)


def _ends(scores: Floats) -> Floats:
    return np.quantile(scores, [0.005, 0.995], method="nearest")


def _bars(role: Role, counts: list[int], top: float) -> list[Point]:
    total, width = sum(counts), 1 / len(counts)
    bars = [
        Point((i + 0.5) * width, count / total / top, f"{count:,} of {total:,} {role} scores")
        for i, count in enumerate(counts)
    ]
    return [Point(-width / 2, 0), *bars, Point(1 + width / 2, 0)]
