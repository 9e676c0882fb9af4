"""The list of streams: those that need attention first, filtered, and a page at a time."""

import math
from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Literal

from guardcal.domain.access import Selection
from guardcal.domain.alerts import AlertKind
from guardcal.domain.calibration.record import Status
from guardcal.runtime.service import Service
from guardcal.storage import alerts, streams
from guardcal.storage.streams import Overview

PAGE_SIZE = 50

Show = Literal["all", "attention", Status]

_ALL = 2**31
_STATUS_ORDER = ("held", "pinned", "warming_up", "borrowed", "certified")
# Ties are routine for a detector that rounds its scores.
_HARMLESS = {"tied_at_threshold"}


@dataclass(frozen=True)
class Row:
    stream: Overview
    problems: dict[str, str]
    """The severity of each firing alert, and of each warning that needs a person."""

    @property
    def status(self) -> Status:
        return self.stream.record.status if self.stream.record else "warming_up"

    @property
    def over_budget(self) -> bool:
        record, summary = self.stream.record, self.stream.summary
        return bool(record and summary and summary.measured_fpr.low > record.budget)

    @property
    def shown_under(self) -> list[Show]:
        retired = self.stream.record and self.stream.record.mode == "retired"
        if not retired and (self.problems or self.status == "held" or self.over_budget):
            return ["all", self.status, "attention"]
        return ["all", self.status]

    @property
    def calm(self) -> tuple[int, bool, int]:
        critical = list(self.problems.values()).count("critical")
        return -critical, "attention" not in self.shown_under, _STATUS_ORDER.index(self.status)


@dataclass(frozen=True)
class Listing:
    rows: list[Row]
    counts: Counter[Show]
    """Of the streams that match the search."""
    any_streams: bool
    page: int
    pages: int


def read_listing(
    service: Service, selection: Selection, search: str, show: Show, page: int
) -> Listing:
    with service.database.read() as connection:
        found = streams.overviews(connection, selection, limit=_ALL)
        firing = alerts.listing(connection, selection, "", limit=_ALL, state="firing")
    severities = {(a.source, a.detector, a.kind): a.severity for a in firing}
    words = search.casefold().split()
    rows = [
        Row(stream, _problems(stream, severities))
        for stream in found
        if all(word in str(stream.name).casefold() for word in words)
    ]
    counts = Counter(under for row in rows for under in row.shown_under)
    rows = sorted((row for row in rows if show in row.shown_under), key=lambda row: row.calm)
    pages = max(math.ceil(len(rows) / PAGE_SIZE), 1)
    page = min(page, pages)
    return Listing(rows[(page - 1) * PAGE_SIZE :][:PAGE_SIZE], counts, bool(found), page, pages)


def _problems(
    stream: Overview, severities: Mapping[tuple[str, str, AlertKind], str]
) -> dict[str, str]:
    name, record = stream.name, stream.record
    problems: dict[str, str] = {}
    if record:
        for kind in record.alerts:
            problems[kind] = severities.get((name.source, name.detector, kind), "warning")
        problems |= {caveat: "warning" for caveat in record.warnings if caveat not in _HARMLESS}
    if stream.failed_at:
        problems["recalibration_failing"] = "critical"
    return problems
