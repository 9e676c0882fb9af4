"""The list of sources: those that need attention first, filtered, and a page at a time."""

import math
from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

from guardcal.domain.calibration.record import Status
from guardcal.domain.calibration.record_views import as_level
from guardcal.domain.policy import MAIN
from guardcal.runtime.queries.overview import Standing
from guardcal.storage.events import Event
from guardcal.storage.streams import Overview
from guardcal.web.dashboard.readings import Reading, level_readings, reading_of

PAGE_SIZE = 50

Show = Literal["all", "attention", "shadow", "retired", Status]

_STATUS_ORDER = ("held", "pinned", "warming_up", "borrowed", "certified")
# Ties are routine for a detector that rounds its scores.
_HARMLESS = {"tied_at_threshold"}


@dataclass(frozen=True)
class Row:
    stream: Overview
    status: Status
    reading: Reading | None
    levels: dict[str, Reading]
    problems: dict[str, str]
    """The severity of each firing alert, and of each warning that needs a person."""
    accepted: Event | None
    shown_under: list[Show]

    @property
    def order(self) -> tuple[int, bool, bool, int]:
        """A key that sorts the most urgent first."""
        critical, under = list(self.problems.values()).count("critical"), self.shown_under
        status = _STATUS_ORDER.index(self.status)
        return -critical, "attention" not in under, "retired" in under, status


@dataclass(frozen=True)
class Listing:
    sources: dict[str, list[Row]]
    counts: Counter[Show]
    """How many of the streams that match the search come under each filter."""
    first_try: Overview | None
    """A stream to send more to, for as long as none has had enough for a threshold."""
    page: int
    pages: int


def listing_of(found: Sequence[Standing], search: str, show: Show, page: int) -> Listing:
    words = search.casefold().split()
    rows = [
        _row(each)
        for each in found
        for name in [f"{each.stream.name.source} {each.stream.name.detector}".casefold()]
        if all(word in name for word in words)
    ]
    counts = Counter(under for row in rows for under in row.shown_under)
    by_source = defaultdict[str, list[Row]](list)
    for row in sorted((row for row in rows if show in row.shown_under), key=lambda row: row.order):
        by_source[row.stream.name.source].append(row)
    pages = max(math.ceil(len(by_source) / PAGE_SIZE), 1)
    page = min(page, pages)
    shown = dict(list(by_source.items())[(page - 1) * PAGE_SIZE :][:PAGE_SIZE])
    starting = found and counts["warming_up"] == len(found)
    return Listing(shown, counts, found[0].stream if starting else None, page, pages)


def _row(standing: Standing) -> Row:
    stream, record = standing.stream, standing.stream.record
    status: Status = record.status if record else "warming_up"
    reading = reading_of(record, stream.summary) if record and stream.summary else None
    problems: dict[str, str] = {}
    if record:
        problems |= {kind: standing.severities.get(kind, "warning") for kind in record.alerts}
        caveats = (c for name in (MAIN, *record.levels) for c in as_level(record, name).warnings)
        problems |= {caveat: "warning" for caveat in caveats if caveat not in _HARMLESS}
    if stream.failed_at:
        problems["recalibration_failing"] = "critical"
    under: list[Show] = ["all", status]
    if record and record.mode != "enforce":
        under.append(record.mode)
    levels = level_readings(record, stream.summary) if record and stream.summary else {}
    held = record and any(each.status == "held" for each in record.budgets)
    misread = any(each and each.bad for each in (reading, *levels.values()))
    if "retired" not in under and (problems or held or misread):
        under.append("attention")
    return Row(stream, status, reading, levels, problems, standing.accepted, under)
