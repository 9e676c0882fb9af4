"""Connections and transactions that behave alike on Postgres and SQLite."""

import sqlite3
import threading
import time
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from typing import Any

import psycopg
import sqlalchemy as sa

from guardcal.domain.errors import InvalidInputError, UnavailableError

Connection = sa.Connection

BACKGROUND_CONNECTIONS = 6
"""On top of the requests' share of the pool, so that the writer and the loops never wait."""

_SQLITE_WAIT_SECONDS = 30
_OUTAGES = (
    sa.exc.OperationalError,
    sa.exc.InterfaceError,
    sa.exc.TimeoutError,
    psycopg.OperationalError,
    sqlite3.OperationalError,
)


class Database:
    def __init__(self, url: str, *, connections: int = 10) -> None:
        parsed = _parse(url)
        self.is_sqlite = parsed.get_backend_name() == "sqlite"
        self.engine = sa.create_engine(
            parsed,
            pool_size=connections + BACKGROUND_CONNECTIONS,
            max_overflow=0,
            pool_timeout=5,
            pool_use_lifo=True,
            hide_parameters=True,
            connect_args=_sqlite_arguments() if self.is_sqlite else _postgres_arguments(parsed),
        )
        # Queueing here is fair and prompt; SQLite's own waiting is a series of sleeps.
        self._turn: AbstractContextManager[Any] = nullcontext()
        if self.is_sqlite:
            self._turn = threading.Lock()
            sa.event.listen(self.engine, "connect", _prepare_sqlite)

    @contextmanager
    def read(self) -> Iterator[Connection]:
        """No transaction: each statement sees what has been committed when it starts."""
        with _outages(), self.engine.connect() as connection:
            if not self.is_sqlite:
                connection.execution_options(isolation_level="AUTOCOMMIT")
            yield connection

    @contextmanager
    def write(self) -> Iterator[Connection]:
        """A transaction that is committed when the block ends."""
        with self._turn, _outages(), self.engine.begin() as connection:
            if self.is_sqlite:
                # A transaction that reads first could otherwise fail at once on its first write.
                connection.exec_driver_sql("BEGIN IMMEDIATE")
            yield connection

    def close(self) -> None:
        self.engine.dispose()


@contextmanager
def _outages() -> Iterator[None]:
    try:
        yield
    except _OUTAGES as error:
        raise UnavailableError("The database is unavailable. Try again shortly.") from error


def _parse(url: str) -> sa.URL:
    try:
        parsed = sa.make_url(url)
    except (sa.exc.ArgumentError, ValueError):
        parsed = sa.URL.create("invalid")
    backend = parsed.get_backend_name()
    if backend in ("postgres", "postgresql"):
        return parsed.set(drivername="postgresql+psycopg")
    if backend == "sqlite" and parsed.database not in (None, "", ":memory:"):
        return parsed.set(drivername="sqlite")
    raise InvalidInputError(
        "GUARDCAL_DATABASE_URL must be postgresql://USER:PASSWORD@HOST/NAME or sqlite:///FILE."
    )


def _postgres_arguments(url: sa.URL) -> dict[str, Any]:
    defaults = {
        "application_name": "guardcal",
        "client_encoding": "utf8",
        "connect_timeout": 3,
        # Notice a server that has vanished without closing its connections.
        "keepalives_idle": 5,
        "keepalives_interval": 2,
        "tcp_user_timeout": 15_000,
    }
    unset = {name: value for name, value in defaults.items() if name not in url.query}
    # Prepared statements belong to a session, which PgBouncer's transaction mode does not keep.
    return unset | {"prepare_threshold": None}


def _sqlite_arguments() -> dict[str, Any]:
    return {"timeout": _SQLITE_WAIT_SECONDS, "isolation_level": None}


def _prepare_sqlite(connection: sqlite3.Connection, _: object) -> None:
    deadline = time.monotonic() + _SQLITE_WAIT_SECONDS
    while True:
        try:
            connection.execute("PRAGMA journal_mode=WAL")
            break
        except sqlite3.OperationalError as error:
            # Two processes switching a new file at once: SQLite fails one without waiting.
            if error.sqlite_errorcode != sqlite3.SQLITE_BUSY or time.monotonic() > deadline:
                raise
            time.sleep(0.02)
    connection.execute("PRAGMA synchronous=FULL")
    connection.execute("PRAGMA foreign_keys=ON")
