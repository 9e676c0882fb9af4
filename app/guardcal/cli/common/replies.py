"""Parts of the service's replies, as the commands print them."""

import json
from typing import Any

from guardcal.cli.common.output import print_json, print_table, say
from guardcal.domain.names import StreamName
from guardcal.text.labels import cautions
from guardcal.text.numbers import exact_percent, number, percent

PENDING = "stored, but not yet served"


def is_pending(record: dict[str, Any]) -> bool:
    """Whether the change that this record answers is still to take effect."""
    return "change_pending" in record["warnings"]


def show_threshold(record: dict[str, Any], as_json: bool) -> None:
    if as_json:
        return print_json(record)
    say(f"{name_of(record)}: {status_text(record)}, version {record['version']}")
    say(record["statement"])
    if record["pin"]:
        _show_pin(record["pin"])
    _show_parts(record)
    if record["recall"]:
        say(f"Attacks caught: {rate_text(record['recall'])}")
    for field in ("warnings", "alerts"):
        if record[field]:
            say(f"{field.capitalize()}: {', '.join(record[field])}")
    return None


def _show_parts(record: dict[str, Any]) -> None:
    if levels := record.get("levels"):
        print_table(
            ("Level", "Budget", "Status", "Threshold", "Scores needed", "Attacks caught"),
            (
                (
                    name,
                    exact_percent(each["budget"]),
                    status_text(each),
                    _exact(each),
                    f"{each['scores_needed']:,}",
                    each["recall"] and rate_text(each["recall"]),
                )
                for name, each in sorted(levels.items(), key=lambda item: -item[1]["budget"])
            ),
        )
        for name, level in levels.items():
            _show_level_notes(name, level)
    if members := record.get("members"):
        shares = ("share_of_flags", "share_of_attacks")
        print_table(
            ("Member", "Weight", "Flags", "Threshold", "Of flags", "Of attacks caught", "Alone"),
            (
                (
                    each["detector"],
                    f"{each['weight']:g}",
                    each["flag"],
                    _exact(each),
                    *(None if each[share] is None else percent(each[share], 2) for share in shares),
                    None if each["attacks_alone"] is None else f"{each['attacks_alone']:,}",
                )
                for each in members
            ),
        )


def _show_level_notes(name: str, level: dict[str, Any]) -> None:
    if level["kept_in_order"]:
        say(f"Level {name} serves a neighbour's threshold, to keep the budgets in order.")
    if level["pin"]:
        say(f"Level {name} is pinned.")
        _show_pin(level["pin"])
        for line in cautions(level | {"alerts": ()}):
            say(line)


def _exact(served: dict[str, Any]) -> str | None:
    return None if served["threshold"] is None else repr(served["threshold"])


def _show_pin(pin: dict[str, Any]) -> None:
    until = time_text(pin["expires_at"]) if pin["expires_at"] else "it is cleared"
    beneath = number_text(pin["calibrated_threshold"]) or "no threshold"
    say(f"The pin lasts until {until}. Without it, {beneath} would be served.")
    if pin["note"]:
        say(f"Note: {pin['note']}")


def name_of(stream: dict[str, Any]) -> StreamName:
    return StreamName(stream["source"], stream["detector"])


def status_text(record: dict[str, Any]) -> str:
    text = f"{record['status']} ({record['reason']})" if record["reason"] else str(record["status"])
    return text if record.get("mode", "enforce") == "enforce" else f"{text}, {record['mode']}"


def say_changed(record: dict[str, Any], done: str) -> None:
    """One line for a stream among several that a command has changed."""
    say(f"{name_of(record)}: {PENDING if is_pending(record) else done}. {serving_text(record)}")


def serving_text(record: dict[str, Any]) -> str:
    served = (
        "its members' thresholds" if record.get("thresholds") else _exact(record) or "no threshold"
    )
    return f"Now {status_text(record)}, serving {served}."


def number_text(value: float | None) -> str | None:
    return None if value is None else number(value)


def rate_text(rate: dict[str, Any], *, counts: bool = True) -> str | None:
    if not rate["total"]:
        return None
    text = f"{percent(rate['rate'], 2)} ({percent(rate['low'], 2)} to {percent(rate['high'], 2)})"
    return f"{rate['count']:,} of {rate['total']:,}, {text}" if counts else text


def time_text(iso: str) -> str:
    return f"{iso[:19].replace('T', ' ')} UTC"


def setting_text(value: object) -> str:
    """The value of a policy's field, as it would be typed."""
    return value if isinstance(value, str) else json.dumps(value)
