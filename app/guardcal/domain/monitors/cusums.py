"""A baseline from a stream's first scores, and the CUSUMs of later scores against it."""

from collections.abc import Iterable
from dataclasses import dataclass, field, replace

import numpy as np

from guardcal.stats.arrays import Floats, Ints
from guardcal.stats.drift import cusum
from guardcal.stats.drift.dispersion import ONE_STEP, Dispersion, Trace, trace_hits, trace_ranks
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
"""Steady scores are seldom this far toward an alarm, so little is lost by leaving them out."""

_STEP_IN_RANGE = 15
"""A cap on the clustering that one step shows. Leaving a wide range takes a very large step."""

LOOKBACK = 120
"""How many scores before an alarm are searched for the first one of an abrupt change."""

Rulers = dict[Move, Ruler]
Onset = tuple[int, int, int]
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

    def mark(self, taken: int, seen_before: int) -> Onset:
        return seen_before + taken, int(self.seq[taken - 1]), int(self.time[taken - 1])


@dataclass(frozen=True)
class Quantiles:
    median: Quantile
    p99: Quantile


@dataclass(frozen=True)
class Cusums:
    seen: int = 0
    filling: tuple[float, ...] = ()
    """The baseline's scores, until it freezes."""
    end: int = 0
    """The seq of the baseline's last score."""
    read_through: int = 0
    """The last seq that had a say in where the baseline ends."""
    summary: Quantiles | None = None
    """Set when the baseline freezes."""
    ruler: Ruler | None = None
    baseline_effects: tuple[float, float] = (1.0, 1.0)
    # Clustering is presumed until a few hundred scores have shown otherwise.
    centre: Dispersion = field(default=Dispersion(seen=40.0, expected=10.0))
    tail: Dispersion = field(default=Dispersion(seen=20.0, expected=10.0))
    overlap: Overlap | None = None
    """Kept from the first score that has a group."""
    sums: tuple[float, ...] = (0.0,) * ALTERNATIVES
    onsets: tuple[Onset, ...] = ()
    """Where each sum was last 0."""

    @property
    def room(self) -> int:
        """How many scores can be read against the present ruler."""
        if self.summary:
            return cusum.STRETCH
        return next(stage for stage in STAGES if stage > self.seen) - self.seen


@dataclass(frozen=True)
class Weighing:
    """What a monitor would hold after each of some further blocks."""

    path: Floats
    centre: Trace
    tail: Trace
    overlap: Overlap | None
    """The clustering by group after the last of the blocks."""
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


def summarise(risk: Floats) -> Quantiles:
    return Quantiles(quantile_interval(risk, 0.5), quantile_interval(risk, 0.99))


def read(
    cusums: Cusums, run: Run, as_sent: Floats, rulers: Rulers | None = None
) -> Weighing | None:
    """Weigh whole blocks, at most `cusums.room` scores. None while there is no ruler yet.

    `rulers` gives each move a reference of its own, in place of the baseline.
    """
    ruler = cusums.ruler
    if ruler is None:
        return None
    sent = cusum.block_sums(ruler.measure(as_sent))
    varied = rulers is not None and len(set(rulers.values())) > 1
    centre = trace_ranks(cusums.centre, sent[CENTRE], _STEP_IN_RANGE if varied else ONE_STEP)
    tail = trace_hits(cusums.tail, sent[NEAR_TAIL], NEAR_TAIL_SHARE)
    overlap, overlap_effect = _overlap(cusums, run)
    centre_effect = np.maximum(centre.effect, overlap_effect)
    # Rare exceedances cluster less than ranks do, and are too few to measure it by group.
    tail_effect = np.maximum(tail.effect, 0.6 + 0.4 * overlap_effect)

    def against(reference: Ruler) -> Floats:
        totals = cusum.block_sums(reference.measure(run.risk))
        centre_size = reference.n / np.maximum(centre_effect, cusums.baseline_effects[0])
        tail_size = reference.n / np.maximum(tail_effect, cusums.baseline_effects[1])
        for_centre = centre_evidence(totals, centre_size, centre_effect)
        return np.concatenate(
            (for_centre, tail_evidence(totals, reference, tail_size, tail_effect))
        )

    if rulers:
        each = {reference: against(reference) for reference in set(rulers.values())}
        evidence = np.concatenate([each[rulers[move]][rows] for move, rows in ROWS.items()])
    else:
        evidence = against(ruler)
    path = cusum.accumulate(cusums.sums, evidence)
    return Weighing(path, centre, tail, overlap, (centre_effect, tail_effect))


