"""Keep the thresholds in memory up to date, in as few requests as pays."""

import time
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from ._cache_file import save
from ._http import Connection, Reply, RequestError
from ._log import Log
from ._served import MALFORMED, Heard, Served, ServedPanel, parse_served
from ._values import Name

RECORDS_PER_REQUEST = 20
"""How many unwanted records are worth downloading to save one request."""

MAX_PAGE = 10_000

RESAVE_SECONDS = 60
"""How often an unchanged threshold is saved again, so that its age is right after a restart."""


LISTINGS = {"detector": "/v1/thresholds", "panel": "/v1/panel-thresholds"}


class Query(NamedTuple):
    kind: str
    source: str | None
    scorer: str | None
    limit: int


class Page(NamedTuple):
    records: dict[Name, Served | ServedPanel]
    complete: bool
    etag: str | None


class Refresher:
    def __init__(
        self, connection: Connection, heard: dict[Name, Heard], cache_dir: Path | None, log: Log
    ) -> None:
        self._connection = connection
        self._heard = heard
        self._cache_dir = cache_dir
        self._log = log
        self._pages: dict[Query | Name, Page] = {}
        self._shared: dict[str, Query] = {}
        self._saved: dict[Name, Heard] = {}

    def refresh(self, names: list[Name]) -> Iterator[None]:
        """Yields after each name, since requests and cache files for many can take long.

        A stream that the service does not list keeps its threshold, which goes on ageing.
        """
        # Streams come first, so that a service with no panels still refreshes them.
        for kind in LISTINGS:
            alike = [name for name in names if name.kind == kind]
            shared = self._fetch_together(alike) if len(alike) > 1 else None
            for name in alike:
                page = shared or self._fetch_alone(name)
                if served := page.records.get(name):
                    heard = self._heard[name] = Heard(served, time.monotonic())
                    if self._cache_dir:
                        self._save(self._cache_dir, name, heard)
                yield

    def _fetch_together(self, names: list[Name]) -> Page | None:
        """None where the list is mostly other people's streams."""
        query = _covering(names)
        if (earlier := self._shared.get(query.kind, query)) != query:
            self._pages.pop(earlier, None)
        self._shared[query.kind] = query
        known = self._pages.get(query)
        page = known if known and not known.complete else self._fetch(query)
        return page if page.complete else None

    def _fetch_alone(self, name: Name) -> Page:
        # A stream's own route is the service's fastest, but its 404 may mean a new stream or a
        # wrong URL. The list has no such doubt: it is empty for the one, and a 404 for the other.
        if name in self._heard:
            try:
                return self._fetch(name)
            except RequestError as error:
                if error.status not in (403, 404):
                    raise
        return self._fetch(_covering([name]))

    def _fetch(self, wanted: Query | Name) -> Page:
        known = self._pages.get(wanted)
        headers = {"If-None-Match": known.etag} if known and known.etag else {}
        reply = self._connection.request("GET", *_target(wanted), headers)
        if known and headers and reply.status == 304:
            return known
        try:
            page = self._pages[wanted] = _parse(wanted, reply)
        except MALFORMED as error:
            raise self._connection.not_understood() from error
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
    scorers = {name.scorer for name in names}
    return Query(
        names[0].kind,
        sources.pop() if len(sources) == 1 else None,
        scorers.pop() if len(scorers) == 1 else None,
        min(RECORDS_PER_REQUEST * len(names), MAX_PAGE),
    )


def _target(wanted: Query | Name) -> tuple[str, dict[str, str]]:
    if isinstance(wanted, Name):
        return wanted.route("threshold")
    query = {"source": wanted.source, wanted.kind: wanted.scorer, "limit": str(wanted.limit)}
    return LISTINGS[wanted.kind], {field: value for field, value in query.items() if value}


def _parse(wanted: Query | Name, reply: Reply) -> Page:
    document, kind = reply.document, wanted.kind
    if isinstance(wanted, Name):
        return Page({wanted: parse_served(document, kind)}, True, reply.etag)
    records = {
        Name(record["source"], record[kind], kind): parse_served(record, kind)
        for record in document["thresholds"]
    }
    return Page(records, not document["next_cursor"], reply.etag)
