"""Every monitor that watches a stream."""

from typing import Any

from guardcal.domain.monitors.breach import BREACH
from guardcal.domain.monitors.censoring import CENSORING, PANEL_CENSORING
from guardcal.domain.monitors.change import CHANGE
from guardcal.domain.monitors.drift import DRIFT
from guardcal.domain.monitors.lateness import LATENESS
from guardcal.domain.monitors.level_breach import LEVEL_BREACH
from guardcal.domain.monitors.not_applied import NOT_APPLIED
from guardcal.domain.monitors.protocol import Monitor
from guardcal.domain.monitors.stuck import STUCK

MONITORS: tuple[Monitor[Any], ...] = (
    DRIFT,
    CHANGE,
    BREACH,
    LEVEL_BREACH,
    CENSORING,
    STUCK,
    LATENESS,
    NOT_APPLIED,
)
"""Events at the same score are applied in this order, and alerts are listed in it."""

MEMBER_MONITORS: tuple[Monitor[Any], ...] = (DRIFT, CHANGE, STUCK)
PANEL_MONITORS: tuple[Monitor[Any], ...] = (BREACH, PANEL_CENSORING, LATENESS)
"""Between them, what watches a panel: each member's scores, and whole requests."""
