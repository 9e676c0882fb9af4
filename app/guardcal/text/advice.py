"""An alert's facts and actions in words: what happened, what is served now, and what to do."""

import shlex
from collections.abc import Callable
from dataclasses import dataclass
from datetime import UTC, datetime

from guardcal.domain.alerts import Action, Alert, Facts, Finding
from guardcal.domain.names import DEFAULT_DETECTOR, StreamName
from guardcal.stats.rates import rate_of
from guardcal.text.numbers import counted, exact_percent, number, percent, some_of, utc_minute


@dataclass(frozen=True)
class Step:
    """One sentence of advice, without its full stop. With an action, it leads up to a command."""

    text: str
    action: Action | None = None


@dataclass(frozen=True)
class Advice:
    what: str
    """What happened, as a clause."""
    steps: tuple[Step, ...]


def advice_for(alert: Alert | Finding) -> Advice:
    words = _WORDS.get(alert.kind)
    if words is None:
        return _plain(alert)
    what, *steps = words(alert.facts, *alert.actions)
    return Advice(_whose(alert.facts) + what.text, tuple(steps))


def _whose(facts: Facts) -> str:
    """Which part of a stream or panel the alert is about. Its figures are the first one's."""
    if level := facts.get("level"):
        return f"at level {level}, "
    first, *others = facts.get("members") or [None]
    also = f" (and also {some_of('member', others)})" if others else ""
    return f"for member {first}{also}, " if first else ""


def summary(name: StreamName, finding: Finding) -> str:
    advice = advice_for(finding)
    steps = (
        f"{step.text} `{command_for(step.action, name)}`" if step.action else step.text
        for step in advice.steps
    )
    serving = finding.facts["serving"]
    shadow = ["It is in shadow, so nothing is enforced"] if serving.get("mode") == "shadow" else []
    return ". ".join([f"{name}: {advice.what}", _serving(serving), *shadow, *steps]) + "."


def command_for(action: Action, name: StreamName) -> str:
    verb, *options = _COMMANDS[action.kind]
    for field, value in action.arguments.items():
        text = "null" if value is None else _instant(value) if verb == "remove" else value
        options.insert(len(options) - (verb == "remove"), f"--{field.replace('_', '-')}={text}")
    return command(verb, name, *options)


def command(verb: str, name: StreamName, *options: str) -> str:
    """A command line that is safe to paste into a shell."""
    # Left to itself, `remove` covers every detector of the source.
    implied = name.detector == DEFAULT_DETECTOR and verb != "remove"
    detector = [] if implied else [f"--detector={name.detector}"]
    return shlex.join(["guardcal", verb, name.source, *detector, *options])


_COMMANDS = {
    "accept": ("accept",),
    "remove": ("remove", "--dry-run"),
    "pin": ("pin",),
    "unpin": ("pin", "--clear"),
    "set_policy": ("policy",),
    "show_policy": ("policy",),
    "show_drift": ("drift",),
}


def _plain(alert: Alert | Finding) -> Advice:
    """For a kind of alert that has no words of its own."""
    facts = {name: value for name, value in alert.facts.items() if name not in ("serving", "since")}
    listed = ", ".join(f"{name.replace('_', ' ')}: {value}" for name, value in facts.items())
    what = f"{alert.kind.replace('_', ' ')} since {_time(alert.facts['since'])}"
    return Advice(f"{what} ({listed})" if listed else what, ())


def _drift(facts: Facts, accept: Action, remove: Action) -> list[Step]:
    suspect = "a flood of attacks" if facts["riskier"] else "a broken detector or feed"
    purpose = "end the hold with" if facts["awaits_acceptance"] else "run"
    return [
        Step(_moved(facts)),
        Step(f"If the traffic is normal now, {purpose}", accept),
        Step(f"If the change came from {suspect}, stop that, and count its scores with", remove),
        Step("Those times are estimates; once they are right, run it without --dry-run"),
    ]


