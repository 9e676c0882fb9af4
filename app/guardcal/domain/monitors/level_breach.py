"""Whether any level flags more scores than its own budget allows."""

from dataclasses import dataclass, field, replace

from guardcal.domain.monitors import breach
from guardcal.domain.monitors.breach import Breach
from guardcal.domain.monitors.protocol import Context, Monitor, StreamEvent
from guardcal.domain.scores import Scores
from guardcal.domain.stamps import level_flags

NAME = "level_breach"


@dataclass(frozen=True)
class LevelBreaches:
    levels: dict[str, tuple[int, Breach]] = field(default_factory=dict)
    """Each level's sums, with the seq at which they began."""

    def of(self, level: str) -> Breach:
        return self.levels.get(level, (0, Breach()))[1]


def condition_of(level: str) -> str:
    """Each level's breach opens and closes apart, and all share the one `budget_breach` alert."""
    return f"{breach.KIND}:{level}"


def alert_of(condition: str) -> str:
    return condition.partition(":")[0]


def advance(
    sums: LevelBreaches, scores: Scores, context: Context
) -> tuple[LevelBreaches, list[StreamEvent]]:
    advanced, events = {}, list[StreamEvent]()
    for level, budget in context.levels.items() if scores.levels is not None else ():
        kind = condition_of(level)
        since = context.turned.get(kind, 0)
        began, own = sums.levels.get(level, (since, Breach()))
        own, seen = own if began == since else Breach(), scores.split(since)[1]
        if len(seen) and seen.levels is not None:
            as_main = Context(
                open={breach.KIND: context.open[kind]} if kind in context.open else {},
                turned={breach.KIND: since},
                budget=budget,
                threshold=context.parts.get(level),
            )
            seen = replace(seen, flagged=level_flags(seen.levels, context.levels, level))
            own, found = breach.advance(own, seen, as_main)
            events += [replace(event, kind=kind) for event in found]
        advanced[level] = (since, own)
    return LevelBreaches(advanced), events


LEVEL_BREACH = Monitor(NAME, LevelBreaches(), advance, despite=("censored",), severity="critical")
