"""The certified thresholds that a stream can fall back on: dense lately, sparse long ago."""

from dataclasses import dataclass, replace

MAX_LENGTH = 40
SLACK = 25
"""How far an estimate of where a change began may be out, in scores."""


@dataclass(frozen=True)
class Fallback:
    seq: int
    """The last score that these thresholds had seen."""
    risks: dict[str, float]
    """The thresholds of the main budget and of the levels, by name."""
    carried: tuple[str, ...] = ()
    """Those that were not certified here, and are the same as in the fallback before."""


Fallbacks = tuple[Fallback, ...]


def added(fallbacks: Fallbacks, new: Fallback, restart: int) -> Fallbacks:
    """With thresholds that have just been certified, unless they have been since the restart."""
    if fallbacks and replace(fallbacks[-1], seq=new.seq) == new and fallbacks[-1].seq > restart:
        return fallbacks
    kept = [*fallbacks, new]
    if len(kept) > MAX_LENGTH:
        del kept[min(range(1, MAX_LENGTH), key=lambda i: _gap_for_its_age(kept, i))]
    return tuple(kept)


def last_certified(fallbacks: Fallbacks, name: str) -> int | None:
    """The seq at which this budget was last certified."""
    own = (each for each in reversed(fallbacks) if name in each.risks and name not in each.carried)
    return next((fallback.seq for fallback in own), None)


def _gap_for_its_age(kept: list[Fallback], i: int) -> float:
    return (kept[i + 1].seq - kept[i - 1].seq) / (kept[-1].seq - kept[i - 1].seq + 1)


def before(fallbacks: Fallbacks, began: int) -> Fallbacks:
    """Those from before a change. The first one always stays, being better than none."""
    kept = sum(fallback.seq <= began for fallback in fallbacks)
    # Traffic tends to change between requests, which is where thresholds are certified. So one
    # just past the estimate, and nearer to it than the previous one, marks the real start.
    if 0 < kept < len(fallbacks):
        kept += fallbacks[kept].seq - began < min(SLACK, began - fallbacks[kept - 1].seq)
    return fallbacks[: max(kept, 1)]
