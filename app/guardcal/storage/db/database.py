"""Connections and transactions that behave alike on Postgres and SQLite."""

import logging
import sqlite3
import threading
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from typing import Any

import psycopg
import sqlalchemy as sa

from guardcal.domain.errors import UnavailableError
from guardcal.storage.db.engines import cause, open_engine
from guardcal.storage.db.heartbeat import Heartbeat

log = logging.getLogger(__name__)

Connection = sa.Connection

BACKGROUND_CONNECTIONS = 8
"""On top of the requests' share of the pool, so that the writer, loops and metrics never wait."""

ABANDONED_SECONDS = 15
"""How long a replica that has frozen in a transaction may keep the others from its streams."""

_UNAVAILABLE = "The database is unavailable. Try again shortly."
_OUTAGES = (
    sa.exc.OperationalError,
    sa.exc.InterfaceError,
    sa.exc.InternalError,
    sa.exc.TimeoutError,
    psycopg.OperationalError,
    psycopg.InternalError,
    sqlite3.OperationalError,
)


class Database:
    def __init__(self, url: str, *, connections: int = 10) -> None:
        self.engine = open_engine(url, connections + BACKGROUND_CONNECTIONS)
        self.is_sqlite = self.engine.name == "sqlite"
        self.up = True
        """As of the last `check`. While it is false, all work is refused at once."""
        self._heartbeat = None if self.is_sqlite else Heartbeat(self.engine, open_engine(url, 1))
        # Queueing here is fair and prompt; SQLite's own waiting is a series of sleeps.
        self._turn: AbstractContextManager[Any] = (
            threading.Lock() if self.is_sqlite else nullcontext()
        )
        self._begin = "BEGIN IMMEDIATE" if self.is_sqlite else _postgres_begin()

    @contextmanager
    def read(self) -> Iterator[Connection]:
        """A connection with no transaction: each statement sees what is committed by then."""
        with self._outages(), self.engine.connect() as connection:
            yield connection

    @contextmanager
    def write(self) -> Iterator[Connection]:
        """A transaction that is committed when the block ends."""
        with self._turn, self._outages(), self.engine.begin() as connection:
            connection.exec_driver_sql(self._begin)
            yield connection

    def check(self) -> bool:
        """Whether the database is up. If it is not, work that is waiting on it fails."""
        if self._heartbeat is None:
            return True
        trouble = self._heartbeat.trouble()
        if trouble and self.up:
            log.error("The database is unavailable: %s", trouble)
        elif not trouble and not self.up:
            log.warning("The database is back")
        self.up = not trouble
        if trouble:
            self._heartbeat.hang_up()
        return self.up

    def close(self) -> None:
        self.engine.dispose()
        if self._heartbeat:
            self._heartbeat.close()

    @contextmanager
    def _outages(self) -> Iterator[None]:
        if not self.up:
            raise UnavailableError(_UNAVAILABLE)
        try:
            yield
        except _OUTAGES as error:
            if self.up:
                log.warning("A query failed: %s", cause(error))
            raise UnavailableError(_UNAVAILABLE) from error


def _postgres_begin() -> str:
    """Begins a transaction in one round trip. No setting outlasts it, as PgBouncer needs."""
    return (
        "BEGIN ISOLATION LEVEL READ COMMITTED;"
        f"SET LOCAL idle_in_transaction_session_timeout = '{ABANDONED_SECONDS}s';"
        f"SET LOCAL lock_timeout = '{ABANDONED_SECONDS + 5}s'"
    )
