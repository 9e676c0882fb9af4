"""One baseline, and the running evidence that later scores have moved from it."""

from dataclasses import dataclass, field, replace

import numpy as np

from guardcal.stats.arrays import Floats, Ints
from guardcal.stats.drift import cusum
from guardcal.stats.drift.dispersion import Dispersion, Trace, trace_hits, trace_ranks
from guardcal.stats.drift.evidence import (
    ALTERNATIVES,
    ROWS,
    STEEP,
    Move,
    abrupt_evidence,
    centre_evidence,
    tail_evidence,
)
from guardcal.stats.drift.overlap import Overlap, trace_overlap
from guardcal.stats.drift.ranks import CENTRE, NEAR_TAIL, NEAR_TAIL_SHARE, Ruler, fit_ruler
from guardcal.stats.quantiles import Quantile, quantile_interval

STAGES = (100, 200, 300, 500, 700, 1_000, 1_400, 2_000)
"""The sizes at which a filling baseline is measured anew. It freezes at the last."""

_SUSPECT = cusum.LIMIT / 4

LOOKBACK = 120
"""How many scores before an alarm are searched for the first one of an abrupt change."""

Mark = tuple[int, int, int]
"""A score: how many the monitor had seen with it, its seq and its time."""


@dataclass(frozen=True)
class Run:
    """Consecutive scores."""

    seq: Ints
    time: Ints
    risk: Floats
    group: Ints

    def __getitem__(self, rows: slice) -> "Run":
        return Run(self.seq[rows], self.time[rows], self.risk[rows], self.group[rows])

    def mark(self, taken: int, seen_before: int) -> Mark:
        return seen_before + taken, int(self.seq[taken - 1]), int(self.time[taken - 1])


@dataclass(frozen=True)
class Summary:
    median: Quantile
    p99: Quantile


@dataclass(frozen=True)
class Monitor:
    seen: int = 0
    filling: tuple[float, ...] = ()
    """The baseline's scores, until it freezes."""
    end: int = 0
    summary: Summary | None = None
    """Set when the baseline freezes."""
    ruler: Ruler | None = None
    baseline_effects: tuple[float, float] = (1.0, 1.0)
    # Clustering is presumed until a few hundred scores have shown otherwise.
    centre: Dispersion = field(default=Dispersion(seen=40.0, expected=10.0))
    tail: Dispersion = field(default=Dispersion(seen=20.0, expected=10.0))
    overlap: Overlap | None = None
    """Kept from the first score that has a group."""
    sums: tuple[float, ...] = (0.0,) * ALTERNATIVES
    onsets: tuple[Mark, ...] = ()
    """Where each sum was last 0."""

    @property
    def room(self) -> int:
        """How many scores can be read against the present ruler."""
        if self.summary:
            return cusum.STRETCH
        return next(stage for stage in STAGES if stage > self.seen) - self.seen


@dataclass(frozen=True)
class Reading:
    """What a monitor would hold after each of some further blocks."""

    path: Floats
    centre: Trace
    tail: Trace
    overlap: Overlap | None
    """After all of the blocks."""
    effects: tuple[Floats, Floats]

    def level(self, move: Move) -> Floats:
        return np.asarray(self.path[ROWS[move]].max(axis=0))

    def alarms(self) -> dict[Move, int]:
        """After how many blocks each move first reaches the limit, for those that do."""
        if self.path.max() < cusum.LIMIT:
            return {}
        reached = {move: self.level(move) >= cusum.LIMIT for move in ROWS}
        return {move: int(at.argmax()) + 1 for move, at in reached.items() if at.any()}

    def subsides(self, move: Move) -> int | None:
        """After how many blocks nothing is left of a surge."""
        gone = self.path[STEEP[move]] == 0
        return int(gone.argmax()) + 1 if gone.any() else None


def summarise(risk: Floats) -> Summary:
    return Summary(quantile_interval(risk, 0.5), quantile_interval(risk, 0.99))


def read(monitor: Monitor, run: Run, as_sent: Floats) -> Reading | None:
    """Weigh whole blocks, at most `monitor.room` scores. None while there is no ruler yet."""
    ruler = monitor.ruler
    if ruler is None:
        return None
    totals, sent = (cusum.block_sums(ruler.measure(risk)) for risk in (run.risk, as_sent))
    centre = trace_ranks(monitor.centre, sent[CENTRE])
    tail = trace_hits(monitor.tail, sent[NEAR_TAIL], NEAR_TAIL_SHARE)
    overlap, overlap_effect = _overlap(monitor, run)
    centre_effect = np.maximum(centre.effect, overlap_effect)
    # Rare exceedances cluster less than ranks do, and are too few to measure it by group.
    tail_effect = np.maximum(tail.effect, 0.6 + 0.4 * overlap_effect)
    centre_size = ruler.n / np.maximum(centre_effect, monitor.baseline_effects[0])
    tail_size = ruler.n / np.maximum(tail_effect, monitor.baseline_effects[1])
    evidence = (
        centre_evidence(totals, centre_size, centre_effect),
        tail_evidence(totals, ruler, tail_size, tail_effect),
    )
    path = cusum.accumulate(monitor.sums, np.concatenate(evidence))
    return Reading(path, centre, tail, overlap, (centre_effect, tail_effect))


