"""`guardcal report`: a period, in the terminal or as one printable page."""

from datetime import UTC, date, datetime, time
from pathlib import Path
from typing import Annotated

import typer

from guardcal.cli.common.flags import AsJson, OnlyDetector
from guardcal.cli.common.output import print_json, print_table, say, write_file
from guardcal.cli.common.remote import call_pages
from guardcal.domain.errors import InvalidInputError, NotFoundError
from guardcal.domain.times import month_range


def report(
    source: Annotated[str | None, typer.Option(help="Only these; * matches anything.")] = None,
    detector: OnlyDetector = None,
    month: Annotated[str | None, typer.Option(help="A month in UTC, such as 2026-11.")] = None,
    since: Annotated[str | None, typer.Option(help="From this date or ISO 8601 time.")] = None,
    until: Annotated[str | None, typer.Option(help="Up to, but not including, this one.")] = None,
    html: Annotated[Path | None, typer.Option(help="Write one printable page here.")] = None,
    as_json: AsJson = False,
) -> None:
    """Show what was promised and measured over a period, and who changed what."""
    # Imported here, so that the other commands start without Jinja and NumPy.
    from guardcal.text import period_report as words
    from guardcal.text.report_page.page import as_file

    if month is not None and (since is not None or until is not None):
        raise InvalidInputError("--month cannot be combined with --since or --until.")
    start, end = _time("since", since), _time("until", until)
    if month is not None:
        start, end = month_range(month, "--month")
    times = {name: at.isoformat() for name, at in (("since", start), ("until", end)) if at}
    streams = call_pages("/v1/report", "streams", source=source, detector=detector, **times)
    if not streams and (source or detector):
        raise NotFoundError("No stream matches. `guardcal status` lists them all.")
    title = words.title(start, end)
    if html:
        write_file(html, as_file(title, streams, datetime.now(UTC)))
    if as_json:
        return print_json({"streams": streams})
    say(title)
    print_table(words.HEADERS, map(words.summary_row, streams))
    if any(stream["distorted_by"] for stream in streams):
        say(words.DISTORTED_NOTE)
    if any(stream["imported_scores"] for stream in streams):
        say(words.IMPORTED_NOTE)
    return say(f"Wrote {html}.") if html else None


def _time(flag: str, text: str | None) -> datetime | None:
    """A date stands for its midnight in UTC. The service refuses a time that has no offset."""
    if text is None:
        return None
    try:
        if len(text) <= len("2026-11-01"):
            return datetime.combine(date.fromisoformat(text), time(), UTC)
        return datetime.fromisoformat(text.upper())
    except ValueError:
        raise InvalidInputError(
            f"--{flag} is {text!r}; write it as 2026-11-01 or 2026-11-01T09:00:00Z."
        ) from None
