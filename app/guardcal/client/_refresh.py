"""Keep the thresholds in memory up to date, in as few requests as pays."""

import time
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from guardcal.client._http import Connection
from guardcal.client._log import Log
from guardcal.client._served import MALFORMED, Heard, Served, parse_served, save
from guardcal.client._values import Name

RECORDS_PER_REQUEST = 20
"""How many unwanted records are worth downloading to save one request."""

MAX_PAGE = 10_000

RESAVE_SECONDS = 60
"""How often an unchanged threshold is saved again, so that its age is right after a restart."""


class Query(NamedTuple):
    source: str | None
    detector: str | None
    limit: int


class Page(NamedTuple):
    records: dict[Name, Served]
    complete: bool
    etag: str | None


class Refresher:
    """It reads only the list route. There a stream that does not exist yet is an empty list, so
    a 404 always means a wrong URL."""

    def __init__(
        self, connection: Connection, heard: dict[Name, Heard], cache_dir: Path | None, log: Log
    ) -> None:
        self._connection = connection
        self._heard = heard
        self._cache_dir = cache_dir
        self._log = log
        self._pages: dict[Query, Page] = {}
        self._saved: dict[Name, Heard] = {}

    def refresh(self, names: list[Name]) -> None:
        """A stream that is not listed keeps its threshold, which goes on ageing."""
        for name, served in self._fetch_all(names):
            heard = self._heard[name] = Heard(served, time.monotonic())
            if self._cache_dir:
                self._save(self._cache_dir, name, heard)

    def _fetch_all(self, names: list[Name]) -> Iterator[tuple[Name, Served]]:
        shared = _covering(names)
        known = self._pages.get(shared)
        if known is None or known.complete:
            page = self._fetch(shared)
            yield from ((name, page.records[name]) for name in names if name in page.records)
            if page.complete:
                return
        for name in names:
            if served := self._fetch(_covering([name])).records.get(name):
                yield name, served

    def _fetch(self, query: Query) -> Page:
        known = self._pages.get(query)
        reply = self._connection.request(
            "GET",
            "/v1/thresholds",
            {field: value for field, value in query._asdict().items() if value is not None},
            {"If-None-Match": known.etag} if known and known.etag else {},
        )
        if known and known.etag and reply.status == 304:
            return known
        try:
            records = {
                Name(record["source"], record["detector"]): parse_served(record)
                for record in reply.document["thresholds"]
            }
            page = Page(records, not reply.document["next_cursor"], reply.etag)
        except MALFORMED as error:
            raise self._connection.not_understood() from error
        if not (query.source and query.detector):
            # Each new guard changes the shared query, so only the latest is worth keeping.
            self._pages = {q: p for q, p in self._pages.items() if q.source and q.detector}
        self._pages[query] = page
        return page

    def _save(self, directory: Path, name: Name, heard: Heard) -> None:
        saved = self._saved.get(name)
        if saved and saved.served == heard.served and heard.at - saved.at < RESAVE_SECONDS:
            return
        try:
            save(directory, name, heard.served)
        except OSError as error:
            self._log.problem(
                "save",
                f"Cannot save thresholds in {directory} ({error}). "
                "A restart during an outage would not have the latest ones.",
            )
        else:
            self._saved[name] = heard


def _covering(names: list[Name]) -> Query:
    """The narrowest query that lists all of these, cut off where asking for each is cheaper."""
    sources = {name.source for name in names}
    detectors = {name.detector for name in names}
    return Query(
        sources.pop() if len(sources) == 1 else None,
        detectors.pop() if len(detectors) == 1 else None,
        min(RECORDS_PER_REQUEST * len(names), MAX_PAGE),
    )
