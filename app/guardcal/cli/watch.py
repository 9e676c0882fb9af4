"""Commands that look at a running service: `threshold`, `status`, `drift` and `alerts`."""

from typing import Annotated, Any

import typer

from guardcal.cli.output import print_json, print_table, say
from guardcal.cli.remote import AsJson, Detector, Source, call, call_pages, stream_path
from guardcal.domain.errors import NotFoundError
from guardcal.domain.names import DEFAULT_DETECTOR, StreamName
from guardcal.text.numbers import number, percent

OnlySource = Annotated[str | None, typer.Option(help="Only this source.")]
OnlyDetector = Annotated[str | None, typer.Option(help="Only this detector.")]


def threshold(
    source: Source,
    detector: Detector = DEFAULT_DETECTOR,
    budget: Annotated[float | None, typer.Option(help="A what-if; nothing is stored.")] = None,
    confidence: Annotated[float | None, typer.Option(help="A what-if.")] = None,
    at: Annotated[str | None, typer.Option(help="What was served at this ISO 8601 time.")] = None,
    as_json: AsJson = False,
) -> None:
    """Show a stream's threshold and its promise."""
    path = stream_path(source, "/threshold")
    record = call("GET", path, detector=detector, budget=budget, confidence=confidence, at=at)
    if not as_json and (budget or confidence):
        say("A what-if, which is not being served:")
    if not as_json and at:
        say(f"What was served at {at}:")
    show_threshold(record, as_json)


def show_threshold(record: dict[str, Any], as_json: bool) -> None:
    if as_json:
        return print_json(record)
    say(f"{_name(record)}: {_status(record)}, version {record['version']}")
    say(record["statement"])
    if record["pin"]:
        _show_pin(record["pin"])
    if record["recall"]:
        say(f"Attacks caught: {_rate(record['recall'])}")
    for field in ("warnings", "alerts"):
        if record[field]:
            say(f"{field.capitalize()}: {', '.join(record[field])}")
    return None


def _show_pin(pin: dict[str, Any]) -> None:
    until = _time(pin["expires_at"]) if pin["expires_at"] else "it is cleared"
    beneath = _number(pin["calibrated_threshold"]) or "no threshold"
    say(f"The pin lasts until {until}. Without it, {beneath} would be served.")
    if pin["note"]:
        say(f"Note: {pin['note']}")


def require_streams(source: str | None, detector: str | None) -> None:
    """So that a misspelt name is not taken for a stream where all is well."""
    names = {"source": source, "detector": detector}
    given = " and ".join(f"{kind} {name!r}" for kind, name in names.items() if name is not None)
    if given and not call("GET", "/v1/sources", body=None, limit=1, **names)["sources"]:
        raise NotFoundError(f"No stream has {given}. `guardcal status` lists them all.")


def status(
    source: OnlySource = None, detector: OnlyDetector = None, as_json: AsJson = False
) -> None:
    """List every stream, those that need attention first."""
    streams = call_pages("/v1/sources", "sources", source=source, detector=detector)
    if not streams:
        require_streams(source, detector)
    if as_json:
        return print_json({"sources": streams})
    if not streams:
        return say("There are no streams. Posting scores creates one: see `guardcal import`.")
    streams.sort(key=lambda stream: (not stream["alerts"], stream["status"] == "certified"))
    rows = (
        (
            _name(s),
            _status(s),
            _number(s["threshold"]),
            f"{s['n']:,}",
            _rate(s["measured_fpr"], counts=False),
            ", ".join(s["alerts"] + s["warnings"]) or None,
        )
        for s in streams
    )
    headers = ("Stream", "Status", "Threshold", "n", "Measured FPR", "Alerts, warnings")
    return print_table(headers, rows)


def drift(source: Source, detector: Detector = DEFAULT_DETECTOR, as_json: AsJson = False) -> None:
    """Compare a stream's benign median and p99 with its baseline."""
    report = call("GET", stream_path(source, "/drift"), detector=detector)
    if as_json:
        return print_json(report)
    since = f" since about {_time(report['changed_at'])}" if report["changed_at"] else ""
    say(f"{StreamName(source, detector)}: {report['status']}{since}")
    judged = report["status"] != "warming_up"
    rows = (
        (
            name,
            _quantile(report[name]["baseline"]),
            _quantile(report[name]["current"]),
            report[name]["ratio"] and f"{report[name]['ratio']:.3g}",
            report[name]["direction"] or ("no" if judged else "too soon to say"),
        )
        for name in ("median", "p99")
    )
    print_table(("", "Baseline (95% interval)", "Current (95% interval)", "Ratio", "Drift"), rows)
    if fpr := _rate(report["baseline_threshold_fpr"]):
        say(f"Current scores that a threshold certified on the baseline flags: {fpr}")
    return None


def alerts(
    source: OnlySource = None,
    detector: OnlyDetector = None,
    everything: Annotated[bool, typer.Option("--all", help="Resolved ones too.")] = False,
    as_json: AsJson = False,
) -> None:
    """List the alerts that are firing, the critical ones first."""
    state = None if everything else "firing"
    found = call_pages("/v1/alerts", "alerts", source=source, detector=detector, state=state)
    if not found:
        require_streams(source, detector)
    if as_json:
        return print_json({"alerts": found})
    if not everything:
        found.sort(key=lambda alert: alert["severity"] != "critical")
    for alert in found:
        ended = f" to {_time(alert['resolved_at'])}" if alert["resolved_at"] else ""
        label = "resolved" if alert["resolved_at"] else alert["severity"].upper()
        say(f"{label} {alert['kind']}, from {_time(alert['started_at'])}{ended}")
        say(f"  {alert['summary']}\n  {alert['url']}\n")
    return None if found else say("No alerts." if everything else "No alerts are firing.")


def _name(stream: dict[str, Any]) -> StreamName:
    return StreamName(stream["source"], stream["detector"])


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
