"""A record as one of its levels or members has it, for whatever shows a single threshold."""

from dataclasses import replace

from guardcal.domain.calibration.record import Threshold
from guardcal.domain.policy import MAIN, mirror
from guardcal.domain.scores import Window
from guardcal.stats.arrays import Bools


def as_level(record: Threshold, name: str) -> Threshold:
    """With no threshold if the record is from before that level."""
    if name == MAIN:
        return record
    if (level := record.levels.get(name)) is None:
        return replace(record, threshold=None, pin=None, recall=None, warnings=())
    shared = {field: value for field, value in vars(level).items() if field in vars(record)}
    return replace(record, **shared)


def as_member(record: Threshold, detector: str) -> Threshold:
    """Only the threshold and its side are the member's own."""
    [member] = (each for each in record.members or () if each.detector == detector)
    return replace(record, threshold=member.threshold, flag=member.flag)


def flagged_by_panel(record: Threshold, requests: Window) -> Bools | None:
    """Whether any member's threshold flags each request. None if there is nothing to compare."""
    if not record.thresholds or requests.members is None:
        return None
    risks = [mirror(member.threshold or 0.0, member.flag) for member in record.members or ()]
    flagged: Bools = (requests.members > risks).sum(axis=1) > 0
    return flagged
