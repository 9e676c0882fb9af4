"""Whether more scores are being flagged than the budget allows."""

from dataclasses import dataclass, field, replace

import numpy as np

from guardcal.domain.scores import UNMEASURED, Flags, Scores
from guardcal.stats.arrays import Floats
from guardcal.stats.drift import cusum
from guardcal.stats.drift.cusum import BLOCK, LIMIT
from guardcal.stats.drift.dispersion import Dispersion, trace_hits

_ODDS = np.array([[1.5], [2.5], [6.0]])
"""The excesses looked for, as multiples of the budget's odds."""

_RECOVERED = 0.5
"""While firing, the odds looked for, as a multiple of the least excess: 3/4 of the budget's."""
_RECOVERY_LIMIT = LIMIT * 2 / 3


@dataclass(frozen=True)
class Breach:
    firing: bool = False
    count: int = 0
    total: int = 0
    """Flags and measured scores since the excess began; 0 unless firing."""
    sums: tuple[float, ...] = (0.0,) * len(_ODDS)
    """Evidence of each excess or, while firing, the one sum of evidence of recovery."""
    spans: tuple[tuple[int, int], ...] = ((0, 0),) * len(_ODDS)
    """Flags and scores since each sum was last 0."""
    dispersion: Dispersion = field(default=Dispersion(seen=20.0, expected=10.0))
    waiting: tuple[int, ...] = ()
    """Flags that do not make a whole block yet."""
    waiting_as_sent: tuple[int, ...] = ()


def watch_flags(breach: Breach, scores: Scores, budget: float) -> Breach:
    """The state after these live benign scores."""
    flags = _measured(breach.waiting, scores.flagged)
    as_sent = _measured(breach.waiting_as_sent, scores.flagged[scores.sent.argsort()])
    while count := min(len(flags) // BLOCK * BLOCK, cusum.STRETCH):
        hits, sent = cusum.block_sums(flags[:count]), cusum.block_sums(as_sent[:count])
        breach, blocks = _until_change(breach, hits, sent, budget)
        flags, as_sent = flags[blocks * BLOCK :], as_sent[blocks * BLOCK :]
    return replace(breach, waiting=tuple(map(int, flags)), waiting_as_sent=tuple(map(int, as_sent)))


def _measured(waiting: tuple[int, ...], flags: Flags) -> Floats:
    return np.concatenate((waiting, flags[flags != UNMEASURED]), dtype=np.float64)


def _until_change(breach: Breach, hits: Floats, sent: Floats, budget: float) -> tuple[Breach, int]:
    """Take blocks until the alert fires or resolves. Also gives how many that was."""
    trace = trace_hits(breach.dispersion, sent, budget)
    if breach.firing:
        excess = budget * _ODDS[:1] / (1 + budget * (_ODDS[:1] - 1))
        evidence = cusum.bernoulli_evidence(hits, excess, _RECOVERED)
    else:
        evidence = cusum.bernoulli_evidence(hits, budget, _ODDS)
    path = cusum.accumulate(breach.sums, evidence / trace.effect)
    reached = path.max(axis=0) >= (_RECOVERY_LIMIT if breach.firing else LIMIT)
    changed = bool(reached.any())
    blocks = int(reached.argmax()) + 1 if changed else len(hits)
    hits, path, dispersion = hits[:blocks], path[:, :blocks], trace.after(blocks)
    sums = tuple(path[:, -1].tolist())

    if breach.firing and changed:
        return Breach(dispersion=dispersion), blocks
    if breach.firing:
        count, total = breach.count + int(hits.sum()), breach.total + blocks * BLOCK
        return Breach(True, count, total, sums, (), dispersion), blocks
    spans = _spans(breach, hits, path)
    if changed:
        return Breach(True, *spans[path[:, -1].argmax()], (0.0,), (), dispersion), blocks
    return Breach(sums=sums, spans=spans, dispersion=dispersion), blocks


def _spans(breach: Breach, hits: Floats, path: Floats) -> tuple[tuple[int, int], ...]:
    spans = []
    for zero, earlier in zip(cusum.last_zeros(path), breach.spans, strict=True):
        count, total = (0, 0) if zero else earlier
        spans.append((count + int(hits[zero:].sum()), total + (len(hits) - zero) * BLOCK))
    return tuple(spans)
