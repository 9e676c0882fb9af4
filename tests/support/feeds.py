"""Scores as the monitors get them, without going through the whole step."""

from dataclasses import replace
from functools import cache

import numpy as np
from pydantic import TypeAdapter

from guardcal.domain.calibration.decisions import Decisions, Entry, apply
from guardcal.domain.monitors.protocol import Context
from guardcal.domain.scores import Scores

SECOND = 1_000_000


def feed(risk, *, request_size=1, flagged=None, group=None, first_seq=1, gap=1):
    """Requests a second apart, each shuffled. Arguments are in the order sent."""
    n = len(risk)
    request = np.arange(n) // request_size
    sent = np.lexsort((np.random.default_rng(n).random(n), request))
    return Scores(
        seq=first_seq + gap * np.arange(n),
        risk=np.asarray(risk, np.float64)[sent],
        time=request * SECOND,
        sent=sent,
        flagged=np.zeros(n, np.int8) if flagged is None else np.asarray(flagged, np.int8)[sent],
        group=np.zeros(n, np.int64) if group is None else np.asarray(group, np.int64)[sent],
        attack=np.zeros(n, bool),
        late=np.zeros(n, bool),
        arrived=request * SECOND,
        applied=np.full(n, np.nan),
    )


def chunks(scores, size):
    return [scores[start : start + size] for start in range(0, len(scores), size)]


codec = cache(TypeAdapter)


class Watched:
    """Some monitors, run as their protocol says. `served` is the rest of their context."""

    def __init__(self, *monitors, **served):
        self.monitors, self.served = monitors, Context(**served)
        self.sums = {monitor.name: monitor.initial for monitor in monitors}
        self.decisions, self.events = Decisions(), []

    @property
    def context(self):
        decided = ("open", "turned", "calm_since", "restarts", "baseline_after")
        return replace(self.served, **{name: getattr(self.decisions, name) for name in decided})

    def take(self, scores):
        while len(scores):
            sums, events = self._advance(scores)
            first = min((event.found.seq for event in events), default=scores.seq[-1])
            taken, scores = scores.split(first)
            self.sums = self._advance(taken)[0] if len(scores) else sums
            self.note(*(event for event in events if event.found.seq == first))
        return self

    def note(self, *events):
        before = self.context
        for event in events:
            self.decisions = apply(self.decisions, Entry(event))
            self.events.append(event)
        for monitor in self.monitors:
            if monitor.since(before) != monitor.since(self.context):
                self.sums[monitor.name] = monitor.initial
        return self

    def through_storage(self):
        """Writes the sums as JSON and reads them back. Gives the number of bytes."""
        texts = {name: codec(type(sums)).dump_json(sums) for name, sums in self.sums.items()}
        self.sums = {n: codec(type(self.sums[n])).validate_json(text) for n, text in texts.items()}
        return sum(map(len, texts.values()))

    def _advance(self, scores):
        sums, events, context = dict(self.sums), [], self.context
        for monitor in self.monitors:
            if len(seen := scores.split(monitor.since(context))[1]):
                sums[monitor.name], found = monitor.advance(sums[monitor.name], seen, context)
                events += found
        return sums, events
