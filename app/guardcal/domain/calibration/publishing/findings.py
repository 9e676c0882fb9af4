"""Each open alert's facts: how urgent it is, and what can be done about it."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from guardcal.domain.alerts import Action, AlertKind, Facts, Finding, Severity
from guardcal.domain.calibration.choosing.levels import served_levels
from guardcal.domain.calibration.publishing.situation import Situation
from guardcal.domain.calibration.traffic.change_times import started_at, suspect_period
from guardcal.domain.calibration.traffic.summary import Summary
from guardcal.domain.monitors import breach, censoring, not_applied, stuck
from guardcal.domain.monitors.drift import KINDS
from guardcal.domain.monitors.level_breach import LEVEL_BREACH, condition_of
from guardcal.domain.monitors.registry import MONITORS
from guardcal.domain.policy import mirror
from guardcal.stats.drift.evidence import Move

_BY_NAME = {monitor.name: monitor for monitor in MONITORS}
_ACCEPT, _UNPIN = Action("accept"), Action("unpin")
_SHOW_DRIFT, _SHOW_POLICY = Action("show_drift"), Action("show_policy")

_SERVING = ("status", "reason", "threshold", "flag", "n", "scores_needed", "budget", "mode")

_Details = tuple[Severity, Facts, list[Action]]


def explain(at: Situation, summary: Summary) -> tuple[Finding, ...]:
    """A finding for each of the record's alerts."""
    return tuple(_finding(at, summary, kind) for kind in at.record.alerts)


def _finding(at: Situation, summary: Summary, kind: AlertKind) -> Finding:
    record, opened = at.record, at.state.decisions.open
    raised = {n: e for n, m in at.members.items() if (e := m.state.decisions.open.get(kind))}
    if raised and kind not in opened:
        # One alert for all the members that it concerns, in the words of the first.
        names = sorted(raised, key=lambda name: raised[name].found.seq)
        first = _finding(at.members[names[0]], summary.members[names[0]], kind)
        return replace(first, facts=first.facts | {"members": names})
    if move := next((m for m, e in at.state.decisions.shifts.items() if e.kind == kind), None):
        severity, facts, actions = _drift(at, summary, move)
    else:
        severity, facts, actions = _DETAILS.get(kind, _as_monitored)(at, kind)
    if record.mode == "shadow":
        severity = "warning"  # Its verdicts reach no user, so it need wake nobody.
    level = record.levels.get(facts.get("level", ""))
    serving = {name: getattr(level, name, getattr(record, name)) for name in _SERVING}
    serving |= {"thresholds": record.thresholds} if record.panel else {}
    return Finding(
        kind, severity, facts.get("direction"), facts | {"serving": serving}, tuple(actions)
    )


def _as_monitored(at: Situation, kind: AlertKind) -> _Details:
    raised = at.state.decisions.open[kind]
    since = {"since": raised.began.at.isoformat()}
    if (monitor := _BY_NAME.get(kind)) is None:
        return "warning", since | raised.facts, []
    return monitor.severity, since | monitor.facts(at.state.sums[kind], raised), []


def _drift(at: Situation, summary: Summary, move: Move) -> _Details:
    decisions, kind = at.state.decisions, KINDS[move[0]]
    movement = summary.median if move[0] == "median" else summary.p99
    calm_since = decisions.calm_since.get(kind)
    facts = {
        "quantile": move[0],
        "direction": movement.direction,
        "riskier": move[1] == "up",
        "since": started_at(decisions, move).isoformat(),
        "baseline": movement.baseline.value,
        "current": movement.current.value,
        "ratio": movement.ratio,
        "calm_since": calm_since and calm_since.isoformat(),
        "resolves_at": calm_since and (calm_since + at.stream.tuning.calm).isoformat(),
        "awaits_acceptance": at.awaits_acceptance,
    }
    period = {end: t.isoformat() for end, t in vars(suspect_period(decisions, move)).items() if t}
    # An open drift never drops in severity. The hold after a fall ends by itself.
    earlier = at.state.published.findings if at.state.published else ()
    was_urgent = any((each.kind, each.severity) == (kind, "critical") for each in earlier)
    urgent = was_urgent or at.choice.stopped_by or (at.awaits_acceptance and move[1] == "up")
    return "critical" if urgent else "warning", facts, [_ACCEPT, Action("remove", period)]


