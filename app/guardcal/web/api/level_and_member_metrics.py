"""Metrics of levels and of panels' members. A panel as a whole has a stream's."""

from collections.abc import Callable, Iterator, Sequence
from typing import Any

from prometheus_client import Metric
from prometheus_client.core import GaugeMetricFamily

from guardcal.stats.rates import rate_of
from guardcal.storage.metrics import StreamMetrics

_Gauges = dict[str, tuple[str, Callable[[Any, Any], float | None]]]
"""Each one's help, and its value from the part's entries in the record and in the summary."""

_PER_LEVEL: _Gauges = {
    "threshold": ("The threshold being served for a level.", lambda level, _: level.threshold),
    "budget_ratio": ("A level's budget.", lambda level, _: level.budget),
    "certified": ("1 if a level is certified.", lambda level, _: level.status == "certified"),
    "measured_scores": ("Recent scores that met a level.", lambda _, rate: rate.total),
    "measured_flags": ("Measured scores that passed a level.", lambda _, rate: rate.count),
}
_PER_MEMBER: _Gauges = {
    "threshold": ("The threshold being served for a member.", lambda m, _: m.threshold),
    "flags_ratio": ("Its share of the window's flagged requests.", lambda m, _: m.share_of_flags),
    "attacks_ratio": ("Its share of the attacks caught.", lambda m, _: m.share_of_attacks),
    "benign_median": ("Median of its current scores.", lambda _, s: s.median.current.value),
    "benign_p99": ("p99 of its current scores.", lambda _, s: s.p99.current.value),
}


def budget_parts(found: Sequence[StreamMetrics]) -> Iterator[Metric]:
    levels = [
        (stream, name, level, stream.summary.levels.get(name) or rate_of(0, 0))
        for stream in found
        for name, level in stream.record.levels.items()
    ]
    members = [
        (stream, member.detector, member, stream.summary.members[member.detector])
        for stream in found
        for member in stream.record.members or ()
    ]
    for label, gauges, parts in (("level", _PER_LEVEL, levels), ("member", _PER_MEMBER, members)):
        for name, (help, read) in gauges.items():
            labels = ["source", "detector", label]
            family = GaugeMetricFamily(f"guardcal_{label}_{name}", help, labels=labels)
            for stream, part, served, summed in parts:
                if (value := read(served, summed)) is not None:
                    family.add_metric([stream.record.source, stream.record.detector, part], value)
            yield family
