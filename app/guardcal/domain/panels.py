"""Panels: several detectors that score the same request, under one budget.

A panel's requests from one source are a stream whose detector is `panel:NAME`. Each stored score
carries its members' scores, and is itself the number of members that flagged it.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from guardcal.domain.errors import ConflictError, GuardcalError, InvalidInputError
from guardcal.domain.names import StreamName
from guardcal.domain.policy import Flag, Overrides, Policy
from guardcal.stats.arrays import Floats

PREFIX = "panel:"
MAX_MEMBERS = 32
MAX_PANELS = 1_000


@dataclass(frozen=True)
class PanelDefinition:
    """`detectors` gives each member's weight. A `budget` of null is inherited."""

    name: str
    detectors: dict[str, float]
    budget: float | None = None


@dataclass(frozen=True)
class Member:
    """A panel's detector, with the weight and the `flag` that it has for one source."""

    detector: str
    weight: float
    flag: Flag


@dataclass(frozen=True)
class MemberScores:
    """A row for each request and a column for each name, in name order. NaN for no score."""

    names: tuple[str, ...]
    values: Floats


def detector_of(panel: str) -> str:
    return PREFIX + panel


def panel_of(detector: str) -> str:
    return detector.removeprefix(PREFIX)


def panel_policy(inherited: Policy) -> Policy:
    """Without what a panel lacks. Each member has its own `flag`."""
    return replace(inherited, flag="above", levels={}, time_of_day=False, borrow_from=None)


def require_panel_fields(detector: str, changes: Overrides) -> None:
    """A panel passes over these if it inherits them, but setting one on it is a mistake."""
    for field in ("levels", "time_of_day", "borrow_from"):
        if changes.get(field):
            raise InvalidInputError(f"{field}: {panel_of(detector)} is a panel, which has none.")


def member_risks(scores: Floats, members: Sequence[Member]) -> Floats:
    """A column for each member, in which high is risky."""
    return np.where([member.flag == "above" for member in members], scores, 0.0 - scores)


def member_policies(policy: Policy, members: Sequence[Member]) -> dict[str, Policy]:
    """For watching each member as a stream. Its budget is about what it will flag."""
    whole = sum(member.weight for member in members)
    return {
        member.detector: replace(
            policy, flag=member.flag, budget=policy.budget * member.weight / whole, min_recall=None
        )
        for member in members
    }


def mismatch(
    stream: StreamName, members: Sequence[str], sent: MemberScores | None
) -> GuardcalError | None:
    """Why these scores cannot join a stream with these members; a plain stream has none."""
    panel = panel_of(stream.detector)
    if sent is None:
        route = f"/v1/sources/{stream.source}/panels/{panel}/scores"
        return ConflictError(f"{panel} is a panel. Post to {route}.") if members else None
    if not members:
        return ConflictError(f"{stream} is a plain stream, so no panel can have its name.")
    lacking = np.isnan(sent.values)
    if sent.names == tuple(members) and not lacking.any():
        return None
    has = dict(zip(sent.names, ~lacking.T, strict=True))
    if unknown := [name for name in sent.names if name not in members]:
        row, fault = has[unknown[0]].argmax(), f"{unknown[0][:200]!r} is not a member"
    else:
        absent = next(name for name in members if name not in has or not has[name].all())
        row, fault = has[absent].argmin() if absent in has else 0, f"lacks {absent!r}"
    return InvalidInputError(
        f"requests[{row}].scores: {fault}. Each request needs a score from every member of "
        f"{panel}, and no other: {', '.join(map(repr, members))}. Nothing was stored."
    )