def _breach(at: Situation, kind: AlertKind) -> _Details:
    """Of the main budget or else, if only levels are over theirs, of the smallest of those."""
    opened, budgets = at.state.decisions.open, at.stream.policy.levels
    levels = sorted((n for n in budgets if condition_of(n) in opened), key=budgets.__getitem__)
    pinned, unpin = at.record.pin is not None, _UNPIN
    if kind in opened or not levels:
        severity, facts, _ = _as_monitored(at, kind)
    else:
        name, raised = levels[0], opened[condition_of(levels[0])]
        counts = breach.BREACH.facts(at.state.sums[LEVEL_BREACH.name].of(name), raised)
        severity, facts = (
            "critical",
            {"since": raised.began.at.isoformat(), "level": name, **counts},
        )
        at = replace(at, choice=served_levels(at.stream, at.choice, at.record.computed_at)[name])
        pinned = at.choice.status == "pinned"
        unpin = Action("unpin", {"level": at.choice.pin_of}) if at.choice.pin_of else _UNPIN
    facts |= {"levels": levels} if levels else {}
    if pinned:
        return severity, facts | {"cause": "pin"}, [unpin]
    if at.choice.stopped_by:
        return severity, facts | {"cause": at.choice.stopped_by}, [_SHOW_POLICY]
    if at.awaits_acceptance:
        return severity, facts | {"cause": "tighten"}, [_ACCEPT]
    if at.choice.reason == "drift":
        return "warning", facts | {"cause": "following"}, [_SHOW_DRIFT]
    return severity, facts | {"cause": None}, [_SHOW_DRIFT]


def _distrusted(at: Situation, kind: AlertKind) -> _Details:
    """A stuck detector, with its one score, or a censored feed, with where it was cut."""
    severity, facts, _ = _as_monitored(at, kind)
    score = mirror(facts.pop("risk"), at.stream.policy.flag)
    return severity, facts | {"score": None if at.members else score}, [_ACCEPT]


def _not_applied(at: Situation, kind: AlertKind) -> _Details:
    severity, facts, _ = _as_monitored(at, kind)
    risk = facts["risk"]
    applied = None if risk is None else mirror(risk, at.stream.policy.flag)
    return severity, {"since": facts["since"], "applied": applied, "share": facts["share"]}, []


def _blind(at: Situation, kind: AlertKind) -> _Details:
    policy, cause, needed = at.stream.policy, at.blind_because, at.choice.certificate.risk
    recall = at.record.recall
    facts: Facts = {"cause": cause or "marginal"}
    facts |= {"caught": recall.count, "attacks": recall.total} if recall else {}
    if cause == "min_recall" or cause == "loosest_threshold":
        facts |= {"members": list(at.choice.limited)} if at.choice.limited else {}
        forbidden = needed is not None and at.choice.reason == cause
        facts["needed"] = mirror(needed or 0.0, policy.flag) if forbidden else None
        return "critical", facts | {"limit": getattr(policy, cause)}, [_SHOW_DRIFT, _SHOW_POLICY]
    if at.record.pin:
        return "critical", facts, [_UNPIN]
    if cause == "flag":
        other = "below" if policy.flag == "above" else "above"
        return "critical", facts, [Action("set_policy", {"flag": other})]
    if cause == "ties" and at.choice.risk is not None:
        benign = at.choice.basis.window.risk
        tied = int(np.count_nonzero(benign >= at.choice.risk)) / max(len(benign), 1)
        return "critical", facts | {"tied_share": tied}, [_SHOW_POLICY]
    pin = _SHOW_DRIFT if at.members else Action("pin", {"threshold": 0.5})
    return "critical", facts, [pin if cause == "saturated" else _SHOW_POLICY]


def _stale(at: Situation, kind: AlertKind) -> _Details:
    silence = Action("set_policy", {"stale_after_seconds": None})
    return "warning", {"since": at.stream.silent_since.isoformat()}, [silence]


def _uncertified(at: Situation, kind: AlertKind) -> _Details:
    since, ready_at = at.state.lingering.short_since, at.record.ready_at
    facts = {
        "since": since and since.isoformat(),
        "ready_at": ready_at and ready_at.isoformat(),
        "unreachable": "unreachable" in at.record.warnings,
    }
    return "warning", facts, [_SHOW_POLICY]


_DETAILS: dict[AlertKind, Callable[[Situation, AlertKind], _Details]] = {
    breach.KIND: _breach,
    censoring.KIND: _distrusted,
    stuck.KIND: _distrusted,
    not_applied.KIND: _not_applied,
    "blind": _blind,
    "stale": _stale,
    "uncertified": _uncertified,
}
