"""Connections and transactions that behave alike on Postgres and SQLite."""

import logging
import sqlite3
import threading
import time
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext, suppress
from typing import Any

import psycopg
import sqlalchemy as sa

from guardcal.domain.errors import UnavailableError
from guardcal.storage.db import faults
from guardcal.storage.db.engines import cause, exact_text, open_engine
from guardcal.storage.db.heartbeat import IDENTITY, Heartbeat

log = logging.getLogger(__name__)

Connection = sa.Connection

BACKGROUND_CONNECTIONS = 9
"""On top of the requests' share of the pool, so that the writer, loops and metrics never wait."""

ABANDONED_SECONDS = 15
"""How long a replica that has frozen in a transaction may keep the others from its streams."""

REFUSAL_SECONDS = 5
"""How long a refused write counts at the least, since smaller ones may still find room."""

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


class SwitchedError(UnavailableError):
    """What was read may have come from another copy of the database. Read again."""


class Database:
    def __init__(self, url: str, *, connections: int = 10) -> None:
        self.engine = open_engine(url, connections + BACKGROUND_CONNECTIONS)
        self.is_sqlite = self.engine.name == "sqlite"
        self.up = True
        """As of the last `check`. While it is false, all work is refused at once."""
        self.generation = 0
        """Rises when a backup or a standby may have taken the database's place.

        That may hold other scores under the same seqs, and other records under the same
        revisions. So whatever is kept of a read is good only for the generation it began in.
        """
        self._identity: str | None = None
        self._identifying = threading.Lock()
        self._refused_at: float | None = None
        self._heartbeat = None if self.is_sqlite else Heartbeat(self.engine, open_engine(url, 1))
        # Queueing here is fair and prompt; SQLite's own waiting is a series of sleeps.
        self._turn: AbstractContextManager[Any] = (
            threading.Lock() if self.is_sqlite else nullcontext()
        )

    @property
    def writable(self) -> bool:
        """False from when its storage refuses a write until there is room again."""
        return self.up and self._refused_at is None

    @contextmanager
    def read(self) -> Iterator[Connection]:
        """A connection on which each statement sees what is committed by then."""
        with self._outages(), self.engine.connect() as connection:
            if settings := exact_text(connection):
                connection.exec_driver_sql(f"BEGIN ISOLATION LEVEL READ COMMITTED; {settings}")
            yield connection

    @contextmanager
    def write(self, read_in: int | None = None) -> Iterator[Connection]:
        """A transaction that is committed when the block ends.

        Work that rests on an earlier read gives the `generation` from before that read.
        """
        with self._refusals(), self._transaction(read_in) as connection:
            yield connection

    @contextmanager
    def _transaction(self, read_in: int | None = None) -> Iterator[Connection]:
        with self._turn, self._outages(), self.engine.begin() as connection:
            if self.is_sqlite:
                connection.exec_driver_sql("BEGIN IMMEDIATE")
            elif identity := _begin_postgres(connection, identify=read_in is not None):
                self._identify(identity)
            if read_in not in (None, self.generation):
                raise SwitchedError("The database has just been replaced. Try again.")
            yield connection

    def check(self) -> bool:
        """Whether the database is up. If it is not, work that is waiting on it fails."""
        if self._heartbeat is None:
            return True
        identity, trouble = self._heartbeat.pulse()
        if trouble and self.up:
            log.error("The database is unavailable: %s", trouble)
        elif not trouble and not self.up:
            log.warning("The database is back")
        self._identify(identity)
        self.up = not trouble
        if trouble:
            self._heartbeat.hang_up()
        return self.up

    def tend(self) -> None:
        """Free what frozen replicas have locked, and see whether a full disk has room again."""
        if not self.is_sqlite:
            with self.read() as connection:
                if ended := faults.end_abandoned(connection, ABANDONED_SECONDS):
                    log.warning("Ended %d writes whose replica had stopped answering", ended)
        refused_at = self._refused_at
        if refused_at is None or time.monotonic() - refused_at < REFUSAL_SECONDS:
            return
        # A role that may not make the probe's table must not stay degraded for good.
        with suppress(sa.exc.ProgrammingError):
            for probe in (faults.take_room, faults.return_room):
                with self._transaction() as connection:
                    probe(connection)
        if self._refused_at == refused_at:
            self._refused_at = None
            log.warning("The database takes writes again")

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

    @contextmanager
    def _refusals(self) -> Iterator[None]:
        try:
            yield
        except UnavailableError as error:
            if (reason := error.__cause__) and faults.refused_by_storage(reason):
                if self._refused_at is None:
                    log.error("The database refuses writes; is its disk full? %s", cause(reason))
                self._refused_at = time.monotonic()
            raise

    def _identify(self, identity: str) -> None:
        with self._identifying:
            if self._identity not in (None, identity):
                self.generation += 1
                if identity and self._identity:
                    log.warning("The database was restarted or replaced; dropping every cache")
            self._identity = identity


def begin_writing(connection: Connection) -> str:
    """Statements that begin a write on Postgres. No setting outlasts it, as PgBouncer needs."""
    return (
        "BEGIN ISOLATION LEVEL READ COMMITTED;"
        f"SET LOCAL application_name = '{faults.WRITER}';"
        f"SET LOCAL idle_in_transaction_session_timeout = '{ABANDONED_SECONDS}s';"
        f"{exact_text(connection)}"
    )


def _begin_postgres(connection: Connection, *, identify: bool) -> str | None:
    """Begin a write in one round trip. Gives the database's identity, if asked to."""
    statements = f"{begin_writing(connection)}SET LOCAL lock_timeout = '{ABANDONED_SECONDS + 5}s';"
    driver: Any = connection.connection.driver_connection
    with driver.cursor() as cursor:
        cursor.execute(statements + (f"SELECT {IDENTITY}" if identify else ""))
        while cursor.nextset():
            pass
        return str(cursor.fetchone()[0]) if identify else None
