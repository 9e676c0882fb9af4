"""A plot as plots.js draws it. Both axes run from 0 to 1, and all text is ready to show."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

from guardcal.web.dashboard.axis import Tick

Role = Literal["baseline", "current", "median", "p99", "threshold", "fpr", "budget", "volume"]


@dataclass(frozen=True)
class Point:
    x: float
    y: float | None
    """None breaks the line."""
    tip: str | None = None
    band: tuple[float, float] | None = None
    dotted: bool = False
    """The line from here to the next point."""


@dataclass(frozen=True)
class Series:
    role: Role
    points: Sequence[Point]


@dataclass(frozen=True)
class NotedLine:
    """A numbered vertical line, which the page explains below the plot."""

    x: float
    notes: dict[str, list[str]]
    """What happened there, by its time as shown."""


@dataclass(frozen=True)
class ThresholdLine:
    x: float
    label: str
    flag: str


@dataclass(frozen=True)
class Plot:
    scale: str
    x_ticks: Sequence[Tick]
    y_ticks: Sequence[Tick]
    series: Sequence[Series]
    marks: Sequence[NotedLine] = ()
    cutoff: ThresholdLine | None = None
    withheld: Sequence[tuple[float, float, str]] = ()
    """From one x to another, and why nothing is drawn there."""
