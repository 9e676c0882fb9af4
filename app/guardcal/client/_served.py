"""A threshold record as the service gave it, checked and cut down to what a guard needs."""

from typing import Any, NamedTuple

from ._values import direction, finite, optional

MALFORMED = (ValueError, TypeError, KeyError, AttributeError, OverflowError, RecursionError)
"""What reading a document of the wrong shape can raise."""


class ServedLevel(NamedTuple):
    budget: float
    name: str
    threshold: float


class Served(NamedTuple):
    threshold: float | None
    flag: str
    status: str
    version: int
    mode: str | None = None
    """None from a service or a cache file that is older than modes."""
    levels: tuple[ServedLevel, ...] = ()
    """Those that have a threshold, the smallest budget first."""


class ServedPanel(NamedTuple):
    thresholds: dict[str, float | None] | None
    flags: dict[str, str]
    status: str
    version: int
    mode: str | None


class Heard(NamedTuple):
    served: Served | ServedPanel
    at: float
    """When the service last confirmed it, on the monotonic clock."""


def parse_served(record: Any, kind: str) -> Served | ServedPanel:
    """Unknown fields and statuses pass, so that the service can be upgraded first."""
    status, version, mode = record["status"], record["version"], record.get("mode")
    if type(status) is not str or type(version) is not int or not isinstance(mode, str | None):
        raise ValueError("not a threshold record")
    if kind == "panel":
        flags = {member: direction(flag) for member, flag in record["flags"].items()}
        return ServedPanel(_member_thresholds(record, flags), flags, status, version, mode)
    threshold, flag = optional(record["threshold"], "threshold"), direction(record["flag"])
    return Served(threshold, flag, status, version, mode, _levels(record))


def _levels(record: Any) -> tuple[ServedLevel, ...]:
    levels = (
        ServedLevel(finite(level["budget"], "budget"), name, finite(threshold, "threshold"))
        for name, level in (record.get("levels") or {}).items()
        if (threshold := level["threshold"]) is not None
    )
    return tuple(sorted(levels))


def _member_thresholds(record: Any, flags: dict[str, str]) -> dict[str, float | None] | None:
    if (thresholds := record["thresholds"]) is None:
        return None
    if thresholds.keys() != flags.keys():
        raise ValueError("thresholds and flags name different members")
    return {member: optional(threshold, "threshold") for member, threshold in thresholds.items()}