def _overlap(monitor: Monitor, run: Run) -> tuple[Overlap | None, Floats | float]:
    if monitor.ruler is None or (monitor.overlap is None and not run.group.any()):
        return None, 1.0
    values = monitor.ruler.measure(run.risk)[CENTRE]
    after, effects = trace_overlap(monitor.overlap or Overlap(), values, run.group, monitor.seen)
    return after, effects[:: cusum.BLOCK]


def advance(monitor: Monitor, run: Run, reading: Reading | None) -> Monitor:
    """Take in `run`: the scores that were read, or their first blocks."""
    count = len(run.risk)
    blocks = count // cusum.BLOCK
    if reading is None:
        moved = replace(
            monitor,
            seen=monitor.seen + count,
            onsets=(run.mark(count, monitor.seen),) * ALTERNATIVES,
        )
    else:
        zeros = cusum.last_zeros(reading.path[:, :blocks])
        whole = blocks == reading.path.shape[1]
        marks = {zero: run.mark(zero * cusum.BLOCK, monitor.seen) for zero in set(zeros) if zero}
        moved = replace(
            monitor,
            seen=monitor.seen + count,
            centre=reading.centre.after(blocks),
            tail=reading.tail.after(blocks),
            overlap=reading.overlap if whole else _overlap(monitor, run)[0],
            sums=tuple(reading.path[:, blocks - 1].tolist()),
            onsets=tuple(map(marks.get, zeros, monitor.onsets)),
        )
    return moved if moved.summary else _fill(moved, run, reading)


def _fill(monitor: Monitor, run: Run, reading: Reading | None) -> Monitor:
    grown = replace(monitor, filling=(*monitor.filling, *run.risk.tolist()), end=int(run.seq[-1]))
    if grown.seen not in STAGES:
        return grown
    if reading:
        centre, tail = (float(each[len(run.risk) // cusum.BLOCK - 1]) for each in reading.effects)
        grown = replace(grown, baseline_effects=(centre, tail))
    # Scores that are already suspect stay out, or the baseline would absorb a slow change.
    strongest = max(grown.sums)
    last = run.mark(len(run.risk), grown.seen - len(run.risk))
    if strongest > _SUSPECT:
        last = grown.onsets[grown.sums.index(strongest)]
    if grown.seen == STAGES[-1]:
        return freeze(grown, last)
    return replace(grown, ruler=fit_ruler(np.array(grown.filling[: last[0]])))


def freeze(monitor: Monitor, last: Mark) -> Monitor:
    """End a baseline that is still filling at `last`."""
    if monitor.summary:
        return monitor
    count, seq, _ = last
    risk = np.array(monitor.filling[:count])
    return replace(monitor, filling=(), end=seq, summary=summarise(risk), ruler=fit_ruler(risk))


def surge(monitor: Monitor) -> Move | None:
    """A move whose evidence has just shot up, as it does in a flood."""
    for move, row in STEEP.items():
        if monitor.sums[row] > 0.75 * cusum.LIMIT and monitor.seen - monitor.onsets[row][0] <= 200:
            return move
    return None


def onset(monitor: Monitor, move: Move, latest: Run) -> Mark:
    """The last score before the change that has just raised an alarm, at the end of `latest`."""
    assert monitor.ruler
    rows = range(ALTERNATIVES)[ROWS[move]]
    gradual = monitor.onsets[max(rows, key=monitor.sums.__getitem__)]

    latest = latest[-min(LOOKBACK, monitor.seen - STAGES[0] + 1) :]
    steps = abrupt_evidence(monitor.ruler.measure(latest.risk), move)
    support = steps[::-1].cumsum()[::-1]  # for a change that starts with each score
    if support.max() < cusum.LIMIT:
        return gradual
    # Scores that share a time were shuffled, so a change is unlikely to start among them.
    support[1:] += 6 * (latest.time[1:] != latest.time[:-1])
    before = int(support.argmax())
    if before == 0 or (before < cusum.BLOCK and len(steps) == LOOKBACK):
        return gradual  # it may have begun before these scores
    return latest.mark(before, monitor.seen - len(steps))
