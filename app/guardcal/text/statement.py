"""The sentence that a threshold earns."""

from guardcal.domain.calibration.record import Borrowed, Caveat, Level, Reason, Threshold
from guardcal.text.numbers import counted, exact_percent, percent, some_of

_WHY_HELD: dict[Reason, str] = {
    "drift": "the traffic has changed",
    "censored_feed": "the guardrail seems to post only the scores that it allowed",
    "constant_scores": "the detector seems to be down, and keeps giving the same score",
    "too_few_scores": "the window has too few scores",
    "min_recall": "the window's threshold catches fewer attacks than min_recall asks",
    "loosest_threshold": "the window's threshold is past loosest_threshold",
    "strictest_threshold": "the window's threshold is past strictest_threshold",
}


def statement(record: Threshold) -> str:
    if record.status == "warming_up":
        return _warming_up(record)
    sentences = [_claim(record)]
    if record.status in ("held", "borrowed") and record.scores_needed:
        sentences.append(
            f"The window needs {counted(record.scores_needed, f'more {_unit(record)}')}."
        )
    sentences += _outlook(record) + _groups(record)
    return " ".join(sentences + _doubts(record))


def _claim(record: Threshold) -> str:
    if record.panel:
        return _panel_claim(record)
    rule = f"Flag scores {record.flag} {record.threshold!r}"
    if record.status == "pinned":
        return f"{rule}: a person pinned this threshold, and it carries no promise."
    if record.borrowed:
        return f"{rule}: {_terms(record, record.borrowed)}"
    if record.reason is None:
        scores = f"the last {counted(record.n, 'score')}"
        if record.basis == "time_of_day":
            scores = f"{counted(record.n, 'score')} from this hour on earlier days"
        return (
            f"{rule}: at most {exact_percent(record.budget)} of benign traffic like {scores} is "
            f"flagged, with {exact_percent(record.confidence)} confidence."
        )
    why = _WHY_HELD[record.reason]
    if record.threshold is None:
        return f"No threshold is served: {why}, and no earlier threshold qualifies."
    return f"{rule}: this earlier threshold is held, with no promise, because {why}."


def _panel_claim(record: Threshold) -> str:
    rule = "Flag a request if any member's score is beyond its threshold"
    if record.reason is None:
        return (
            f"{rule}: at most {exact_percent(record.budget)} of benign traffic like the last "
            f"{counted(record.n, 'request')} is flagged, with "
            f"{exact_percent(record.confidence)} confidence."
        )
    why = _WHY_HELD[record.reason].replace("the detector", "a member")
    if limited := [member.detector for member in record.members or () if member.past_limit]:
        why = why.replace(
            "window's threshold", f"window's threshold for {some_of('member', limited)}"
        )
    if not record.serves:
        return f"No thresholds are served: {why}, and no earlier ones qualify."
    return f"{rule}: these earlier thresholds are held, with no promise, because {why}."


def _unit(record: Threshold) -> str:
    return "request" if record.panel else "score"


def _terms(record: Threshold, borrowed: Borrowed) -> str:
    budget, chance = exact_percent(record.budget), borrowed.chance_over_budget
    if chance is not None:
        return (
            "this threshold is borrowed from other sources, and is not certified for this one. "
            f"For a source like them, the chance that it flags over {budget} of benign traffic is "
            f"at most {exact_percent(chance)}. For any other, nothing is promised."
        )
    assert record.best_available, "only its own scores can show that a source is unlike the rest"
    return (
        "too many of this source's scores pass the threshold that others lend it, so this is the "
        f"riskiest of its own {counted(record.n, 'score')}. The budget of {budget} is not "
        f"promised: at most {percent(record.best_available.fpr_upper_bound)} of benign traffic "
        f"like them is flagged, with {exact_percent(record.confidence)} confidence."
    )


def _warming_up(record: Threshold) -> str:
    sentences = [
        f"No threshold yet: certifying {exact_percent(record.budget)} with "
        f"{exact_percent(record.confidence)} confidence needs "
        f"{counted(record.scores_needed, f'more benign {_unit(record)}')}."
    ]
    if best := record.best_available:
        sentences.append(
            f"From the {record.n:,} so far, flagging scores {record.flag} {best.threshold!r} "
            f"flags at most {percent(best.fpr_upper_bound)} of benign traffic like them."
        )
    return " ".join(sentences + _outlook(record) + _groups(record) + _doubts(record))


def _outlook(record: Threshold) -> list[str]:
    if "unreachable" in record.warnings:
        return [
            "At this stream's rate, max_age_seconds or window_size ends the window before it has "
            "enough."
        ]
    return []


def _doubts(record: Threshold) -> list[str]:
    """What a reader of the promise alone must still be told."""
    sentences = []
    if aside := record.set_aside:
        what, whom = counted(aside.scores, _unit(record)), counted(aside.groups, "group")
        sentences.append(
            f"This leaves out {what} from {whom} that would have swayed "
            "the window, and is about everyone else."
        )
    sentences += _of_members(record) + _of_levels(record)
    if "saturated" in record.warnings:
        sentences.append("No score between 0 and 1 can pass this threshold, so it flags nothing.")
    if "late_scores" in record.warnings:
        sentences.append("Over a fifth of recent scores came as backfill, which is not watched.")
    return sentences


def _of_members(record: Threshold) -> list[str]:
    members, sentences = record.members or (), []
    if unspent := [member for member in members if member.unspent_turns]:
        shares = (f"{m.detector} ({m.unspent_turns} of {m.turns} turns)" for m in unspent)
        sentences.append(f"Tied scores leave part of the budget unspent by {', '.join(shares)}.")
    if constant := [m.detector for m in members if "constant_scores" in m.warnings]:
        sentences.append(f"The window holds only one score for {some_of('member', constant)}.")
    return sentences + _saturated(record, "member", {m.detector: m.warnings for m in members})


def _of_levels(record: Threshold) -> list[str]:
    levels, sentences = record.levels, []
    if unbacked := [name for name, level in levels.items() if level.status != "certified"]:
        states = (f"{name} ({_standing(levels[name])})" for name in unbacked)
        sentences.append(f"Levels with no promise: {', '.join(states)}.")
    return sentences + _saturated(record, "level", {n: each.warnings for n, each in levels.items()})


def _standing(level: Level) -> str:
    if level.status == "held" and level.threshold is None:
        return "no threshold"
    return level.status.replace("_", " ")


def _saturated(record: Threshold, noun: str, warnings: dict[str, tuple[Caveat, ...]]) -> list[str]:
    if "partly_saturated" not in record.warnings:
        return []
    names = [name for name, own in warnings.items() if "saturated" in own]
    return [f"No score between 0 and 1 can pass {some_of(noun, names)}."] if names else []


def _groups(record: Threshold) -> list[str]:
    if record.effective_n == record.n:
        return []
    if record.effective_n == 1:
        return ["Nearly all of these scores share one group, so more groups are needed."]
    return [
        "Scores in one group resemble each other, so these count as about "
        f"{counted(record.effective_n, f'independent {_unit(record)}')}; that is an approximation."
    ]