def _moved(facts: Facts) -> str:
    mirrored = facts["quantile"] == "p99" and facts["serving"]["flag"] == "below"
    name = "p99 (the lowest 1%)" if mirrored else facts["quantile"]
    verb, side = ("rose", "above") if facts["direction"] == "up" else ("fell", "below")
    what = f"the benign {name} {verb} after {_time(facts['since'])}"
    current, baseline, ratio = facts["current"], facts["baseline"], facts["ratio"]
    if facts["calm_since"]:
        return (
            f"{what}, and has looked normal again since {_time(facts['calm_since'])}; if that "
            f"lasts, this alert resolves at {_time(facts['resolves_at'])}"
        )
    if current is None or baseline is None:
        return what
    if (current < baseline) == (verb == "rose") and current != baseline:
        return f"{what}, and is now {number(current)} against a baseline of {number(baseline)}"
    if number(current) == number(baseline):
        return f"{what}: the share of scores {side} its baseline of {number(baseline)} has changed"
    times = f" ({ratio:.3g} times as much)" if ratio and abs(ratio - 1) > 0.05 else ""
    return f"{what}, from {number(baseline)} to {number(current)}{times}"


def _breach(facts: Facts, action: Action) -> list[Step]:
    rate, cause = rate_of(facts["count"], facts["total"]), facts["cause"]
    what = Step(
        f"{rate.count:,} of the last {rate.total:,} benign scores were flagged "
        f"({percent(rate.low, 2)} to {percent(rate.high, 2)}), against a budget of "
        f"{exact_percent(facts['serving']['budget'])}"
    )
    if others := [name for name in facts.get("levels", ()) if name != facts.get("level")]:
        what = Step(f"{what.text}; also over budget: {some_of('level', others)}")
    look = Step("To see how the scores have moved, run", action)
    steps = {
        "pin": [Step("To end the pin, run", action)],
        "tighten": [Step("If they are not attacks, end the hold with", action)],
        "following": [Step("The threshold follows the drift, so this should end by itself"), look],
        None: [Step("Look at the flagged requests: they may be attacks"), look],
    }
    return [what, *steps.get(cause, [Step(f"If they are not attacks, relax {cause}:", action)])]


def _censored(facts: Facts, accept: Action) -> list[Step]:
    return [
        Step(
            "scores keep landing just short of the threshold and none beyond it, so the guardrail "
            "seems to post only what it allowed"
        ),
        Step("Make it post every score, whatever the verdict; if it already does, run", accept),
    ]


def _stuck(facts: Facts, accept: Action) -> list[Step]:
    return [
        Step(
            f"most or all scores since {_time(facts['since'])} have been {facts['score']!r}, so "
            "the detector is probably down"
        ),
        Step("Check the detector. These scores are left out, and this ends when they stop"),
        Step("Only if it is meant to give this one score from now on, run", accept),
    ]


def _late(facts: Facts) -> list[Step]:
    return [
        Step(
            f"{facts['count']:,} of the last {facts['total']:,} scores were observed over an hour "
            "before the stream's newest, so no monitor sees them, and they only fill spare room"
            " in the window"
        ),
        Step("Check the guardrails' clocks and time zones, or post without observed_at"),
    ]


def _not_applied(facts: Facts) -> list[Step]:
    applied = facts["applied"]
    used = "no threshold" if applied is None else f"{applied!r} instead of the served threshold"
    return [
        Step(
            f"a guardrail has been applying {used} since {_time(facts['since'])}, which affects "
            f"{percent(facts['share'], 2)} of recent scores"
        ),
        Step("Check that every replica can fetch the threshold, keeps doing so, and uses it"),
    ]


def _blind(facts: Facts, action: Action, *more: Action) -> list[Step]:
    if "limit" in facts:
        return [
            Step(_stopped(facts)),
            Step("If attacks were posted as benign, remove them; to see since when, run", action),
            Step("Otherwise review the limit with", *more),
        ]
    what, remedy = _blindness(facts)
    return [Step(what), Step("To end the pin, run" if action.kind == "unpin" else remedy, action)]


