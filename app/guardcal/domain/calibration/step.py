"""The pure step: a stream's state and its new scores give the next state and what to serve."""

from collections.abc import Callable
from dataclasses import replace
from datetime import datetime, timedelta

from guardcal.domain.calibration import findings
from guardcal.domain.calibration.amending import amend, mended_breach
from guardcal.domain.calibration.describing import describe
from guardcal.domain.calibration.findings import Situation
from guardcal.domain.calibration.hourly import next_hour
from guardcal.domain.calibration.intake import Intake
from guardcal.domain.calibration.lending import with_loan
from guardcal.domain.calibration.record import Threshold
from guardcal.domain.calibration.state import Published, Requests, State, Stream
from guardcal.domain.calibration.summary import summarise
from guardcal.domain.calibration.window import Evidence, PastScores
from guardcal.domain.monitors.drift import DRIFT, Drift
from guardcal.domain.scores import Scores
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
    intake = Intake(stream, replace(state, policy=stream.policy), evidence, past, now)
    amended = amend(intake, state.policy, requests or Requests())
    # Settling comes first, so that an alert is open for one step at least, however old its scores.
    intake.settle()
    intake.take(scores, through)
    choice = with_loan(intake.choose(), stream, intake.evidence)
    if mended := mended_breach(intake, choice):
        intake.note(mended)
    record = describe(stream, intake.state, choice, intake.evidence, now)
    situation = findings.assess(Situation(stream, intake.state, intake.evidence, choice, record))
    intake.state = situation.state
    wait_until = None if force or amended else _routine_until(situation)
    if wait_until is None or now >= wait_until:
        intake.serve(choice)
        record = replace(situation.record, statement=wording(situation.record))
        record = _versioned(record, state.published, state.policy == stream.policy)
        published = _published(replace(situation, record=record))
        intake.state, wait_until = replace(intake.state, published=published), None
    return replace(intake.state, due_at=_next_due(situation, now, wait_until)), intake.evidence


def _routine_until(at: Situation) -> datetime | None:
    """Until when this record can wait; None if it is news."""
    published, record = at.state.published, at.record
    if not published or record.status not in ("certified", "pinned"):
        return None
    served = published.record
    if (served.status, served.alerts, served.basis) != (record.status, record.alerts, record.basis):
        return None
    if published.bounds.after != at.evidence.bounds.after:
        return None
    if served.computed_at > record.computed_at:
        return None  # The clock has gone back.
    return served.computed_at + at.stream.tuning.publish_every


def _published(at: Situation) -> Published:
    state, window = at.state, at.evidence.window
    drift: Drift = state.sums[DRIFT.name]
    summary = summarise(drift, state.decisions, at.evidence, at.stream.policy.flag)
    return Published(
        record=at.record,
        summary=summary,
        findings=findings.explain(at, summary),
        bounds=at.evidence.bounds,
        span=(int(window.seq.min()) if len(window) else state.cursor + 1, state.cursor),
        baseline=(state.decisions.baseline_after + 1, drift.baseline_end),
        baseline_read_through=max(drift.baseline.read_through, drift.baseline_end),
        set_aside=at.choice.basis.groups_aside,
        hours=at.choice.basis.hours,
    )


def _versioned(record: Threshold, earlier: Published | None, same_policy: bool) -> Threshold:
    if earlier is None:
        return replace(record, version=1)
    served = earlier.record
    same = same_policy and all(
        getattr(record, field) == getattr(served, field)
        for field in ("threshold", "status", "reason", "basis", "borrowed")
    )
    if same and replace(record, version=served.version, computed_at=served.computed_at) == served:
        return served
    # Replicas' clocks differ, and `?at=` relies on history's times never going back.
    computed_at = max(record.computed_at, served.computed_at)
    return replace(record, version=served.version + (not same), computed_at=computed_at)


def _next_due(at: Situation, now: datetime, publish_at: datetime | None) -> datetime | None:
    stream, window = at.stream, at.evidence.window
    ahead = [*findings.deadlines(at), stream.pin.expires_at if stream.pin else None]
    ahead.append(next_hour(at.state, at.choice, now))
    if stream.policy.max_age_seconds is not None and len(window):
        lifetime = timedelta(seconds=stream.policy.max_age_seconds, microseconds=1)
        ahead.append(from_micros(window.time.min()) + lifetime)
    deadlines = [time for time in ahead if time and time > now]
    deadlines += [since + stream.tuning.calm for since in at.state.decisions.calm_since.values()]
    return min(filter(None, (*deadlines, publish_at)), default=None)
