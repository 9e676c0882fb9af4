"""From a database URL to an engine. Neither driver begins a transaction unless it is told to."""

import math
import sqlite3
import time
from typing import Any, Self

import psycopg
import sqlalchemy as sa
from psycopg.adapt import Buffer, Loader
from psycopg.types.array import ArrayBinaryLoader
from sqlalchemy.pool import ConnectionPoolEntry

from guardcal.domain.errors import GuardcalError, InvalidInputError
from guardcal.storage.db import urls

_SQLITE_WAIT_SECONDS = 30
_OLDEST_SQLITE = (3, 35)
"""The first with RETURNING."""
_OLDEST_POSTGRES = 11
"""The first with sha256()."""
_ENCODINGS = ("UTF8", "SQL_ASCII")
"""The second stores whatever bytes it is given."""
_PING_AFTER_SECONDS = 0.1
"""Shorter than any idle timeout in use. A busy connection never rests so long."""
_GARBLES = """SELECT current_setting('citus.version', true) IS NOT NULL AND (
    current_setting('extra_float_digits')::int < 1 OR current_setting('DateStyle') NOT LIKE 'ISO%'
)"""
_POSTGRES_DEFAULTS = {
    "application_name": "guardcal",
    "connect_timeout": 3,
    # Notice a server that has vanished without closing its connections.
    "keepalives_idle": 5,
    "keepalives_interval": 2,
    "tcp_user_timeout": 15_000,
}


class _BinaryCursor(psycopg.Cursor[Any]):
    """As text, floats and times would follow the session's `extra_float_digits` and `DateStyle`."""

    def execute(self, query: Any, params: Any = None, **options: Any) -> Self:
        # Only the text protocol takes several statements at once.
        script = not params and isinstance(query, str) and ";" in query
        return super().execute(query, params, **options | {"binary": not script})


class _VectorLoader(Loader):
    """SQLAlchemy's reflection expects the catalog's vectors as text. They are sent as arrays."""

    format = psycopg.pq.Format.BINARY

    def load(self, data: Buffer) -> str:
        return " ".join(map(str, ArrayBinaryLoader(self.oid, self.connection).load(data)))


def open_engine(url: str, connections: int) -> sa.Engine:
    parsed = urls.parse(url)
    try:
        return (_sqlite if parsed.drivername == "sqlite" else _postgres)(parsed, connections)
    except (sa.exc.ArgumentError, ValueError):
        raise InvalidInputError(urls.MALFORMED) from None


def place(engine: sa.Engine) -> str:
    """Where the database is, fit to print."""
    return urls.printable(engine.url)


def cause(error: BaseException) -> str:
    """The driver's own words, on one line."""
    return " ".join(str(getattr(error, "orig", error)).split())


def exact_text(connection: sa.Connection) -> str:
    """What a transaction must set so that its parameters arrive whole. Usually nothing.

    Citus passes them to its workers as text, in the formats of the coordinator's session.
    """
    garbles = connection.info.get("garbles")
    return "SET LOCAL extra_float_digits = 3; SET LOCAL DateStyle = ISO;" if garbles else ""


def _postgres(url: sa.URL, connections: int) -> sa.Engine:
    unset = {name: value for name, value in _POSTGRES_DEFAULTS.items() if name not in url.query}
    fixed = {
        "autocommit": True,
        "client_encoding": "utf8",
        "cursor_factory": _BinaryCursor,
        # Prepared statements belong to a session, which PgBouncer's transaction mode does not keep.
        "prepare_threshold": None,
    }
    engine = _pooled(url, connections, unset | fixed)
    sa.event.listen(engine, "connect", _refuse_unfit_postgres)
    sa.event.listen(engine, "connect", _load_vectors)
    sa.event.listen(engine, "checkin", _note_rest)
    sa.event.listen(engine, "checkout", _ping_if_rested)
    return engine


def _sqlite(url: sa.URL, connections: int) -> sa.Engine:
    if sqlite3.sqlite_version_info < _OLDEST_SQLITE:
        raise GuardcalError(
            f"This Python has SQLite {'.'.join(map(str, sqlite3.sqlite_version_info))}, and "
            f"guardcal needs {'.'.join(map(str, _OLDEST_SQLITE))} or later. Use a Python with a "
            "newer one, or point GUARDCAL_DATABASE_URL at Postgres."
        )
    engine = _pooled(url, connections, {"timeout": _SQLITE_WAIT_SECONDS, "isolation_level": None})
    sa.event.listen(engine, "connect", _prepare_sqlite)
    return engine


def _pooled(url: sa.URL, connections: int, arguments: dict[str, Any]) -> sa.Engine:
    return sa.create_engine(
        url,
        pool_size=connections,
        max_overflow=0,
        pool_timeout=5,
        pool_use_lifo=True,
        hide_parameters=True,
        connect_args=arguments,
    )


def _refuse_unfit_postgres(connection: psycopg.Connection[Any], _: object) -> None:
    """As a failure to connect, which stops a start and makes a later switch to one an outage."""
    version = connection.info.server_version // 10_000
    encoding = connection.info.parameter_status("server_encoding")
    if version < _OLDEST_POSTGRES:
        raise psycopg.OperationalError(
            f"it is Postgres {version}, and guardcal needs {_OLDEST_POSTGRES} or later."
        )
    if encoding not in _ENCODINGS:
        raise psycopg.OperationalError(
            f"its encoding is {encoding}, which cannot hold every id, group or tag. Make one with "
            "`createdb --encoding UTF8 --locale C --template template0 NAME`, and move any data "
            "there with pg_dump."
        )


def _load_vectors(connection: psycopg.Connection[Any], _: object) -> None:
    for name in ("int2vector", "oidvector"):
        connection.adapters.register_loader(name, _VectorLoader)


def _note_rest(_: object, entry: ConnectionPoolEntry) -> None:
    entry.info["resting_since"] = time.monotonic()


def _ping_if_rested(
    connection: psycopg.Connection[Any], entry: ConnectionPoolEntry, _: object
) -> None:
    """Replace a connection that `idle_session_timeout` or a proxy has closed.

    The ping asks what `exact_text` needs to know. SQLAlchemy's `pool_pre_ping` would cost every
    transaction a round trip.
    """
    if time.monotonic() - entry.info.get("resting_since", -math.inf) > _PING_AFTER_SECONDS:
        try:
            entry.info["garbles"] = connection.execute(_GARBLES).fetchone() == (True,)
        except psycopg.DatabaseError as error:
            raise sa.exc.DisconnectionError from error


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
