"""A Postgres or a Citus coordinator that is already running, in place of the throwaway one."""

import uuid
from contextlib import closing

import sqlalchemy as sa

from guardcal.storage.db import shards
from guardcal.storage.db.database import Database
from tests.support.load import sql


class External:
    """Each "database" is a new schema, dropped at the end: a cluster often has one database."""

    def __init__(self, url):
        self._url, self._schemas = url, []
        self.is_citus = bool(sql(url, "SELECT 1 FROM pg_extension WHERE extname = 'citus'"))

    def __enter__(self):
        return self

    def __exit__(self, *_):
        for schema in self._schemas:
            # Citus locks the tables that are placed alike, so two drops at once can deadlock.
            sql(self._url, f"SELECT pg_advisory_xact_lock(1); DROP SCHEMA {schema} CASCADE")

    def new_database(self, *, sharded=True):
        """Empty. On Citus, whatever migrates it first also shards it."""
        schema = f"test_{uuid.uuid4().hex}"
        sql(self._url, f"CREATE SCHEMA {schema}")
        self._schemas.append(schema)
        url = f"{self._url}{'&' if '?' in self._url else '?'}options=-csearch_path%3D{schema}"
        if self.is_citus and sharded:
            with closing(Database(url)) as database, database.write() as connection:
                shards.mark_sharded(connection)
        return url


def schema_of(url):
    return sa.make_url(url).query.get("options", "").partition("search_path=")[2] or "public"
