"""Feeding a log to the service's own step, batch by batch, on the log's clock."""

import hashlib
from collections.abc import Callable, Iterable, Iterator
from copy import copy
from dataclasses import replace
from datetime import datetime

import numpy as np

from guardcal.domain.alerts import Finding
from guardcal.domain.analysis.backtest import PastAlert, Replayed, ScoreLog, ServedAt, ServedHistory
from guardcal.domain.batch import Batch
from guardcal.domain.calibration.record import Threshold
from guardcal.domain.panels import MemberScores
from guardcal.domain.policy import MAIN, Policy
from guardcal.domain.times import from_micros
from guardcal.text.advice import advice_for, summary
from guardcal.workflows.rehearse import Rehearsal


def replay(
    log: ScoreLog, policy: Policy, size: int, progress: Callable[[int], None] = lambda count: None
) -> Replayed:
    """Each batch is posted with `wait=true` at the time of its last score."""
    rehearsal = Rehearsal(log.name, policy, from_micros(log.time[0]), log.members)
    history, ends = _History(rehearsal.policy.levels), []
    for rows in batches(log, size, policy.stale_after_seconds):
        now = from_micros(log.time[rows.stop - 1])
        rehearsal = _wait(rehearsal, now, history)
        history.note_arrival()
        rehearsal.store(batch_of(log, rows), log.group[rows], now)
        rehearsal.step(now)
        history.note(rehearsal, now, posted=True)
        ends.append(rows.stop)
        progress(rows.stop - rows.start)
    return Replayed(
        **vars(history.main),
        ends=np.array(ends),
        alerts=history.alerts,
        levels=history.levels,
        last_shares=rehearsal.published.record.members or (),
    )


def batches(log: ScoreLog, size: int, stale_after_seconds: int | None) -> Iterator[slice]:
    """`size` scores each, or fewer if waiting for more would make the stream look silent.

    A guardrail posts within a second, so only a real gap in the log may raise that alert.
    """
    start, heard_at = 0, int(log.time[0])
    while start < len(log.time):
        stop = min(start + size, len(log.time))
        if stale_after_seconds is not None:
            in_time = np.searchsorted(log.time[start:stop], heard_at + stale_after_seconds * 10**6)
            stop = start + max(int(in_time), 1)
        if not log.attack[start:stop].all():
            heard_at = int(log.time[stop - 1])
        yield slice(start, stop)
        start = stop


def batch_of(log: ScoreLog, rows: slice) -> Batch:
    score, time = log.score[rows], log.time[rows]
    digest = hashlib.sha256(score.tobytes() + time.tobytes()).digest()
    if not log.members:
        return Batch(log.name, score, time, log.attack[rows], None, digest)
    members = MemberScores(tuple(member.detector for member in log.members), score)
    unstamped = np.zeros(len(time))
    return Batch(log.name, unstamped, time, log.attack[rows], None, digest, members=members)


class _History:
    """What the service would have written to its history and its alerts."""

    def __init__(self, levels: Iterable[str]) -> None:
        self.main = ServedHistory([], [])
        self.levels = {name: ServedHistory([], []) for name in levels}
        self.alerts: list[PastAlert] = []
        self._open: dict[str, tuple[int, Finding]] = {}
        """By kind: the alert's place in `alerts`, and the finding that opened it."""

    def note_arrival(self) -> None:
        for timeline in (self.main, *self.levels.values()):
            last = timeline.thresholds[-1] if timeline.thresholds else None
            timeline.met.append(last if last and last.serves else None)

    def note(self, rehearsal: Rehearsal, now: datetime, *, posted: bool = False) -> None:
        record = rehearsal.published.record
        for name, timeline in {MAIN: self.main, **self.levels}.items():
            own = record.levels.get(name) or record
            entry = ServedAt(now, own.threshold, own.status, own.reason, record.thresholds)
            if posted or entry != replace(timeline.thresholds[-1], at=now):
                timeline.thresholds.append(entry)
        findings = {finding.kind: finding for finding in rehearsal.published.findings}
        for kind in self._open.keys() - findings.keys():
            place, first = self._open.pop(kind)
            # It is over, so there is nothing left to do about it, and no end to forecast.
            what = advice_for(replace(first, facts={**first.facts, "calm_since": None})).what
            words = f"{rehearsal.name}: {what}."
            self.alerts[place] = replace(self.alerts[place], resolved_at=now, summary=words)
        for kind, finding in findings.items():
            place, _ = self._open.setdefault(kind, (len(self.alerts), finding))
            if place == len(self.alerts):
                words = summary(rehearsal.name, finding)
                self.alerts.append(PastAlert(kind, finding.severity, now, None, words))
            else:
                self.alerts[place] = replace(self.alerts[place], severity=finding.severity)


def _news_in(record: Threshold) -> object:
    levels = [(level.status, level.reason) for level in record.levels.values()]
    return record.status, record.reason, record.alerts, levels


def _wait(rehearsal: Rehearsal, until: datetime, history: _History) -> Rehearsal:
    """Run the steps that fall due while no score arrives.

    One falls due whenever a score expires, which in a slow stream is a step for every score. So
    a copy leaps to the end first, and the steps are taken singly only if that brings news.
    """
    if rehearsal.state.due_at is None or rehearsal.state.due_at > until:
        return rehearsal
    before, leapt = rehearsal.published.record, copy(rehearsal)
    after = leapt.step(until, force=False)
    if _news_in(after) == _news_in(before):
        history.note(leapt, until)
        return leapt
    now, done = history.main.thresholds[-1].at, None
    while (due := rehearsal.state.due_at) and due != done and due <= until:
        # A slow batch can bring a deadline that has already passed.
        now, done = max(now, due), due
        rehearsal.step(now, force=False)
        history.note(rehearsal, now)
    return rehearsal
