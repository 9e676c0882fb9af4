"""Each member as a stream of its own, made of one column of the panel's requests."""

from collections.abc import Callable
from dataclasses import replace
from datetime import datetime
from functools import cache

import numpy as np

from guardcal.domain.calibration.intake.intake import Intake
from guardcal.domain.calibration.state import State, Stream
from guardcal.domain.calibration.window import Bounds, Evidence, PastScores, gathered
from guardcal.domain.panels import member_policies
from guardcal.domain.scores import Scores
from guardcal.stats.arrays import Ints


def column(scores: Scores, place: int) -> Scores:
    if scores.members is None:
        return scores
    return replace(scores, risk=np.ascontiguousarray(scores.members[:, place]), members=None)


class SharedPast:
    """The panel's stored requests. Its members ask the same questions, so each is read once."""

    def __init__(self, past: PastScores) -> None:
        self.between, self.evidence = cache(past.between), cache(past.evidence)
        self.first_live, self.last_live = cache(past.first_live), cache(past.last_live)
        self._among: Callable[[bytes], Scores] = cache(
            lambda seqs: past.among(np.frombuffer(seqs, np.int64))
        )

    def among(self, seqs: Ints) -> Scores:
        return self._among(seqs.astype(np.int64).tobytes())


class MemberPast:
    def __init__(self, past: SharedPast, place: int) -> None:
        self._past, self._place = past, place

    def between(self, after: int, through: int) -> Scores:
        return column(self._past.between(after, through), self._place)

    def first_live(self, after: int, through: int, limit: int) -> Scores:
        return column(self._past.first_live(after, through, limit), self._place)

    def last_live(self, after: int, through: int, limit: int) -> Scores:
        return column(self._past.last_live(after, through, limit), self._place)

    def among(self, seqs: Ints) -> Scores:
        return column(self._past.among(seqs), self._place)

    def evidence(self, bounds: Bounds, max_attacks: int) -> Scores:
        # Storage cannot tell one member's repeated score from the others of its outage.
        outages = tuple(replace(gap, whole=True) for gap in bounds.outages)
        found = self._past.evidence(replace(bounds, outages=outages), max_attacks)
        return column(found, self._place)


def intakes(
    stream: Stream, state: State, evidence: Evidence, past: PastScores, now: datetime
) -> dict[str, Intake]:
    """By member, under its present policy, and with its evidence as of the panel's cursor."""
    found, shared, most = {}, SharedPast(past), stream.tuning.max_attacks
    for place, (name, policy) in enumerate(member_policies(stream.policy, stream.members).items()):
        own = replace(state.members.get(name) or State(), policy=policy)
        reader, bounds, had = MemberPast(shared, place), own.bounds(now), evidence.members.get(name)
        if not (had and had.bounds.through == own.cursor and bounds.follows(had.bounds)):
            had = gathered(reader.evidence(bounds, most), bounds, most)
        alone = Stream(
            stream.name, policy, stream.silent_since, tuning=stream.tuning, in_panel=True
        )
        found[name] = Intake(alone, own, had, reader, now)
    return found
