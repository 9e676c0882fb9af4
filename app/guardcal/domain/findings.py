"""Which alerts should be open, each with words that someone woken at night can act on."""

import shlex
from collections.abc import Iterator
from dataclasses import replace
from datetime import UTC, datetime, timedelta

from guardcal.domain.drift import Shift
from guardcal.domain.names import DEFAULT_DETECTOR, StreamName
from guardcal.domain.serving import Choice
from guardcal.domain.state import Finding, Severity, State, Stream
from guardcal.domain.summary import Movement, Summary
from guardcal.domain.threshold import AlertKind, Threshold
from guardcal.domain.wording import exact_percent, number, percent
from guardcal.stats.rates import rate_of

_DRIFT_KINDS: dict[str, AlertKind] = {"median": "median_drift", "p99": "p99_drift"}


def command(verb: str, name: StreamName, options: str = "") -> str:
    """A command line that is safe to paste into a shell."""
    detector = [] if name.detector == DEFAULT_DETECTOR else [f"--detector={name.detector}"]
    return f"{shlex.join(['guardcal', verb, name.source, *detector])} {options}".strip()


def stale_at(stream: Stream) -> datetime | None:
    seconds = stream.policy.stale_after_seconds
    return None if seconds is None else stream.silent_since + timedelta(seconds=seconds)


def firing(stream: Stream, state: State, record: Threshold, now: datetime) -> tuple[AlertKind, ...]:
    drifting = {_DRIFT_KINDS[shift.quantile] for shift in state.drift.shifts}
    stopped = record.reason in ("min_recall", "loosest_threshold")
    silence_ends = stale_at(stream)
    conditions: dict[AlertKind, bool] = {
        "median_drift": "median_drift" in drifting,
        "p99_drift": "p99_drift" in drifting,
        "budget_breach": state.breach.firing,
        "censored_feed": state.censor.firing,
        "blind": stopped or "saturated" in record.warnings,
        "stale": silence_ends is not None and now >= silence_ends,
    }
    return tuple(kind for kind, holds in conditions.items() if holds)


def explain(
    stream: Stream, state: State, choice: Choice, record: Threshold, summary: Summary
) -> tuple[Finding, ...]:
    """A finding for each of the record's alerts. An open one never drops in severity."""
    earlier = state.published.findings if state.published else ()
    critical = {finding.kind for finding in earlier if finding.severity == "critical"}
    return tuple(
        replace(finding, severity="critical") if finding.kind in critical else finding
        for finding in _findings(stream, state, choice, record, summary)
    )


def _findings(
    stream: Stream, state: State, choice: Choice, record: Threshold, summary: Summary
) -> Iterator[Finding]:
    def told(what: str, advice: str) -> str:
        return f"{stream.name}: {what}. {_serving(record)} {advice}."

    for shift in state.drift.shifts:
        movement = summary.median if shift.quantile == "median" else summary.p99
        held = _needs_a_person(stream, choice, shift)
        severity: Severity = "critical" if held else "warning"
        text = told(_moved(shift, movement), _drift_advice(stream.name, shift, held))
        yield Finding(_DRIFT_KINDS[shift.quantile], severity, movement.direction, text)
    if "budget_breach" in record.alerts:
        yield Finding("budget_breach", "critical", None, told(*_breach(stream, state)))
    if "censored_feed" in record.alerts:
        yield Finding("censored_feed", "critical", None, told(*_censored(stream)))
    if "blind" in record.alerts:
        yield Finding("blind", "critical", None, told(*_blind(stream, record)))
    if "stale" in record.alerts:
        what = f"no benign score has arrived since {_time(stream.silent_since)}"
        advice = "Check that the guardrail is running, and its GUARDCAL_URL and key"
        yield Finding("stale", "warning", None, told(what, advice))


def _needs_a_person(stream: Stream, choice: Choice, shift: Shift) -> bool:
    """The short hold while a restarted window fills up ends by itself, and wakes nobody."""
    if choice.reason in ("min_recall", "loosest_threshold"):
        return True
    if choice.reason != "drift" or stream.policy.on_drift == "follow":
        return False
    return choice.calibration.risk is not None or shift.direction == "up"


def _moved(shift: Shift, movement: Movement) -> str:
    verb = "rose" if movement.direction == "up" else "fell"
    what = f"the benign {shift.quantile} {verb} around {_time(shift.began_at)}"
    if movement.current.value is None or movement.baseline.value is None:
        return what
    times = "" if movement.ratio is None else f" ({movement.ratio:.3g} times)"
    return (
        f"{what}, and is now {number(movement.current.value)} against a baseline of "
        f"{number(movement.baseline.value)}{times}"
    )


def _drift_advice(name: StreamName, shift: Shift, held: bool) -> str:
    since = f"--since {shift.began_at.astimezone(UTC):%Y-%m-%dT%H:%M:%SZ} --dry-run"
    accept = f"`{command('accept', name)}`{', which ends the hold' if held else ''}"
    suspect = "a flood or a bad feed" if shift.direction == "up" else "a broken detector or feed"
    return (
        f"If this traffic is normal, run {accept}; if it comes from {suspect}, "
        f"stop that and start with `{command('remove', name, since)}`"
    )


def _breach(stream: Stream, state: State) -> tuple[str, str]:
    rate = rate_of(state.breach.count, state.breach.total)
    what = (
        f"{rate.count:,} of the last {rate.total:,} benign scores were flagged "
        f"({percent(rate.low, 2)} to {percent(rate.high, 2)}), against a budget of "
        f"{exact_percent(stream.policy.budget)}"
    )
    if stream.pin:
        return what, f"To end the pin, run `{command('pin', stream.name, '--clear')}`"
    return what, f"See whether they are attacks or new traffic: `{command('drift', stream.name)}`"


def _censored(stream: Stream) -> tuple[str, str]:
    return (
        "scores keep landing just short of the threshold and none beyond it, so the guardrail "
        "seems to post only what it allowed",
        "Make it post every score, whatever the verdict; if it already does, run "
        f"`{command('accept', stream.name)}`",
    )


def _blind(stream: Stream, record: Threshold) -> tuple[str, str]:
    if record.reason in ("min_recall", "loosest_threshold"):
        return (
            f"keeping the budget now needs a threshold that {record.reason} forbids",
            "Remove any flood of attacks posted as benign, or review the limits with "
            f"`{command('policy', stream.name)}`",
        )
    return (
        "the threshold is at the end of the score range, so nothing can be flagged",
        "Post logits in place of probabilities, or remove any flood; meanwhile set a cutoff with "
        f"`{command('pin', stream.name, '--threshold NUMBER')}`",
    )


def _serving(record: Threshold) -> str:
    if record.threshold is None:
        return "No threshold is being served."
    backing = {
        "certified": f"certified on {record.n:,} scores",
        "pinned": "pinned by a person",
    }.get(record.status, "held from earlier and not certified")
    return f"Serving {number(record.threshold)}, {backing}."


def _time(time: datetime) -> str:
    return f"{time.astimezone(UTC):%Y-%m-%d %H:%M} UTC"
