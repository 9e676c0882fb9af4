"""One stream run through the service's own ingest order and step, with no database or clock."""

from collections.abc import Sequence
from dataclasses import replace
from datetime import datetime

import numpy as np

from guardcal.domain.appending import append
from guardcal.domain.batch import Batch, Head, applied_risks
from guardcal.domain.calibration.record import Threshold, cutoffs_of
from guardcal.domain.calibration.state import Published, Requests, State, Stream, Tuning
from guardcal.domain.calibration.step import step
from guardcal.domain.calibration.window import Bounds, Evidence, gathered
from guardcal.domain.names import StreamName
from guardcal.domain.panels import Member, member_risks, panel_policy
from guardcal.domain.policy import Pin, Policy, mirror
from guardcal.domain.scores import NO_SCORES, Scores, joined
from guardcal.domain.times import to_micros
from guardcal.stats.arrays import Ints
from guardcal.text.statement import statement


class ScoresInMemory:
    """A stream's past, in arrays that grow by doubling."""

    def __init__(self, scores: Scores = NO_SCORES) -> None:
        self._room, self.all = scores, scores

    def add(self, scores: Scores) -> None:
        start, end = len(self.all), len(self.all) + len(scores)
        if end > len(self._room):
            self._room = joined([self.all, scores] * 2 if start else [scores] * 2)
        for room, column in zip(vars(self._room).values(), vars(scores).values(), strict=True):
            if column is not None:
                room[start:end] = column
        self.all = self._room[:end]

    def between(self, after: int, through: int) -> Scores:
        return self.all.split(through)[0].split(after)[1]

    def first_live(self, after: int, through: int, limit: int) -> Scores:
        near = self.between(after, through)[: 2 * limit].live()
        return (near if len(near) >= limit else self.between(after, through).live())[:limit]

    def last_live(self, after: int, through: int, limit: int) -> Scores:
        near = self.between(after, through)[-2 * limit :].live()
        return (near if len(near) >= limit else self.between(after, through).live())[-limit:]

    def among(self, seqs: Ints) -> Scores:
        places = np.minimum(np.searchsorted(self.all.seq, seqs), len(self.all) - 1)
        return self.all[places[self.all.seq[places] == seqs]] if len(self.all) else self.all

    def evidence(self, bounds: Bounds, max_attacks: int) -> Scores:
        return self.between(0, bounds.through)


class Rehearsal:
    """`policy` and the pins may be changed between steps. With `members`, it is a panel."""

    def __init__(
        self, name: StreamName, policy: Policy, created_at: datetime, members: Sequence[Member] = ()
    ) -> None:
        self.members = tuple(sorted(members, key=lambda member: member.detector))
        self.level_pins: dict[str, Pin] = {}
        policy = panel_policy(policy) if members else policy
        self.name, self.policy, self._created_at = name, policy, created_at
        self.pin: Pin | None = None
        self.tuning, self.past, self.state = Tuning(), ScoresInMemory(), State(policy)
        self.evidence = Evidence(self.state.bounds(created_at))
        names = tuple(member.detector for member in self.members)
        self._head = Head(1, 0, None, None, None, policy.flag, members=names)

    @property
    def published(self) -> Published:
        assert self.state.published, "the first step publishes"
        return self.state.published

    def store(self, batch: Batch, groups: Ints, now: datetime) -> Scores:
        """As a post does. `groups` holds a number for each score's group, in the order sent."""
        if not len(batch.score):
            return NO_SCORES
        first = self._head.last_seq + 1
        heads = {batch.stream: self._head}
        rows = append(heads, [batch], now)
        self._head = heads[batch.stream]
        scores = Scores(
            seq=rows.seq,
            risk=mirror(rows.score, self.policy.flag),
            time=rows.time,
            sent=rows.sent_seq,
            flagged=rows.flagged,
            group=groups[rows.sent_seq - first],
            attack=rows.attack,
            late=rows.late,
            arrived=np.full(len(rows.seq), to_micros(now)),
            applied=applied_risks(np.full(len(rows.seq), rows.applied, float), self.policy.flag),
            levels=np.zeros_like(rows.seq) if rows.levels is None else rows.levels,
            members=None if rows.members is None else member_risks(rows.members, self.members),
        )
        self.past.add(scores)
        return scores

    def step(
        self, now: datetime, requests: Requests | None = None, *, force: bool = True
    ) -> Threshold:
        """Take in whatever has been stored. With `force`, it is as after `wait=true`."""
        silent_since, through = self._head.last_score_at or self._created_at, self._head.last_seq
        if requests is not None or self.policy != self.state.policy:
            bounds, most = (
                replace(self.state, policy=self.policy).bounds(now),
                self.tuning.max_attacks,
            )
            self.evidence = gathered(self.past.evidence(bounds, most), bounds, most)
        self.state, self.evidence = step(
            Stream(
                self.name,
                self.policy,
                silent_since,
                self.pin,
                self.tuning,
                level_pins=self.level_pins,
                members=self.members,
            ),
            self.state,
            self.evidence,
            self.past,
            self.past.between(self.state.cursor, through),
            through=through,
            now=now,
            wording=statement,
            requests=requests,
            force=force,
        )
        record = self.published.record
        self._head = replace(
            self._head, threshold=record.threshold, flag=record.flag, cutoffs=cutoffs_of(record)
        )
        return record
