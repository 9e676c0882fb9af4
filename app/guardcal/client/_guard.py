"""The comparison that sits in a request's path."""

import time
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Protocol, SupportsFloat

from ._frozen import quick_constructor
from ._served import Heard, Served
from ._values import Name, finite
from ._worker import Worker


class Owner(Protocol):
    """What a guard uses of its client. A fork replaces the worker, so a guard never keeps it."""

    _worker: Worker
    _heard: dict[Name, Heard]


@dataclass(frozen=True, slots=True)
class Decision:
    """A verdict, and what it rests on."""

    flagged: bool
    threshold: float | None
    """What the score was compared with. None only on a fallback of None."""
    status: str
    """`fallback`, or the service's last word, such as `certified`, `borrowed` or `held`."""
    version: int | None
    """The threshold's version in the service's history. None on the fallback."""
    age_seconds: float | None
    """How long ago the service last confirmed the threshold. None on the fallback."""
    enforced: bool = True
    """Whether the stream's mode is `enforce`. In a rollout, act on `flagged and enforced`."""
    level: str | None = None
    """Of the policy's `levels` that the score is beyond, the one with the smallest budget."""

    def __bool__(self) -> bool:
        raise TypeError("A Decision is neither true nor false; test decision.flagged.")


_decision = quick_constructor(Decision)


class Guard:
    """One source and one detector. Get one from `Client.guard`."""

    def __init__(
        self,
        client: Owner,
        name: Name,
        fallback: float | None,
        flag: str | None,
        sample_rate: float,
        enforced: bool,
    ) -> None:
        self._client = client
        self._name = name
        self._fallback = fallback
        self._flag = flag
        self._sample_rate = sample_rate
        self._enforced = enforced

    def __repr__(self) -> str:
        return f"<Guard for {self._name}>"

    def check(
        self,
        score: SupportsFloat,
        *,
        id: object = None,
        group: object = None,
        tags: Mapping[str, object] | None = None,
    ) -> Decision:
        """Compare a score with the threshold in memory, and queue it whatever the verdict.

        `id` names the request, `group` its user or conversation, and `tags` anything to break
        rates down by. Raises ValueError for NaN or infinity, and TypeError for a non-number.
        """
        value, now = finite(score, "score"), time.monotonic()
        decision, worker = self._decide(value, now), self._client._worker
        if self._sample_rate == 1 or worker.rng.random() < self._sample_rate:
            worker.submit(self._name, value, now, id, group, tags, decision.threshold)
        return decision

    def _decide(self, score: float, now: float) -> Decision:
        flag, enforced, level = self._flag or "above", self._enforced, None
        heard = self._client._heard.get(self._name)
        if heard and isinstance(served := heard.served, Served):
            threshold, served_flag, status, version, mode, levels = served
            if mode is not None:
                enforced = mode == "enforce"
            if served_flag != flag:
                self._report_direction(served_flag)
                flag = self._flag or served_flag
            if served_flag == flag:
                # A level with a larger budget has a threshold before the stream does.
                for _, name, beyond in levels:
                    if score > beyond if flag == "above" else score < beyond:
                        level = name
                        break
                if threshold is not None:
                    flagged = score > threshold if flag == "above" else score < threshold
                    age = now - heard.at if now > heard.at else 0.0
                    return _decision(flagged, threshold, status, version, age, enforced, level)
        cut = self._fallback
        flagged = cut is not None and (score > cut if flag == "above" else score < cut)
        return _decision(flagged, cut, "fallback", None, None, enforced, level)

    def _report_direction(self, served_flag: str) -> None:
        advice = (
            f"This guard has flag={self._flag!r}, so it stays on its fallback until they agree."
            if self._flag
            else f"Pass flag={served_flag!r} to guard(), or its fallback will point the wrong way "
            "until the service has answered."
        )
        self._client._worker.log.problem(
            ("flag", self._name, self._flag),
            f"The policy for {self._name} flags scores {served_flag} the threshold. {advice}",
        )
