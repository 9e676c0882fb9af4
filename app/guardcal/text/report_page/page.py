"""Rendering the report, which has no script and loads nothing."""

import math
from collections.abc import Sequence
from datetime import date, datetime
from typing import Any

from guardcal.text import period_report as words
from guardcal.text.labels import label
from guardcal.text.numbers import exact_percent, percent
from guardcal.text.period_report import Json
from guardcal.text.templating import templates_in

MAX_DATE_LABELS = 8


_templates = templates_in(__package__, ".")


def as_file(title: str, streams: Sequence[Json], now: datetime) -> str:
    """A whole page, with its style sheet inside."""
    return _render("templates/file.html", title, streams, now)


def as_fragment(title: str, streams: Sequence[Json], now: datetime) -> str:
    """For a page that links static/report.css."""
    return _render("templates/body.html", title, streams, now)


def _render(template: str, title: str, streams: Sequence[Json], now: datetime) -> str:
    return _templates.get_template(template).render(
        title=title,
        streams=streams,
        now=now,
        words=words,
        plot_of=_plot,
        label=label,
        percent=percent,
        exact_percent=exact_percent,
    )


def _plot(days: Sequence[Json]) -> dict[str, Any] | None:
    """Where each day goes on the plot, as shares of its width, and the rates on its axis."""
    rates = [day["live_fpr"]["rate"] for day in days if day["live_fpr"]["total"]]
    if not rates:
        return None
    # Not the intervals: one day with three scores would flatten all the rest.
    highest = 1.25 * max(*rates, *(day["budget"] or 0 for day in days), 1e-6)
    power = 10.0 ** math.floor(math.log10(highest / 4))
    step = next(power * m for m in (1, 2, 5, 10) if 4 * power * m >= highest)
    ticks = [step * i for i in range(math.ceil(min(highest, 1) / step) + 1)]
    dates = [date.fromisoformat(day["date"]) for day in days]
    slots = (dates[-1] - dates[0]).days + 1
    every = math.ceil(slots / MAX_DATE_LABELS)
    places = [(day - dates[0]).days for day in dates]
    columns = [
        (day, place / slots, "" if place % every else f"{when.day} {when:%b}")
        for day, when, place in zip(days, dates, places, strict=True)
    ]
    return {"ticks": ticks, "width": 1 / slots, "columns": columns}