def _blindness(facts: Facts) -> tuple[str, str]:
    panel = "thresholds" in facts["serving"]
    if facts["cause"] == "saturated" and panel:
        return (
            "every member's threshold is at the end of its score range, so nothing can be flagged",
            "Post logits in place of probabilities, or remove any flood of attacks; to look for "
            "one, run",
        )
    if facts["cause"] == "saturated":
        return (
            "the threshold is at the end of the score range, so nothing can be flagged",
            "Post logits in place of probabilities, or remove any flood of attacks; meanwhile pin "
            "a cutoff of your choosing, as in",
        )
    if facts["cause"] == "marginal":
        return (
            "the threshold has only just stopped being blind, and chance could take it back",
            "This resolves once there is a margin; to make one, review the limits with",
        )
    caught = f"the threshold catches {facts['caught']:,} of {counted(facts['attacks'], 'attack')}"
    if facts["cause"] == "flag":
        return (
            f"{caught}, and most of them score on the safe side of the benign median",
            "The policy's flag may be the wrong way round; if so, run",
        )
    if facts["cause"] == "ties":
        tied = f"{percent(facts['tied_share'], 2)} of " if "tied_share" in facts else ""
        return (
            f"{caught}: attacks tie with it, and so do {tied}benign scores",
            "Post a finer score, or raise the budget past that share; to see it, run",
        )
    check = "each member's flag" if panel else "that these attacks were scored by this detector"
    return (
        f"{caught}, no more than its share of benign traffic",
        f"Check {check}, and that no flood of {'attacks' if panel else 'them'} was "
        "posted as benign; to see the budget, run",
    )


def _stopped(facts: Facts) -> str:
    limit = f"loosest_threshold ({facts['limit']!r})"
    if facts["cause"] == "min_recall":
        limit = f"min_recall ({exact_percent(facts['limit'])} of the stored attacks)"
    if facts["needed"] is None and facts["serving"]["reason"] == facts["cause"]:
        return f"keeping the budget needs a threshold that {limit} forbids"
    if facts["needed"] is None:
        return f"{limit} forbids the threshold that would be held"
    needed = number(facts["needed"])
    return f"keeping the budget needs a threshold of {needed}, which {limit} forbids"


def _stale(facts: Facts, silence: Action) -> list[Step]:
    return [
        Step(f"no benign score has arrived since {_time(facts['since'])}"),
        Step("Check that the guardrail is running, and its GUARDCAL_URL and key"),
        Step("If the silence is expected, run", silence),
    ]


def _uncertified(facts: Facts, show_policy: Action) -> list[Step]:
    what = f"no threshold has been certified since {_time(facts['since'])}"
    if facts["serving"]["reason"] == "strictest_threshold":
        return [
            Step(f"{what}, because the window's is stricter than strictest_threshold allows"),
            Step("Check that the detector and its input are sound, or relax that:", show_policy),
        ]
    outlook = "Check that the guardrail posts every score"
    if facts["unreachable"]:
        outlook = "At this rate, and with these groups, the window will never have enough"
    elif facts["ready_at"]:
        outlook = f"At this rate it will have enough at about {_time(facts['ready_at'])}"
    return [
        Step(f"{what}, because the window has too few scores"),
        Step(outlook),
        Step(
            "A larger budget, max_age_seconds or window_size may help; see them with", show_policy
        ),
    ]


_WORDS: dict[str, Callable[..., list[Step]]] = {
    "median_drift": _drift,
    "p99_drift": _drift,
    "budget_breach": _breach,
    "censored_feed": _censored,
    "stuck": _stuck,
    "late_scores": _late,
    "not_applied": _not_applied,
    "blind": _blind,
    "stale": _stale,
    "uncertified": _uncertified,
}
"""Each takes the facts and then the actions, and gives what happened, followed by the advice."""


def _serving(record: Facts) -> str:
    panel = record.get("thresholds")
    if record["threshold"] is None and not panel:
        return "No threshold is being served, so guardrails are on their own fallbacks"
    serving = (
        "Serving each member's threshold" if panel else f"Serving {number(record['threshold'])}"
    )
    unit = "request" if panel else "score"
    if record["status"] == "certified":
        return f"{serving}, certified on {counted(record['n'], unit)}"
    if record["status"] == "pinned":
        return f"{serving}, pinned by a person"
    if record["status"] == "borrowed":
        return f"{serving}, borrowed and not certified"
    held = f"{serving}, held from earlier and not certified"
    if record["scores_needed"] and record["reason"] in ("drift", "too_few_scores"):
        return f"{held}; the window needs {counted(record['scores_needed'], f'more {unit}')}"
    return held


def _time(iso: str) -> str:
    return utc_minute(datetime.fromisoformat(iso))


def _instant(iso: str) -> str:
    return f"{datetime.fromisoformat(iso).astimezone(UTC):%Y-%m-%dT%H:%M:%S.%fZ}"
