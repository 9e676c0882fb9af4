"""From a database URL to an engine. Neither driver begins a transaction unless it is told to."""

import re
import sqlite3
import time
from typing import Any

import sqlalchemy as sa

from guardcal.domain.errors import InvalidInputError

_SQLITE_WAIT_SECONDS = 30
_AT_SIGN_IN_PASSWORD = re.compile(r"[^:]*://[^:/]*:[^@]*@.*@", re.DOTALL)
_POSTGRES_DEFAULTS = {
    "application_name": "guardcal",
    "client_encoding": "utf8",
    "connect_timeout": 3,
    # Notice a server that has vanished without closing its connections.
    "keepalives_idle": 5,
    "keepalives_interval": 2,
    "tcp_user_timeout": 15_000,
}


def open_engine(url: str, connections: int) -> sa.Engine:
    if _AT_SIGN_IN_PASSWORD.match(url):
        # The rest of the password would be taken for the host, and printed as one.
        raise InvalidInputError("GUARDCAL_DATABASE_URL: write an @ in the password as %40.")
    try:
        return _engine(sa.make_url(url), connections)
    except (sa.exc.ArgumentError, ValueError):
        raise InvalidInputError(
            "GUARDCAL_DATABASE_URL must be postgresql://USER:PASSWORD@HOST/NAME or sqlite:///FILE."
        ) from None


def place(engine: sa.Engine) -> str:
    """Where the database is, fit to print."""
    url = engine.url.set(drivername=engine.name, query={})
    return url.render_as_string(hide_password=True)


def cause(error: BaseException) -> str:
    """The driver's own words, on one line."""
    return " ".join(str(getattr(error, "orig", error)).split())


def _engine(url: sa.URL, connections: int) -> sa.Engine:
    backend = url.get_backend_name()
    if backend in ("postgres", "postgresql"):
        unset = {name: value for name, value in _POSTGRES_DEFAULTS.items() if name not in url.query}
        # Prepared statements belong to a session, which PgBouncer's transaction mode does not keep.
        arguments = unset | {"prepare_threshold": None, "autocommit": True}
        return _pooled(url.set(drivername="postgresql+psycopg"), connections, arguments)
    if backend != "sqlite" or url.database in (None, "", ":memory:"):
        raise ValueError
    waiting = {"timeout": _SQLITE_WAIT_SECONDS, "isolation_level": None}
    engine = _pooled(url.set(drivername="sqlite"), connections, waiting)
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
