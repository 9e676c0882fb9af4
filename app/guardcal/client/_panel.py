"""The comparison of one request's scores from several detectors, under one budget."""

import time
from collections.abc import Mapping
from dataclasses import dataclass
from math import inf, isfinite
from typing import NamedTuple, SupportsFloat

from ._frozen import quick_constructor
from ._guard import Owner
from ._served import ServedPanel
from ._values import Name, finite, panel_members


@dataclass(frozen=True, slots=True)
class PanelDecision:
    """A verdict on a request, and what it rests on. The last four fields are as in `Decision`."""

    flagged: bool
    by: tuple[str, ...]
    """The members whose scores are beyond their thresholds."""
    thresholds: dict[str, float | None]
    """What each member's score was compared with. None only on a fallback of None."""
    status: str
    version: int | None
    age_seconds: float | None
    enforced: bool = True

    def __bool__(self) -> bool:
        raise TypeError("A PanelDecision is neither true nor false; test decision.flagged.")


_decision = quick_constructor(PanelDecision)


class _Rule(NamedTuple):
    """What a panel applies while one record is the latest, worked out once."""

    served: ServedPanel | None
    on_fallback: bool
    thresholds: dict[str, float | None]
    safe: tuple[tuple[str, float, float], ...]
    """Each member, with the least and the greatest score that it lets through."""
    enforced: bool


class Panel:
    """One source and several detectors that score the same request. Get one from `Client.panel`."""

    def __init__(
        self,
        client: Owner,
        name: Name,
        fallback: dict[str, float | None],
        flag: str | Mapping[str, str] | None,
        sample_rate: float,
        enforced: bool,
    ) -> None:
        """An empty `fallback` leaves the members to the first check."""
        self._client = client
        self._name = name
        self._fallback = fallback
        self._flag = flag
        self._sample_rate = sample_rate
        self._enforced = enforced
        self._rule: _Rule | None = None

    def __repr__(self) -> str:
        return f"<Panel for {self._name}>"

    def check(
        self,
        scores: Mapping[str, SupportsFloat],
        *,
        id: object = None,
        group: object = None,
        tags: Mapping[str, object] | None = None,
    ) -> PanelDecision:
        """Compare each member's score with its threshold in memory, and queue the request.

        The other arguments, and the errors, are as in `Guard.check`. A missing or unknown member
        also raises ValueError.
        """
        if type(scores) is not dict and not isinstance(scores, Mapping):
            raise TypeError(f"scores must map each member to a score; got {type(scores).__name__}")
        if not self._fallback:
            self._fallback = dict.fromkeys(panel_members(scores, "scores"))
        if scores.keys() != self._fallback.keys():
            raise ValueError(
                f"scores must have each member of {self._name} and no other; "
                + _difference(self._fallback, scores)
            )
        now, heard = time.monotonic(), self._client._heard.get(self._name)
        served = heard.served if heard and isinstance(heard.served, ServedPanel) else None
        rule = self._rule
        if rule is None or rule.served is not served:
            rule = self._rule = self._rule_for(served)

        values, by = {}, []
        for member, least, greatest in rule.safe:
            value = scores[member]
            if type(value) is not float or not isfinite(value):
                value = finite(value, f"the score of {member!r}")
            values[member] = value
            if not least <= value <= greatest:
                by.append(member)
        worker = self._client._worker
        if self._sample_rate == 1 or worker.rng.random() < self._sample_rate:
            worker.submit(self._name, values, now, id, group, tags, self._fallback.keys())

        status, version, age = "fallback", None, None
        if heard and not rule.on_fallback:
            status, version = heard.served.status, heard.served.version
            age = max(now - heard.at, 0.0)
        thresholds = rule.thresholds.copy()
        return _decision(bool(by), tuple(by), thresholds, status, version, age, rule.enforced)

    def _rule_for(self, served: ServedPanel | None) -> _Rule:
        theirs = served.flags if served else {}
        given = self._flag or {}
        if isinstance(given, str):
            given = dict.fromkeys(self._fallback, given)
        flags = {name: given.get(name) or theirs.get(name, "above") for name in self._fallback}
        thresholds = served.thresholds if served and self._agrees(served, given, flags) else None
        applied = {name: (thresholds or self._fallback)[name] for name in self._fallback}
        safe = tuple((name, *_safe_range(cut, flags[name])) for name, cut in applied.items())
        enforced = served.mode == "enforce" if served and served.mode else self._enforced
        return _Rule(served, not thresholds, applied, safe, enforced)

    def _agrees(self, served: ServedPanel, given: Mapping[str, str], flags: dict[str, str]) -> bool:
        """Whether the service means the same panel. Warns of any difference."""
        stays = "The panel stays on its fallback until they agree."
        if served.flags.keys() != flags.keys():
            differs = _difference(served.flags, flags)
            trouble = f"The service has other members for {self._name}; here, {differs}. {stays}"
        elif served.flags != flags:
            trouble = f"The service's flags for {self._name} are {served.flags}, not ours. {stays}"
        elif below := [name for name in flags if flags[name] == "below" and name not in given]:
            trouble = (
                f"In {self._name}, low scores of {below} are flagged. Pass that as flag to "
                "panel(), or its fallback will point the wrong way until the service has answered."
            )
        else:
            return True
        self._client._worker.log.problem(("members", self._name), trouble, cause=trouble)
        return served.flags == flags


def _safe_range(threshold: float | None, flag: str) -> tuple[float, float]:
    if threshold is None:
        return -inf, inf
    return (-inf, threshold) if flag == "above" else (threshold, inf)


def _difference(wanted: Mapping[str, object], found: Mapping[str, object]) -> str:
    missing = [f"{name!r} is missing" for name in wanted if name not in found]
    unknown = [f"{name!r} is unknown" for name in found if name not in wanted]
    return ", ".join(missing + unknown)
