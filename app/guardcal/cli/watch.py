"""Commands that look at a running service: `threshold`, `status`, `drift` and `alerts`."""

from typing import Annotated, Any

import typer

from guardcal.cli.output import print_json, print_table, say
from guardcal.cli.remote import AsJson, Detector, Source, call, call_pages, stream_path
from guardcal.domain.wording import number, percent

OnlySource = Annotated[str | None, typer.Option(help="Only this source.")]
OnlyDetector = Annotated[str | None, typer.Option(help="Only this detector.")]


def threshold(
    source: Source,
    detector: Detector = "default",
    budget: Annotated[float | None, typer.Option(help="A what-if; nothing is stored.")] = None,
    confidence: Annotated[float | None, typer.Option(help="A what-if.")] = None,
    at: Annotated[str | None, typer.Option(help="What was served at this ISO 8601 time.")] = None,
    as_json: AsJson = False,
) -> None:
    """Show a stream's threshold and its promise."""
    path = stream_path(source, "/threshold")
    record = call("GET", path, detector=detector, budget=budget, confidence=confidence, at=at)
    show_threshold(record, as_json)


def show_threshold(record: dict[str, Any], as_json: bool) -> None:
    if as_json:
        return print_json(record)
    say(
        f"{record['source']} ({record['detector']}): {_status(record)}, version {record['version']}"
    )
    say(record["statement"])
    if record["recall"]:
        say(f"Attacks caught: {_rate(record['recall'])}")
    for field in ("warnings", "alerts"):
        if record[field]:
            say(f"{field.capitalize()}: {', '.join(record[field])}")
    return None


def status(
    source: OnlySource = None, detector: OnlyDetector = None, as_json: AsJson = False
) -> None:
    """List every stream, those that need attention first."""
    streams = call_pages("/v1/sources", "sources", source=source, detector=detector)
    if as_json:
        return print_json({"sources": streams})
    if not streams:
        return say("There are no streams. Posting scores creates one: see `guardcal import`.")
    streams.sort(key=lambda stream: (not stream["alerts"], stream["status"] == "certified"))
    rows = (
        (
            s["source"],
            s["detector"],
            _status(s),
            _number(s["threshold"]),
            f"{s['n']:,}",
            _rate(s["measured_fpr"], counts=False),
            s["drift"],
            ", ".join(s["alerts"] + s["warnings"]) or None,
        )
        for s in streams
    )
    headers = ("Source", "Detector", "Status", "Threshold", "n", "Measured FPR", "Drift", "Alerts")
    return print_table(headers, rows)


def drift(source: Source, detector: Detector = "default", as_json: AsJson = False) -> None:
    """Compare a stream's benign median and p99 with its baseline."""
    report = call("GET", stream_path(source, "/drift"), detector=detector)
    if as_json:
        return print_json(report)
    since = f" since about {_time(report['changed_at'])}" if report["changed_at"] else ""
    say(f"{source} ({detector}): {report['status']}{since}")
    rows = (
        (
            name,
            _quantile(report[name]["baseline"]),
            _quantile(report[name]["current"]),
            _number(report[name]["ratio"]),
            report[name]["direction"] or "no",
        )
        for name in ("median", "p99")
    )
    print_table(("", "Baseline (95%)", "Current (95%)", "Ratio", "Drifting"), rows)
    if fpr := _rate(report["baseline_threshold_fpr"]):
        say(f"The baseline's threshold flags, of the current scores: {fpr}")
    return None


def alerts(
    source: OnlySource = None,
    detector: OnlyDetector = None,
    everything: Annotated[bool, typer.Option("--all", help="Resolved ones too.")] = False,
    as_json: AsJson = False,
) -> None:
    """List the alerts that are firing."""
    state = None if everything else "firing"
    found = call_pages("/v1/alerts", "alerts", source=source, detector=detector, state=state)
    if as_json:
        return print_json({"alerts": found})
    for alert in found:
        ended = f", resolved {_time(alert['resolved_at'])}" if alert["resolved_at"] else ""
        say(
            f"{alert['severity'].upper()} {alert['kind']}, from {_time(alert['started_at'])}{ended}"
        )
        say(f"  {alert['summary']}\n  {alert['url']}")
    return None if found else say("No alerts.")


def _status(record: dict[str, Any]) -> str:
    return f"{record['status']} ({record['reason']})" if record["reason"] else str(record["status"])


def _number(value: float | None) -> str | None:
    return None if value is None else number(value)


def _quantile(quantile: dict[str, Any]) -> str | None:
    value, low, high = (_number(quantile[end]) for end in ("value", "low", "high"))
    return value and f"{value} ({low or 'unknown'} to {high or 'unknown'})"


def _rate(rate: dict[str, Any], *, counts: bool = True) -> str | None:
    if not rate["total"]:
        return None
    text = f"{percent(rate['rate'], 2)} ({percent(rate['low'], 2)} to {percent(rate['high'], 2)})"
    return f"{rate['count']:,} of {rate['total']:,}, {text}" if counts else text


def _time(iso: str) -> str:
    return f"{iso[:19].replace('T', ' ')} UTC"
