"""Which false-positive rate a page shows for a stream, and what may be said of it."""

from dataclasses import dataclass, replace

from guardcal.domain.calibration.choosing.choice import HOLDS
from guardcal.domain.calibration.record import Threshold
from guardcal.domain.calibration.record_views import as_level
from guardcal.domain.calibration.traffic.summary import Summary
from guardcal.stats.rates import Rate, rate_of
from guardcal.text.numbers import exact_percent

_FAULTS = {"censored_feed": "censored feed", "constant_scores": "detector stuck"}


@dataclass(frozen=True)
class Reading:
    name: str
    rate: Rate | None
    """None if there is none, or none that can be trusted."""
    verdict: str
    bad: bool = False
    basis: str = ""
    """Which scores it covers, if not all the recent ones."""


def fault_in_feed(record: Threshold) -> str | None:
    """A censored feed or a stuck detector, for as long as it lasts. No drift is judged then."""
    reasons = (reason for kind, reason in HOLDS.items() if kind in record.alerts)
    return _FAULTS.get(next(reasons, record.reason or ""))


def reading_of(record: Threshold, summary: Summary) -> Reading:
    """A pin is judged by what it would flag: the measured rate is mostly of other thresholds."""
    name, rate, basis = "Measured FPR", summary.measured_fpr, ""
    if record.pin and record.pin.would_flag:
        name, rate, basis = "The pin would flag", record.pin.would_flag, "under the pin"
    elif summary.sound_fpr:
        rate, basis = summary.sound_fpr, "since the feed was mended"
    budget = exact_percent(record.budget)
    if rate.low > record.budget:
        return Reading(name, rate, f"Over the {budget} budget", True, basis)
    if fault := fault_in_feed(record):
        return Reading(name, None, f"Withheld: {fault}", bad=True)
    if not rate.total:
        return Reading(name, None, "Not measured yet", basis=basis)
    if "saturated" in record.warnings:
        return Reading(name, rate, "Reads low: saturated scores", True, basis)
    if "pin_flags_nothing" in record.warnings:
        return Reading(name, rate, "The pin may catch nothing", True, basis)
    within = "Within" if rate.high <= record.budget else "Interval spans"
    return Reading(name, rate, f"{within} the {budget} budget", False, basis)


def level_readings(record: Threshold, summary: Summary) -> dict[str, Reading]:
    """A level has no rate of its own for the scores since a fault, so it shows none for a while."""
    readings = {}
    for name, level in record.levels.items():
        own = replace(summary, measured_fpr=summary.levels.get(name, rate_of(0, 0)), sound_fpr=None)
        readings[name] = reading = reading_of(as_level(record, name), own)
        if summary.distorted_by and not (level.pin or reading.bad):
            readings[name] = Reading(reading.name, None, "Withheld: includes a faulty feed")
    return readings
