"""Changing a detector's attack suite."""

from guardcal.domain.access import Caller
from guardcal.domain.errors import TooLargeError
from guardcal.runtime import clock
from guardcal.runtime.service import Service
from guardcal.storage.attack_suites import AttackSuite
from guardcal.workflows.attacks import change_suite


def set_suite(service: Service, detector: str, suite: AttackSuite | None, caller: Caller) -> int:
    """None deletes it. Gives the number of streams that are recalibrated in the background."""
    if suite and len(suite.scores) > (most := service.settings.keep_attacks):
        raise TooLargeError(
            f"scores: has {len(suite.scores):,} items; the limit is {most:,} "
            "(GUARDCAL_KEEP_ATTACKS)."
        )
    return change_suite(service.database, detector, suite, caller, clock.now())
