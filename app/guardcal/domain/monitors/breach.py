"""Whether more scores are being flagged than the budget allows."""

from dataclasses import dataclass, field, replace

import numpy as np

from guardcal.domain.alerts import Facts
from guardcal.domain.monitors.protocol import Context, Moment, Monitor, StreamEvent, cleared
from guardcal.domain.scores import UNMEASURED, Scores
from guardcal.stats.arrays import Floats
from guardcal.stats.drift import cusum
from guardcal.stats.drift.cusum import BLOCK, LIMIT
from guardcal.stats.drift.dispersion import Dispersion, trace_hits

KIND = "budget_breach"

_ODDS = np.array([[1.5], [2.5], [6.0]])
"""The excesses looked for, as multiples of the budget's odds."""

_RECOVERED = 0.5
"""While firing, the odds looked for, as a multiple of the least excess: 3/4 of the budget's."""
_RECOVERY_LIMIT = LIMIT * 2 / 3
"""Lower than an alarm's, since a breach that is resolved too soon only fires again."""


@dataclass(frozen=True)
class Excess:
    """The flags and measured scores since a sum was last 0."""

    count: int = 0
    total: int = 0
    began: Moment | None = None


@dataclass(frozen=True)
class Breach:
    sums: tuple[float, ...] = (0.0,) * len(_ODDS)
    """Evidence of each excess or, while the alert is open, of recovery in the first."""
    tallies: tuple[Excess, ...] = (Excess(),) * len(_ODDS)
    overall: Excess = Excess()
    """Since the alert last opened or resolved."""
    dispersion: Dispersion = field(default=Dispersion(seen=20.0, expected=10.0))
    waiting: tuple[int, ...] = ()
    """Flags that do not make a whole block yet."""
    waiting_as_sent: tuple[int, ...] = ()


def advance(breach: Breach, scores: Scores, context: Context) -> tuple[Breach, list[StreamEvent]]:
    scores = scores.without(scores.flagged == UNMEASURED)
    flagged = scores.flagged == 1
    if context.threshold is not None:
        # What only a threshold that has since been replaced would flag needs no one's attention.
        flagged &= scores.risk > context.threshold
    flags = np.concatenate((breach.waiting, flagged), dtype=np.float64)
    as_sent = np.concatenate((breach.waiting_as_sent, flagged[scores.sent.argsort()]), dtype=float)
    ends, events = scores[BLOCK - 1 - len(breach.waiting) :: BLOCK], list[StreamEvent]()
    while count := min(len(flags) // BLOCK * BLOCK, cusum.STRETCH):
        hits, sent = cusum.block_sums(flags[:count]), cusum.block_sums(as_sent[:count])
        breach, blocks, event = _until_turn(breach, hits, sent, ends, context)
        flags, as_sent, ends = flags[blocks * BLOCK :], as_sent[blocks * BLOCK :], ends[blocks:]
        events += [event] if event else []
    waiting, waiting_as_sent = tuple(map(int, flags)), tuple(map(int, as_sent))
    return replace(breach, waiting=waiting, waiting_as_sent=waiting_as_sent), events


def _until_turn(
    breach: Breach, hits: Floats, sent: Floats, ends: Scores, context: Context
) -> tuple[Breach, int, StreamEvent | None]:
    """Take blocks until the alert opens or resolves. `ends` holds each block's last score."""
    budget, firing = context.budget, KIND in context.open
    trace = trace_hits(breach.dispersion, sent, budget)
    if firing:
        excess = budget * _ODDS[:1] / (1 + budget * (_ODDS[:1] - 1))
        evidence = cusum.bernoulli_evidence(hits, excess.repeat(len(_ODDS), axis=0), _RECOVERED)
    else:
        evidence = cusum.bernoulli_evidence(hits, budget, _ODDS)
    path = cusum.accumulate(breach.sums, evidence / trace.effect)
    reached = path.max(axis=0) >= (_RECOVERY_LIMIT if firing else LIMIT)
    blocks = int(reached.argmax()) + 1 if reached.any() else len(hits)
    hits, path = hits[:blocks], path[:, :blocks]
    tallies = tuple(
        _added(Excess(began=Moment.after(ends, zero - 1)) if zero else tally, hits[zero:])
        for zero, tally in zip(cusum.last_zeros(path), breach.tallies, strict=True)
    )
    if not reached.any():
        sums, overall = tuple(path[:, -1].tolist()), _added(breach.overall, hits)
        return Breach(sums, tallies, overall, trace.after(blocks)), blocks, None
    found, tally = Moment.after(ends, blocks - 1), tallies[path[:, -1].argmax()]
    began = tally.began or Moment(_since(context), found.at)
    raised = StreamEvent(KIND, "raised", found, began, {"count": tally.count, "total": tally.total})
    return Breach(), blocks, cleared(KIND, found) if firing else raised


def suspected(breach: Breach) -> bool:
    """Whether an alarm is more than half way to being raised."""
    return max(breach.sums) > LIMIT / 2


def _added(tally: Excess, hits: Floats) -> Excess:
    return Excess(tally.count + int(hits.sum()), tally.total + len(hits) * BLOCK, tally.began)


def _facts(breach: Breach, raised: StreamEvent) -> Facts:
    """The flags and measured scores since the excess began."""
    return {name: raised.facts[name] + getattr(breach.overall, name) for name in ("count", "total")}


def _since(context: Context) -> int:
    return context.turned.get(KIND, 0)


BREACH = Monitor(KIND, Breach(), advance, _since, ("censored",), "critical", _facts)
