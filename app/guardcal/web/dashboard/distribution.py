"""The baseline's and the current scores' histograms, overlaid."""

import numpy as np

from guardcal.domain.calibration.record import Threshold
from guardcal.domain.policy import Flag
from guardcal.stats.arrays import Floats, Ints
from guardcal.text.labels import score
from guardcal.web.dashboard.axis import axis_for
from guardcal.web.dashboard.plot import Plot, Point, Role, Series, ThresholdLine

_HEADROOM = 1.08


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
    width = 1 / np.clip(2 * np.sqrt(min(map(len, samples.values()))), 15, 40)
    cutoff = None
    if threshold is not None:
        cutoff = ThresholdLine(axis.place(threshold), f"Threshold {score(threshold)}", record.flag)
    # The threshold is an edge, so that no bar mixes flagged scores with the rest.
    reach = int(1 / width) + 2
    edges = (cutoff.x if cutoff else 0) + width * np.arange(-reach, reach + 1)
    counts = {role: _counts(axis.places(s), edges, record.flag) for role, s in samples.items()}
    top = _HEADROOM * max(count.max() / count.sum() for count in counts.values())
    series = [Series(role, _bars(role, count, edges, top)) for role, count in counts.items()]
    return Plot(axis.name, axis.ticks, (), series, cutoff=cutoff)


def _counts(places: Floats, edges: Floats, flag: Flag) -> Ints:
    """A score equal to the threshold is not flagged."""
    bars = np.digitize(places, edges, right=flag == "above") - 1
    return np.bincount(bars, minlength=len(edges) - 1)


def _ends(scores: Floats) -> Floats:
    return np.quantile(scores, [0.005, 0.995], method="nearest")


def _bars(role: Role, counts: Ints, edges: Floats, top: float) -> list[Point]:
    total, width = int(counts.sum()), edges[1] - edges[0]
    return [
        Point(x, count / total / top, f"{count:,} of {total:,} {role} scores")
        for x, count in zip((edges[1:] - width / 2).tolist(), counts.tolist(), strict=True)
        if -width < x < 1 + width
    ]
