"""An alert's summary: what moved, by how much, what is served now, and what to do."""

import shlex
from dataclasses import dataclass
from datetime import UTC, datetime

from guardcal.domain.calibration.choice import Choice
from guardcal.domain.calibration.period import started_at, suspect_period
from guardcal.domain.calibration.record import AlertKind, Threshold
from guardcal.domain.calibration.state import State, Stream
from guardcal.domain.calibration.summary import Movement
from guardcal.domain.monitors.drift import Shift
from guardcal.domain.names import DEFAULT_DETECTOR, StreamName
from guardcal.domain.policy import mirror
from guardcal.stats.rates import rate_of
from guardcal.text.numbers import counted, exact_percent, number, percent


@dataclass(frozen=True)
class Situation:
    stream: Stream
    state: State
    choice: Choice
    record: Threshold

    def run(self, verb: str, *options: str) -> str:
        return f"`{command(verb, self.stream.name, *options)}`"

    def told(self, what: str, advice: str) -> str:
        return f"{self.stream.name}: {what}. {_serving(self)}. {advice}."

    @property
    def awaits_acceptance(self) -> bool:
        return self.choice.reason == "drift" and self.stream.policy.on_drift == "tighten"


def command(verb: str, name: StreamName, *options: str) -> str:
    """A command line that is safe to paste into a shell."""
    # Left to itself, `remove` covers every detector of the source.
    implied = name.detector == DEFAULT_DETECTOR and verb != "remove"
    detector = [] if implied else [f"--detector={name.detector}"]
    return shlex.join(["guardcal", verb, name.source, *detector, *options])


def about_drift(at: Situation, shift: Shift, movement: Movement) -> str:
    period = suspect_period(at.state.drift, shift)
    ends = [f"--{end}={_instant(time)}" for end, time in vars(period).items() if time]
    suspect = "a flood of attacks" if shift.direction == "up" else "a broken detector or feed"
    effect = " to end the hold" if at.awaits_acceptance else ""
    return at.told(
        _moved(at, shift, movement),
        f"If the traffic is normal now, run {at.run('accept')}{effect}. If the change came from "
        f"{suspect}, stop that, count its scores with {at.run('remove', *ends, '--dry-run')} "
        "(the times are estimates), then run that without --dry-run",
    )


def about_others(at: Situation, kind: AlertKind) -> str:
    words = {"budget_breach": _breach, "censored_feed": _censored, "blind": _blind, "stale": _stale}
    return at.told(*words[kind](at))


def _moved(at: Situation, shift: Shift, movement: Movement) -> str:
    drift = at.state.drift
    mirrored = shift.quantile == "p99" and at.stream.policy.flag == "below"
    name = "p99 (the lowest 1%)" if mirrored else shift.quantile
    verb, side = ("rose", "above") if movement.direction == "up" else ("fell", "below")
    what = f"the benign {name} {verb} after {_time(started_at(drift, shift))}"
    current, baseline = movement.current.value, movement.baseline.value
    if calm_since := dict(drift.calm_since).get(shift.quantile):
        return (
            f"{what}, and has looked normal again since {_time(calm_since)}; if that lasts, "
            f"this alert resolves at {_time(calm_since + at.stream.tuning.calm)}"
        )
    if current is None or baseline is None:
        return what
    if number(current) == number(baseline):
        return f"{what}: the share of scores {side} its baseline of {number(baseline)} has changed"
    ratio = movement.ratio
    times = f" ({ratio:.3g} times as much)" if ratio and abs(ratio - 1) > 0.05 else ""
    return f"{what}, from {number(baseline)} to {number(current)}{times}"


def _breach(at: Situation) -> tuple[str, str]:
    rate = rate_of(at.state.breach.count, at.state.breach.total)
    what = (
        f"{rate.count:,} of the last {rate.total:,} benign scores were flagged "
        f"({percent(rate.low, 2)} to {percent(rate.high, 2)}), against a budget of "
        f"{exact_percent(at.stream.policy.budget)}"
    )
    if at.record.pin:
        return what, f"To end the pin, run {at.run('pin', '--clear')}"
    if at.choice.stopped_by:
        return what, f"If they are not attacks, relax {at.choice.stopped_by}: {at.run('policy')}"
    if at.awaits_acceptance:
        return what, f"If they are not attacks, run {at.run('accept')} to end the hold"
    look = f"To see how the scores have moved, run {at.run('drift')}"
    if any(shift.direction == "up" for shift in at.state.drift.shifts):
        return what, f"The threshold follows the drift, so this should end by itself. {look}"
    return what, f"Look at the flagged requests: they may be attacks. {look}"


def _censored(at: Situation) -> tuple[str, str]:
    return (
        "scores keep landing just short of the threshold and none beyond it, so the guardrail "
        "seems to post only what it allowed",
        "Make it post every score, whatever the verdict; if it already does, run "
        f"{at.run('accept')}",
    )


def _blind(at: Situation) -> tuple[str, str]:
    if at.choice.stopped_by and not at.record.pin:
        return (
            _stopped(at),
            f"If attacks were posted as benign, remove them; {at.run('drift')} shows when the "
            f"scores changed. Otherwise review the limit with {at.run('policy')}",
        )
    what = "the threshold is at the end of the score range, so nothing can be flagged"
    if at.record.pin:
        return what, f"To end the pin, run {at.run('pin', '--clear')}"
    return (
        what,
        "Post logits in place of probabilities, or remove any flood of attacks; meanwhile pin a "
        f"cutoff of your choosing, as in {at.run('pin', '--threshold=0.5')}",
    )


def _stopped(at: Situation) -> str:
    policy, risk = at.stream.policy, at.choice.calibration.risk
    if at.choice.stopped_by == "min_recall":
        limit = f"min_recall ({exact_percent(policy.min_recall or 0)} of the stored attacks)"
    else:
        limit = f"loosest_threshold ({policy.loosest_threshold!r})"
    if risk is None or at.choice.reason != at.choice.stopped_by:
        return f"{limit} forbids the threshold that would be held"
    needed = number(mirror(risk, policy.flag))
    return f"keeping the budget needs a threshold of {needed}, which {limit} forbids"


def _stale(at: Situation) -> tuple[str, str]:
    return (
        f"no benign score has arrived since {_time(at.stream.silent_since)}",
        "Check that the guardrail is running, and its GUARDCAL_URL and key. If the silence is "
        f"expected, run {at.run('policy', '--stale-after-seconds=null')}",
    )


def _serving(at: Situation) -> str:
    record = at.record
    if record.threshold is None:
        return "No threshold is being served, so guardrails are on their own fallbacks"
    serving = f"Serving {number(record.threshold)}"
    if record.status == "certified":
        return f"{serving}, certified on {counted(record.n, 'score')}"
    if record.status == "pinned":
        return f"{serving}, pinned by a person"
    held = f"{serving}, held from earlier and not certified"
    if record.scores_needed and record.reason != "censored_feed":
        return f"{held}; the window needs {counted(record.scores_needed, 'more score')}"
    return held


def _time(time: datetime) -> str:
    return f"{time.astimezone(UTC):%Y-%m-%d %H:%M} UTC"


def _instant(time: datetime) -> str:
    return f"{time.astimezone(UTC):%Y-%m-%dT%H:%M:%S.%fZ}"
