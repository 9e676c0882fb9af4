"""The pure step: a stream's state and its new scores give the next state and what to serve."""

from collections.abc import Callable
from dataclasses import replace
from datetime import datetime, timedelta

from guardcal.domain.calibration.choosing.choice import Choice
from guardcal.domain.calibration.choosing.hourly import next_hour
from guardcal.domain.calibration.choosing.lending import with_loan
from guardcal.domain.calibration.choosing.levels import served_levels
from guardcal.domain.calibration.intake.amending import amend, mended_breaches
from guardcal.domain.calibration.intake.intake import Intake
from guardcal.domain.calibration.panels.describing import panel_situation
from guardcal.domain.calibration.panels.intake import PanelIntake
from guardcal.domain.calibration.publishing import findings
from guardcal.domain.calibration.publishing.describing import describe
from guardcal.domain.calibration.publishing.situation import Situation, alert_deadlines, assess
from guardcal.domain.calibration.record import Threshold
from guardcal.domain.calibration.state import Published, Requests, State, Stream
from guardcal.domain.calibration.traffic.summary import (
    Summary,
    measured_rate,
    summarise,
    summarise_panel,
)
from guardcal.domain.calibration.window import Evidence, PastScores
from guardcal.domain.monitors.drift import DRIFT, Drift
from guardcal.domain.scores import Scores
from guardcal.domain.stamps import level_flags
from guardcal.domain.times import from_micros

Wording = Callable[[Threshold], str]
"""Gives a record's statement."""


def step(
    stream: Stream,
    state: State,
    evidence: Evidence,
    past: PastScores,
    scores: Scores,
    *,
    through: int,
    now: datetime,
    wording: Wording,
    requests: Requests | None = None,
    force: bool = False,
) -> tuple[State, Evidence]:
    """Take in the scores from the cursor up to `through`. The outcome is `State.published`.

    `evidence` is as of the cursor, under the stream's policy. A change of status or of alerts is
    published at once. A routine move of the number waits for `publish_every`, unless forced.
    """
    given, requests = (
        (stream, replace(state, policy=stream.policy), evidence, past, now),
        requests or Requests(),
    )
    panel = PanelIntake(*given) if stream.members else None
    intake = panel or Intake(*given)
    amended = panel.run_members(scores, through, requests) if panel else False
    amended |= amend(intake, state.policy, requests)
    # Settling comes first, so that an alert is open for one step at least, however old its scores.
    intake.settle()
    intake.take(scores, through)
    choice = with_loan(intake.choose(), stream, intake.evidence)
    intake.note(*mended_breaches(intake, choice))
    situation = assess(panel_situation(panel, choice) if panel else _situation(intake, choice))
    intake.state = situation.state
    wait_until = None if force or amended else _routine_until(situation)
    if wait_until is None or now >= wait_until:
        intake.serve(choice)
        record = replace(situation.record, statement=wording(situation.record))
        record = _versioned(
            record, state.published, (state.policy, state.panel) == (stream.policy, stream.members)
        )
        published = _published(replace(situation, record=record))
        intake.state, wait_until = replace(intake.state, published=published), None
    return replace(intake.state, due_at=_next_due(situation, now, wait_until)), intake.evidence


def _situation(intake: Intake, choice: Choice) -> Situation:
    record = describe(intake.stream, intake.state, choice, intake.evidence, intake.now)
    return Situation(intake.stream, intake.state, intake.evidence, choice, record)


def _standing(record: Threshold) -> list[object]:
    """What kind of threshold each budget has."""
    return [(each.status, each.reason, each.basis) for each in record.budgets]


def _routine_until(at: Situation) -> datetime | None:
    """Until when this record can wait; None if it is news."""
    published, record = at.state.published, at.record
    if not published or record.status not in ("certified", "pinned"):
        return None
    served = published.record
    if (served.alerts, _standing(served)) != (record.alerts, _standing(record)):
        return None
    if published.bounds.after != at.evidence.bounds.after:
        return None
    if served.computed_at > record.computed_at:
        return None  # The clock has gone back.
    return served.computed_at + at.stream.tuning.publish_every


def _summary(at: Situation) -> Summary:
    policy, decisions, evidence = at.stream.policy, at.state.decisions, at.evidence
    if at.members:
        members = {name: _summary(member) for name, member in at.members.items()}
        return summarise_panel(members, decisions, evidence)
    levels = {
        name: measured_rate(level_flags(evidence.level_stamps, policy.levels, name))
        for name in sorted(policy.levels)
    }
    summary = summarise(at.state.sums[DRIFT.name], decisions, evidence, policy.flag)
    return replace(summary, levels=levels) if levels else summary


def baseline_span(state: State) -> tuple[int, int, int]:
    """Its first and last seq, and the last that settled where it ends."""
    drift: Drift = state.sums.get(DRIFT.name) or Drift()
    end = drift.baseline_end
    return state.decisions.baseline_after + 1, end, max(drift.baseline.read_through, end)


def _published(at: Situation) -> Published:
    state, window, summary = at.state, at.evidence.window, _summary(at)
    first, last, read_through = baseline_span(state)
    levels = served_levels(at.stream, at.choice, at.record.computed_at)
    return Published(
        record=at.record,
        summary=summary,
        findings=findings.explain(at, summary),
        bounds=at.evidence.bounds,
        span=(int(window.seq.min()) if len(window) else state.cursor + 1, state.cursor),
        baseline=(first, last),
        baseline_read_through=read_through,
        set_aside=at.choice.basis.groups_aside,
        hours=at.choice.basis.hours,
        levels={name: (c.basis.groups_aside, c.basis.hours) for name, c in levels.items()},
        member_baselines={name: baseline_span(each)[::2] for name, each in state.members.items()},
    )


def _versioned(record: Threshold, earlier: Published | None, same_policy: bool) -> Threshold:
    if earlier is None:
        return replace(record, version=1)
    served = earlier.record
    same = same_policy and _version_of(record) == _version_of(served)
    if same and replace(record, version=served.version, computed_at=served.computed_at) == served:
        return served
    # Replicas' clocks differ, and `?at=` relies on history's times never going back.
    computed_at = max(record.computed_at, served.computed_at)
    return replace(record, version=served.version + (not same), computed_at=computed_at)


def _version_of(record: Threshold) -> list[object]:
    """All that takes a new version to change."""
    numbers = [each.threshold for each in record.budgets]
    return [numbers, record.thresholds, record.borrowed, _standing(record)]


def _next_due(at: Situation, now: datetime, publish_at: datetime | None) -> datetime | None:
    stream, window = at.stream, at.evidence.window
    ahead = [*alert_deadlines(at), *(pin.expires_at for pin in stream.pins.values())]
    ahead.append(next_hour(at.state, at.choice, now))
    if stream.policy.max_age_seconds is not None and len(window):
        lifetime = timedelta(seconds=stream.policy.max_age_seconds, microseconds=1)
        ahead.append(from_micros(window.time.min()) + lifetime)
    deadlines = [time for time in ahead if time and time > now]
    for state in (at.state, *at.state.members.values()):
        deadlines += [since + stream.tuning.calm for since in state.decisions.calm_since.values()]
    return min(filter(None, (*deadlines, publish_at)), default=None)
