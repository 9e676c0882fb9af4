"""The certified thresholds that a stream can fall back on: dense lately, sparse long ago."""

from dataclasses import dataclass

MAX_LENGTH = 40
SLACK = 25
"""How far an estimate of where a change began may be out, in scores."""


@dataclass(frozen=True)
class Mark:
    seq: int
    """The last score that the threshold had seen."""
    risk: float


Trail = tuple[Mark, ...]


def marked(trail: Trail, seq: int, risk: float, restart: int) -> Trail:
    """With a threshold that has just been certified, unless it has been since the restart."""
    if trail and trail[-1].risk == risk and trail[-1].seq > restart:
        return trail
    marks = [*trail, Mark(seq, risk)]
    if len(marks) > MAX_LENGTH:
        del marks[min(range(1, MAX_LENGTH), key=lambda i: _gap_for_its_age(marks, i))]
    return tuple(marks)


def _gap_for_its_age(marks: list[Mark], i: int) -> float:
    return (marks[i + 1].seq - marks[i - 1].seq) / (marks[-1].seq - marks[i - 1].seq + 1)


def before(trail: Trail, began: int) -> Trail:
    """The trail up to a change. It keeps its first mark, which is better than none."""
    kept = sum(mark.seq <= began for mark in trail)
    # Traffic tends to change between requests, which is where the marks fall. So a mark just
    # past the estimate, and nearer to it than the previous one, is taken as the real start.
    if 0 < kept < len(trail) and trail[kept].seq - began < min(SLACK, began - trail[kept - 1].seq):
        kept += 1
    return trail[: max(kept, 1)]
