"""Two faults of a database that still answers: no room to write, and locks of a frozen replica."""

import os
import sqlite3

import psycopg
import sqlalchemy as sa

WRITER = "guardcal writing"
"""The `application_name` during each write transaction."""

_ROOM_BYTES = 2**20
"""What an ordinary commit of scores needs, with some to spare."""
_SQLITE_REFUSALS = (sqlite3.SQLITE_FULL, sqlite3.SQLITE_IOERR, sqlite3.SQLITE_READONLY)
# Postgres reports a quota or a limit on file size as an internal error.
_POSTGRES_REFUSALS = (
    psycopg.errors.DiskFull,
    psycopg.errors.IoError,
    psycopg.errors.InternalError_,
)

# No timeout covers a statement that waits for its client: COPY holds off even a cancellation.
_END_ABANDONED = sa.text("""
    SELECT count(pg_terminate_backend(pid)) FROM pg_stat_activity
    WHERE datname = current_database() AND usename = current_user AND application_name = :writer
      AND state = 'active' AND wait_event IN ('ClientRead', 'ClientWrite')
      AND state_change < now() - make_interval(secs => :seconds)
""")


def refused_by_storage(error: BaseException) -> bool:
    """Whether a write failed for lack of room or a fault of the disk, as the next is likely to."""
    reason = getattr(error, "orig", error)
    if isinstance(reason, sqlite3.Error):
        return reason.sqlite_errorcode & 0xFF in _SQLITE_REFUSALS
    return isinstance(reason, _POSTGRES_REFUSALS)


def take_room(connection: sa.Connection) -> None:
    """Write where there was nothing. A full disk still allows the update of a row in place."""
    on_sqlite = connection.dialect.name == "sqlite"
    # SQLite keeps temporary tables on another disk, and Postgres does not.
    create = "TABLE IF NOT EXISTS" if on_sqlite else "TEMPORARY TABLE"
    end = "" if on_sqlite else "ON COMMIT DROP"
    connection.exec_driver_sql(f"CREATE {create} room_probe (filler bytea) {end}")
    filler = {"filler": os.urandom(_ROOM_BYTES)}
    connection.execute(sa.text("INSERT INTO room_probe VALUES (:filler)"), filler)


def return_room(connection: sa.Connection) -> None:
    """In a later transaction, since SQLite writes nothing until the commit."""
    if connection.dialect.name == "sqlite":
        connection.exec_driver_sql("DROP TABLE IF EXISTS room_probe")


def end_abandoned(connection: sa.Connection, seconds: float) -> int:
    """End the writes, on Postgres, whose replica went silent in mid-statement. Gives how many."""
    return int(connection.scalar(_END_ABANDONED, {"writer": WRITER, "seconds": seconds}))
