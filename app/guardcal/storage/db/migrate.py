"""Bringing a database up to this release's schema."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import psycopg
import sqlalchemy as sa
from alembic import command
from alembic.config import Config
from alembic.migration import MigrationContext
from alembic.script import ScriptDirectory
from alembic.util import CommandError

import guardcal
from guardcal.domain.errors import GuardcalError
from guardcal.storage.db import shards
from guardcal.storage.db.database import Connection, Database, begin_writing
from guardcal.storage.db.engines import cause, place
from guardcal.storage.db.tables import metadata, streams

VERSION_TABLE = "guardcal_version"
"""Not Alembic's usual name, which another application in the same database may be using."""

_RELEASED_VERSION_TABLE = sa.table("alembic_version", sa.column("version_num"))
_LOCK_ID = int.from_bytes(b"guardcal")
_MOST_DEADLOCKS = 5


def migrate(database: Database, *, distribute: bool = False) -> None:
    """Apply pending migrations. Processes that start together take turns.

    `distribute` then shards the large tables on Citus. Once that has been asked for, every later
    call shards those that are new.
    """
    try:
        with database.engine.connect() as connection:
            if distribute:
                shards.require_coordinator(connection)
                connection.rollback()
            if database.is_sqlite:
                _upgrade_sqlite(connection)
            else:
                _upgrade_postgres(connection, distribute)
    except sa.exc.DBAPIError as error:
        where = place(database.engine)
        raise GuardcalError(f"Cannot prepare the database at {where}: {cause(error)}") from error
    except CommandError as error:
        raise GuardcalError(
            f"The database at {place(database.engine)} comes from a newer guardcal, or from "
            f"another program, and was left as it is: {error}"
        ) from error


def _upgrade_postgres(connection: Connection, distribute: bool) -> None:
    with _turn(connection):
        _upgrade(connection)
        if distribute:
            shards.mark_sharded(connection)
        unfinished = shards.is_sharded(connection)
    while unfinished:
        with _turn(connection):
            unfinished = shards.shard_next(connection)


@contextmanager
def _turn(connection: Connection) -> Iterator[None]:
    """A Postgres transaction during which no other process migrates."""
    with connection.begin():
        connection.exec_driver_sql(begin_writing(connection))
        connection.execute(sa.select(sa.func.pg_advisory_xact_lock(_LOCK_ID)))
        # A migration stuck behind a long query would block every request queued behind it.
        connection.exec_driver_sql("SET LOCAL lock_timeout = '10s'")
        yield


def _upgrade_sqlite(connection: Connection) -> None:
    # Rebuilding a table with foreign keys on would delete its children.
    connection.detach()
    with connection.begin():
        connection.exec_driver_sql("PRAGMA foreign_keys=OFF")
        connection.exec_driver_sql("BEGIN IMMEDIATE")
        _upgrade(connection)
        if connection.exec_driver_sql("PRAGMA foreign_key_check").first():
            raise GuardcalError("The migration was undone: it would have broken a foreign key.")


def _upgrade(connection: Connection) -> None:
    package = Path(guardcal.__file__).parent
    installed, checked_out = package / "migrations", package.parents[1] / "migrations"
    location = installed if installed.exists() else checked_out
    config = Config(attributes={"connection": connection, "version_table": VERSION_TABLE})
    config.set_main_option("script_location", str(location).replace("%", "%%"))
    _move_version(connection, config)
    if connection.dialect.name == "postgresql" and _is_outdated(connection, config):
        _lock_tables(connection)
    command.upgrade(config, "head")


def _is_outdated(connection: Connection, config: Config) -> bool:
    """False for an empty database, and for one of a newer release."""
    context = MigrationContext.configure(connection, opts={"version_table": VERSION_TABLE})
    _, *earlier = ScriptDirectory.from_config(config).walk_revisions()
    return context.get_current_revision() in {each.revision for each in earlier}


def _lock_tables(connection: Connection) -> None:
    """Before any work, since locks taken along the way would deadlock with running replicas.

    Nearly every transaction begins with `streams`. A deadlock with another is tried again.
    """
    existing = metadata.tables.keys() & sa.inspect(connection).get_table_names()
    names = ", ".join([streams.name, *sorted(existing - {streams.name})])
    for tries_left in reversed(range(_MOST_DEADLOCKS)):
        try:
            with connection.begin_nested():
                connection.exec_driver_sql(f"LOCK {names}")
            return
        except sa.exc.OperationalError as error:
            if not (tries_left and isinstance(error.orig, psycopg.errors.DeadlockDetected)):
                raise


def _move_version(connection: Connection, config: Config) -> None:
    """Release 0.1.0 kept its version in `alembic_version`. Take it out, and free that name.

    Another application's revisions may be numbered like ours, so the tables say whose it is.
    A running 0.1.0 never reads it again. One that restarts fails to create those tables, and exits.
    """
    has, old = sa.inspect(connection).has_table, _RELEASED_VERSION_TABLE
    if has(VERSION_TABLE) or not all(map(has, (old.name, "stream_state", "deleted_streams"))):
        return
    found = set(connection.scalars(sa.select(old)))
    ours = found & {each.revision for each in ScriptDirectory.from_config(config).walk_revisions()}
    if len(ours) != 1:
        raise CommandError(f"{old.name} holds {', '.join(sorted(found)) or 'nothing'}")
    command.stamp(config, min(ours))
    connection.execute(old.delete().where(old.c.version_num.in_(ours)))
    if found == ours:
        connection.exec_driver_sql(f"DROP TABLE {old.name}")