def _overlap(cusums: Cusums, run: Run) -> tuple[Overlap | None, Floats | float]:
    if cusums.ruler is None or (cusums.overlap is None and not run.group.any()):
        return None, 1.0
    values = cusums.ruler.measure(run.risk)[CENTRE]
    after, effects = trace_overlap(cusums.overlap or Overlap(), values, run.group, cusums.seen)
    return after, effects[:: cusum.BLOCK]


def advance(cusums: Cusums, run: Run, reading: Weighing | None) -> Cusums:
    """Take in `run`: the scores that were read, or their first blocks."""
    count = len(run.risk)
    blocks = count // cusum.BLOCK
    if reading is None:
        moved = replace(
            cusums,
            seen=cusums.seen + count,
            onsets=(run.mark(count, cusums.seen),) * ALTERNATIVES,
        )
    else:
        zeros = cusum.last_zeros(reading.path[:, :blocks])
        whole = blocks == reading.path.shape[1]
        marks = {zero: run.mark(zero * cusum.BLOCK, cusums.seen) for zero in set(zeros) if zero}
        moved = replace(
            cusums,
            seen=cusums.seen + count,
            centre=reading.centre.after(blocks),
            tail=reading.tail.after(blocks),
            overlap=reading.overlap if whole else _overlap(cusums, run)[0],
            sums=tuple(reading.path[:, blocks - 1].tolist()),
            onsets=tuple(map(marks.get, zeros, cusums.onsets)),
        )
    return moved if moved.summary else _fill(moved, run, reading)


def _fill(cusums: Cusums, run: Run, reading: Weighing | None) -> Cusums:
    filling, end = (*cusums.filling, *run.risk.tolist()), int(run.seq[-1])
    grown = replace(cusums, filling=filling, end=end, read_through=end)
    if grown.seen not in STAGES:
        return grown
    if reading:
        centre, tail = (float(each[len(run.risk) // cusum.BLOCK - 1]) for each in reading.effects)
        grown = replace(grown, baseline_effects=(centre, tail))
    # Scores that are already suspect stay out, or the baseline would absorb a slow change.
    last = last_unsuspected(grown) or run.mark(len(run.risk), grown.seen - len(run.risk))
    if grown.seen == STAGES[-1]:
        return freeze(grown, last)
    return replace(grown, ruler=fit_ruler(np.array(grown.filling[: last[0]])))


def last_unsuspected(cusums: Cusums, moves: Iterable[Move] = ROWS) -> Onset | None:
    """The score before the likeliest of these moves, if that is well on its way to an alarm."""
    rows = [row for move in moves for row in range(ALTERNATIVES)[ROWS[move]]]
    strongest = max(rows, key=cusums.sums.__getitem__, default=0)
    return cusums.onsets[strongest] if rows and cusums.sums[strongest] > _SUSPECT else None


def freeze(cusums: Cusums, last: Onset) -> Cusums:
    """End a baseline that is still filling at `last`."""
    if cusums.summary:
        return cusums
    count, seq, _ = last
    risk = np.array(cusums.filling[:count])
    return replace(cusums, filling=(), end=seq, summary=summarise(risk), ruler=fit_ruler(risk))


def surge(cusums: Cusums) -> Move | None:
    """A move whose evidence has just shot up, as it does in a flood."""
    for move, row in STEEP.items():
        if cusums.sums[row] > 0.75 * cusum.LIMIT and cusums.seen - cusums.onsets[row][0] <= 200:
            return move
    return None


def onset(cusums: Cusums, move: Move, latest: Run, rulers: Rulers | None = None) -> Onset:
    """The last score before the change that has just raised an alarm, at the end of `latest`."""
    assert cusums.ruler
    rows = range(ALTERNATIVES)[ROWS[move]]
    gradual = cusums.onsets[max(rows, key=cusums.sums.__getitem__)]

    latest = latest[-min(LOOKBACK, cusums.seen - STAGES[0] + 1) :]
    steps = abrupt_evidence((rulers[move] if rulers else cusums.ruler).measure(latest.risk), move)
    support = steps[::-1].cumsum()[::-1]  # for a change that starts with each score
    if support.max() < cusum.LIMIT:
        return gradual
    # Scores that share a time were shuffled, so a change is unlikely to start among them.
    support[1:] += 6 * (latest.time[1:] != latest.time[:-1])
    before = int(support.argmax())
    if before == 0 or (before < cusum.BLOCK and len(steps) == LOOKBACK):
        return gradual  # it may have begun before these scores
    return latest.mark(before, cusums.seen - len(steps))
