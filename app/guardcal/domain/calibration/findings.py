"""Which alerts should be open, and how urgent each is."""

from datetime import datetime, timedelta

from guardcal.domain.calibration.choice import Choice
from guardcal.domain.calibration.record import AlertKind, Threshold
from guardcal.domain.calibration.state import Finding, Severity, State, Stream
from guardcal.domain.calibration.summary import Summary
from guardcal.domain.monitors.drift import Shift
from guardcal.text.advice import Situation, about_drift, about_others

_DRIFT_KINDS: dict[str, AlertKind] = {"median": "median_drift", "p99": "p99_drift"}


def stale_at(stream: Stream) -> datetime | None:
    seconds = stream.policy.stale_after_seconds
    return None if seconds is None else stream.silent_since + timedelta(seconds=seconds)


def firing(
    stream: Stream, state: State, choice: Choice, record: Threshold
) -> tuple[AlertKind, ...]:
    drifting = {_DRIFT_KINDS[shift.quantile] for shift in state.drift.shifts}
    stopped = choice.stopped_by is not None and record.pin is None
    silence_ends = stale_at(stream)
    conditions: dict[AlertKind, bool] = {
        "median_drift": "median_drift" in drifting,
        "p99_drift": "p99_drift" in drifting,
        "budget_breach": state.breach.firing,
        "censored_feed": state.censor.firing,
        "blind": stopped or "saturated" in record.warnings,
        "stale": silence_ends is not None and record.computed_at >= silence_ends,
    }
    return tuple(kind for kind, holds in conditions.items() if holds)


def explain(
    stream: Stream, state: State, choice: Choice, record: Threshold, summary: Summary
) -> tuple[Finding, ...]:
    """A finding for each of the record's alerts. An open one never drops in severity."""
    situation = Situation(stream, state, choice, record)
    earlier = state.published.findings if state.published else ()
    critical = {finding.kind for finding in earlier if finding.severity == "critical"}
    shifts = {_DRIFT_KINDS[shift.quantile]: shift for shift in state.drift.shifts}

    def finding(kind: AlertKind) -> Finding:
        severity: Severity
        if (shift := shifts.get(kind)) is None:
            severity = "warning" if kind == "stale" else "critical"
            return Finding(kind, severity, None, about_others(situation, kind))
        movement = summary.median if shift.quantile == "median" else summary.p99
        urgent = kind in critical or _needs_a_person(stream, choice, shift)
        severity = "critical" if urgent else "warning"
        return Finding(kind, severity, movement.direction, about_drift(situation, shift, movement))

    return tuple(map(finding, record.alerts))


def _needs_a_person(stream: Stream, choice: Choice, shift: Shift) -> bool:
    """The short hold while a restarted window fills up ends by itself, and wakes nobody."""
    if choice.stopped_by:
        return True
    if choice.reason != "drift" or stream.policy.on_drift == "follow":
        return False
    return choice.calibration.risk is not None or shift.direction == "up"
