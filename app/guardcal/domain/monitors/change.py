"""Whether the scores have moved again since the window restarted, back to normal included."""

from dataclasses import dataclass, field

from guardcal.domain.monitors import cusums
from guardcal.domain.monitors.blocks import Blocks, Leftover, moment_of
from guardcal.domain.monitors.cusums import Cusums
from guardcal.domain.monitors.protocol import Context, Moment, Monitor, Restart, StreamEvent
from guardcal.domain.scores import Scores
from guardcal.stats.drift.cusum import BLOCK
from guardcal.stats.drift.evidence import Move

LIKE_CENSORING: Move = ("p99", "down")
"""It restarts nothing, since a feed that lacks its flagged scores looks the same."""

_NEVER = 2**62


@dataclass(frozen=True)
class ChangeSums:
    since_restart: Cusums = field(default_factory=Cusums)
    leftover: Leftover = field(default_factory=Leftover)


def change_event(move: Move, began: Moment, found: Moment) -> StreamEvent:
    return StreamEvent("change", "noted", found, began, {"quantile": move[0], "direction": move[1]})


def latest_change(context: Context) -> Restart | None:
    """The last restart that the scores themselves caused, since the baseline began."""
    for restart in reversed(context.restarts):
        if restart.cause in ("drift", "censored_feed"):
            return restart if restart.found.seq > context.baseline_after else None
    return None


def advance(
    change: ChangeSums, scores: Scores, context: Context
) -> tuple[ChangeSums, list[StreamEvent]]:
    blocks, sums, events = (
        Blocks(change.leftover, scores),
        change.since_restart,
        list[StreamEvent](),
    )
    while blocks:
        ahead, as_sent = blocks.peek(sums.room)
        weighing = cusums.read(sums, ahead, as_sent)
        alarms = weighing.alarms() if weighing and not events else {}
        alarms.pop(LIKE_CENSORING, None)
        count = min(alarms.values(), default=len(ahead.risk) // BLOCK)
        sums = cusums.advance(sums, blocks.take(count), weighing)
        if alarms:
            move = min(alarms, key=alarms.__getitem__)
            began = moment_of(cusums.onset(sums, move, blocks.taken))
            events.append(change_event(move, began, blocks.here))
    return ChangeSums(sums, blocks.leftover()), events


def _since(context: Context) -> int:
    """Until the first restart, the baseline is the same reference, and one monitor will do."""
    if restart := latest_change(context):
        return restart.found.seq
    # Within a range the baseline's monitor is silent, and the window must still follow.
    usual = context.rhythm.usual()
    return (
        max(context.rhythm.learnt_through, context.baseline_after)
        if usual and (usual.varies or context.rhythm.widenings)
        else _NEVER
    )


CHANGE = Monitor("change", ChangeSums(), advance, _since)
