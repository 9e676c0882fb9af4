from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import psycopg
import pytest
from alembic.autogenerate import compare_metadata
from alembic.migration import MigrationContext

from guardcal.domain.errors import GuardcalError
from guardcal.storage.db import shards
from guardcal.storage.db.database import Database
from guardcal.storage.db.migrate import VERSION_TABLE, migrate
from guardcal.storage.db.tables import metadata
from tests.support import released
from tests.support.load import sql
from tests.support.server import eventually

OPTIONS = {
    "compare_type": True,
    "version_table": VERSION_TABLE,
    "include_name": lambda name, *_: name != shards.MARKER,
}
# As Alembic creates it.
THEIRS = """CREATE TABLE alembic_version (
    version_num VARCHAR(32) NOT NULL, CONSTRAINT alembic_version_pkc PRIMARY KEY (version_num))"""


def migrate_twice(url):
    with closing(Database(url)) as database:
        migrate(database)
        migrate(database)
    assert sql(url, "SELECT count(*) FROM hourly_totals") == [(0,)]


def restore_first_release(engine, url):
    released.restore(released.FOLDER / f"0.1.0/{engine}.xz", url)


@pytest.mark.filterwarnings("error")
def test_the_migrations_build_exactly_the_models(database):
    with database.read() as connection:
        context = MigrationContext.configure(connection, opts=OPTIONS)
        assert compare_metadata(context, metadata) == []


@pytest.mark.parametrize("version", ["1975ea83b712", "0001"])
def test_another_applications_alembic_version_is_left_alone(database_url, version):
    sql(database_url, THEIRS)
    sql(database_url, f"INSERT INTO alembic_version VALUES ('{version}')")
    migrate_twice(database_url)
    assert sql(database_url, "SELECT * FROM alembic_version") == [(version,)]


def test_upgrading_the_first_release_frees_alembic_version(engine, database_url):
    restore_first_release(engine, database_url)
    migrate_twice(database_url)
    sql(database_url, THEIRS)
    sql(database_url, "INSERT INTO alembic_version VALUES ('0001')")
    migrate_twice(database_url)
    assert sql(database_url, "SELECT * FROM alembic_version") == [("0001",)]


@pytest.mark.parametrize("order", [("streams", "stream_state"), ("stream_state", "streams")])
def test_an_upgrade_waits_for_a_replicas_transaction_and_neither_fails(postgres, order):
    url = postgres.new_database()
    restore_first_release("postgres", url)
    waiting = "SELECT 1 FROM pg_locks WHERE NOT granted"
    with ThreadPoolExecutor(1) as pool, psycopg.connect(url) as replica:
        replica.execute(f"SELECT FROM {order[0]}")
        upgrade = pool.submit(migrate_twice, url)
        eventually(lambda: replica.execute(waiting).fetchone())
        replica.execute(f"SELECT FROM {order[1]}")
    upgrade.result()


def test_starting_on_a_current_database_waits_for_no_replica(postgres):
    url = postgres.new_database()
    migrate_twice(url)
    with psycopg.connect(url) as replica:
        replica.execute("SELECT FROM streams")
        migrate_twice(url)


def test_only_our_own_row_is_taken_from_a_shared_alembic_version(engine, database_url):
    restore_first_release(engine, database_url)
    sql(database_url, "UPDATE alembic_version SET version_num = '1975ea83b712'")
    with pytest.raises(GuardcalError, match="left as it is: alembic_version holds 1975ea83b712"):
        migrate_twice(database_url)
    sql(database_url, "INSERT INTO alembic_version VALUES ('0001')")
    migrate_twice(database_url)
    assert sql(database_url, "SELECT * FROM alembic_version") == [("1975ea83b712",)]
