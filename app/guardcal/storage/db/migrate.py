"""Bringing a database up to this release's schema."""

from pathlib import Path

import sqlalchemy as sa
from alembic import command
from alembic.config import Config
from alembic.util import CommandError

import guardcal
from guardcal.domain.errors import GuardcalError
from guardcal.storage.db.database import Connection, Database
from guardcal.storage.db.engines import cause, place

_LOCK_ID = int.from_bytes(b"guardcal")


def migrate(database: Database) -> None:
    """Apply pending migrations. Processes that start together take turns."""
    try:
        with database.engine.connect() as connection:
            (_upgrade_sqlite if database.is_sqlite else _upgrade_postgres)(connection)
    except sa.exc.DBAPIError as error:
        where = place(database.engine)
        raise GuardcalError(f"Cannot prepare the database at {where}: {cause(error)}") from error
    except CommandError as error:
        raise GuardcalError(
            f"The database at {place(database.engine)} comes from a newer guardcal, or from "
            f"another program, and was left as it is: {error}"
        ) from error


def _upgrade_postgres(connection: Connection) -> None:
    with connection.begin():
        connection.exec_driver_sql("BEGIN ISOLATION LEVEL READ COMMITTED")
        connection.execute(sa.select(sa.func.pg_advisory_xact_lock(_LOCK_ID)))
        # A migration stuck behind a long query would block every request queued behind it.
        connection.exec_driver_sql("SET LOCAL lock_timeout = '10s'")
        _upgrade(connection)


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
    config = Config(attributes={"connection": connection})
    config.set_main_option("script_location", str(location).replace("%", "%%"))
    command.upgrade(config, "head")
