"""A stream as a step leaves it, and which alerts that calls for."""

from dataclasses import dataclass, field, replace
from datetime import datetime, timedelta

from guardcal.domain.calibration.choosing.choice import Choice
from guardcal.domain.calibration.publishing import blindness
from guardcal.domain.calibration.record import Threshold
from guardcal.domain.calibration.state import Lingering, State, Stream
from guardcal.domain.calibration.window import Evidence
from guardcal.domain.monitors import lateness
from guardcal.domain.monitors.drift import KINDS
from guardcal.domain.monitors.level_breach import alert_of
from guardcal.domain.monitors.registry import MONITORS

UNCERTIFIED_AFTER = timedelta(hours=1)
_CLEAR_WINDOWS = 3
"""A threshold that sits at its limit crosses it about once in every window."""
_ORDER = {kind: place for place, kind in enumerate((*KINDS.values(), *(m.name for m in MONITORS)))}


@dataclass(frozen=True)
class Situation:
    stream: Stream
    state: State
    evidence: Evidence
    choice: Choice
    record: Threshold
    members: dict[str, "Situation"] = field(default_factory=dict)

    @property
    def awaits_acceptance(self) -> bool:
        return self.choice.reason == "drift" and self.stream.policy.on_drift == "tighten"

    @property
    def blind_because(self) -> blindness.Cause | None:
        pinned = self.stream.pinned_risk(self.record.computed_at)
        cause = blindness.cause_of(self.stream.policy, self.choice, pinned, self.evidence)
        return cause or (blindness.of_panel(self.record) if self.members else None)


def assess(at: Situation) -> Situation:
    """With the record's `alerts` filled in, and the state's `lingering` brought up to date.

    A retired stream has none. It is still watched, so they open if it is brought back.
    """
    now, lingering = at.record.computed_at, Lingering(_blind_at(at), _short_since(at))
    at = replace(at, state=replace(at.state, lingering=lingering))
    if at.stream.policy.mode == "retired":
        return at
    stale_at, uncertified_at, _ = alert_deadlines(at)
    derived = {
        "blind": lingering.blind_at is not None,
        "stale": stale_at is not None and now >= stale_at,
        "uncertified": uncertified_at is not None and now >= uncertified_at,
    }
    kinds = set(map(alert_of, at.state.conditions))
    raised = sorted(kinds, key=lambda kind: (_ORDER.get(kind, len(_ORDER)), kind))
    alerts = (*raised, *(kind for kind, holds in derived.items() if holds))
    return replace(at, record=replace(at.record, alerts=alerts))


def alert_deadlines(at: Situation) -> tuple[datetime | None, datetime | None, datetime | None]:
    """When, with no further score, the stream is stale, is uncertified, and is no longer late."""
    silence, short_since = at.stream.policy.stale_after_seconds, at.state.lingering.short_since
    return (
        None if silence is None else at.stream.silent_since + timedelta(seconds=silence),
        short_since and short_since + UNCERTIFIED_AFTER,
        lateness.warns_until(at.state.sums.get(lateness.KIND)),
    )


def _blind_at(at: Situation) -> int | None:
    """It resolves with a margin, or after a long time without one."""
    policy, cursor, last = at.stream.policy, at.state.cursor, at.state.lingering.blind_at
    if at.blind_because:
        return cursor
    if last is None or at.record.pin or cursor - last >= _CLEAR_WINDOWS * policy.window_size:
        return None
    same_window = at.state.decisions.window_after < last
    return last if same_window and blindness.could_return(policy, at.choice, at.evidence) else None


def _short_since(at: Situation) -> datetime | None:
    """The hold while a restarted window fills is left out, if it is going to fill."""
    record = at.record
    hopeless = record.status == "held" and "unreachable" in record.warnings
    if not hopeless and record.reason not in ("too_few_scores", "strictest_threshold"):
        return None
    return at.state.lingering.short_since or record.computed_at
