"""Noticing that Postgres has gone, even if it leaves its connections open.

The kernel of a frozen server still acknowledges packets, so no TCP timeout ends a query there.
Nor can queries have a deadline of their own, since some are rightly long.
"""

import os
import socket
import threading
import time
from contextlib import suppress
from typing import Any
from weakref import WeakSet

import psycopg
import sqlalchemy as sa

from guardcal.storage.db.engines import cause

PATIENCE_SECONDS = 5

IDENTITY = """concat_ws(
    ' ',
    to_char(pg_postmaster_start_time() AT TIME ZONE 'UTC', 'YYYYMMDDHH24MISSUS'),
    (SELECT oid FROM pg_database WHERE datname = current_database()),
    to_regclass('streams')::oid
)"""
"""Differs on another server, after a restart, in another database, and after a restore in place.

Behind PgBouncer, any of those can come about without a connection being broken.
"""
_PULSE = f"SELECT {IDENTITY}, current_setting('transaction_read_only')"


class Heartbeat:
    def __init__(self, watched: sa.Engine, probe: sa.Engine) -> None:
        """The probe has a connection of its own, so that a busy pool is not taken for an outage."""
        self._watched, self._probe = watched, probe
        self._connections = WeakSet[psycopg.Connection[Any]]()
        self._lock = threading.Lock()
        for engine in (watched, probe):
            sa.event.listen(engine, "connect", self._track)

    def pulse(self) -> tuple[str, str | None]:
        """The database's IDENTITY, empty if it did not answer, and why it cannot be written to."""
        deadline = time.monotonic() + PATIENCE_SECONDS
        alarm = threading.Timer(PATIENCE_SECONDS, self._cut)
        alarm.daemon = True
        alarm.start()
        try:
            with self._probe.connect() as connection:
                identity, read_only = connection.exec_driver_sql(_PULSE).one()
        except (sa.exc.DBAPIError, psycopg.Error) as error:
            silent = time.monotonic() >= deadline
            return "", f"no answer in {PATIENCE_SECONDS} s" if silent else cause(error)
        finally:
            alarm.cancel()
        # After a failover, old connections may lead to what is now a standby.
        return identity, "it is read-only" if read_only == "on" else None

    def hang_up(self) -> None:
        """Fail whatever is waiting on the database. Later work gets new connections."""
        self._cut()
        self._watched.dispose()
        self.close()

    def close(self) -> None:
        self._probe.dispose()

    def _track(self, connection: psycopg.Connection[Any], _: object) -> None:
        with self._lock:
            self._connections.add(connection)

    def _cut(self) -> None:
        with self._lock:
            connections = list(self._connections)
        for connection in connections:
            with (
                suppress(OSError, psycopg.Error),
                socket.socket(fileno=os.dup(connection.fileno())) as copy,
            ):
                # Had it been closed meanwhile, its number could be another socket's by now.
                if not connection.closed:
                    copy.shutdown(socket.SHUT_RDWR)
