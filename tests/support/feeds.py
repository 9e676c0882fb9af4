"""Scores as the monitors get them, without going through the whole step."""

import numpy as np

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
    )


def chunks(scores, size):
    return [scores[start : start + size] for start in range(0, len(scores), size)]
