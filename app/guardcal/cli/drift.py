"""`guardcal drift`."""

from typing import Any

from guardcal.cli.common.flags import AsJson, Detector, Source
from guardcal.cli.common.output import print_json, print_table, say
from guardcal.cli.common.remote import call, stream_path
from guardcal.cli.common.replies import number_text, rate_text, time_text
from guardcal.domain.names import DEFAULT_DETECTOR, StreamName
from guardcal.text.labels import DISTORTIONS
from guardcal.text.numbers import number


def drift(source: Source, detector: Detector = DEFAULT_DETECTOR, as_json: AsJson = False) -> None:
    """Compare a stream's benign median and p99 with its baseline."""
    report = call("GET", stream_path(source, "/drift"), detector=detector)
    if as_json:
        return print_json(report)
    since = f" since about {time_text(report['changed_at'])}" if report["changed_at"] else ""
    say(f"{StreamName(source, detector)}: {report['status']}{since}")
    quiet = "too soon to say" if report["status"] == "warming_up" else "no"
    if fault := report.get("paused_by"):
        say(f"Paused, and the current figures mislead: {DISTORTIONS[fault]}.")
        quiet = "paused"
    rows = (
        (
            f"{member} {name}".lstrip(),
            _quantile(part[name]["baseline"]),
            _quantile(part[name]["current"]),
            part[name]["ratio"] and f"{part[name]['ratio']:.3g}",
            part[name]["direction"] or quiet,
        )
        for member, part in (report.get("members") or {"": report}).items()
        for name in ("median", "p99")
    )
    print_table(("", "Baseline (95% interval)", "Current (95% interval)", "Ratio", "Drift"), rows)
    for name, spike in report.get("spikes", {}).items():
        say(f"The {name} spiked to {number(spike['value'])}, and is back.")
    if usual := report.get("usual_range"):
        median, p99 = (" to ".join(map(number, usual[name].values())) for name in ("median", "p99"))
        still = ", still being learnt" if usual["learning"] else ""
        say(f"The usual range{still}: a median of {median}, and a p99 of {p99}.")
    if fpr := rate_text(report["baseline_threshold_fpr"]):
        say(f"Current scores that a threshold certified on the baseline flags: {fpr}")
    return None


def _quantile(quantile: dict[str, Any]) -> str | None:
    value, low, high = (number_text(quantile[end]) for end in ("value", "low", "high"))
    return value and f"{value} ({low or 'unknown'} to {high or 'unknown'})"
