"""Sharding by stream, on Citus.

A table with many rows for each stream is spread over the workers, and every other table stays on
the coordinator. One transaction writes to both: scores and the count of them, say. Three things
keep those in step as they are on one Postgres: `_TWO_PHASE`, `enlist` and `await_commits`.
"""

import time
from collections.abc import Collection

import sqlalchemy as sa

from guardcal.domain.errors import GuardcalError, UnavailableError
from guardcal.storage.db.database import Connection
from guardcal.storage.db.dialect import is_sqlite
from guardcal.storage.db.tables import metadata, receipts, streams

_BY_STREAM = [t for t in metadata.sorted_tables if t.primary_key.columns[0].name == "stream_id"]
SHARDED = [table.name for table in _BY_STREAM if len(table.primary_key) > 1]
"""A query must not look these up for each row of another table: Citus refuses that."""
_ONE_ROW_EACH = [streams.name, *(t.name for t in _BY_STREAM if t.name not in SHARDED)]

MARKER = "guardcal_two_phase"
"""An empty table that only a sharded database has. The trigger and its function share the name."""

# When only one worker is written to, Citus commits there and then on the coordinator, and a crash
# between the two would count scores twice, or store a version that the stream does not know of.
# A write to a coordinator's table that Citus manages makes it commit in two phases instead.
# The real tables are left unmanaged, since Citus would plan their every query twice.
_TWO_PHASE = f"""
CREATE OR REPLACE FUNCTION {MARKER}() RETURNS trigger
LANGUAGE plpgsql SET search_path FROM CURRENT AS $$
BEGIN
    IF current_setting('guardcal.two_phase', true) IS DISTINCT FROM 'on' THEN
        PERFORM set_config('guardcal.two_phase', 'on', true);
        DELETE FROM {MARKER};
    END IF;
    RETURN NULL;
END $$
"""
_MARKED = sa.text(f"SELECT (to_regclass('{MARKER}'), to_regclass('pg_dist_partition')) IS NOT NULL")
_READY = sa.text(
    "SELECT relname FROM pg_class WHERE pg_table_is_visible(oid) AND oid IN ("
    "SELECT logicalrelid FROM pg_dist_partition "
    f"UNION SELECT tgrelid FROM pg_trigger WHERE tgname = '{MARKER}')"
)
_ONE_STREAM_A_NODE = sa.text(
    "SELECT min(id) FROM unnest(CAST(:ids AS bigint[])) id JOIN pg_dist_placement "
    f"ON shardid = get_shard_id_for_distribution_column('{receipts}', id) GROUP BY groupid"
)
# Naming a stream's shard has the whole query run on its worker, as long as it names no other
# table or view: with `pg_prepared_xacts`, the coordinator would answer for itself.
_PREPARED = sa.text(
    "SELECT gid FROM pg_prepared_xact(), "
    f"(SELECT max(idempotency_key) FROM {receipts} WHERE stream_id = :id) shard "
    "WHERE starts_with(gid, 'citus_')"
)
COMMIT_WAIT_SECONDS = 3
"""A second phase takes milliseconds, unless a crash has left it to Citus's periodic recovery."""


def is_sharded(connection: Connection) -> bool:
    """A dump that is restored on a plain Postgres brings the marker, but not Citus."""
    return not is_sqlite(connection) and bool(connection.scalar(_MARKED))


def require_coordinator(connection: Connection) -> None:
    """Refuse, with the step that is missing, unless tables can be distributed from here."""

    def holds(condition: str) -> bool:
        return bool(connection.exec_driver_sql(f"SELECT {condition}").scalar())

    if is_sqlite(connection):
        fault = "the database is SQLite. Point GUARDCAL_DATABASE_URL at a Citus coordinator"
    elif not _runs_citus(connection):
        fault = (
            "this Postgres does not run Citus. Install it on every node, put citus first in "
            "shared_preload_libraries, and restart"
        )
    elif not holds("EXISTS (SELECT FROM pg_extension WHERE extname = 'citus')"):
        fault = "this database lacks the extension. Run CREATE EXTENSION citus in it, on every node"
    elif not holds("groupid = 0 FROM pg_dist_local_group"):
        fault = "this is a Citus worker. Point GUARDCAL_DATABASE_URL at the coordinator"
    elif not holds("EXISTS (SELECT FROM pg_dist_node WHERE groupid = 0)"):
        fault = (
            "the coordinator has no address. Run SELECT citus_set_coordinator_host('HOST', PORT)"
        )
    elif not holds("EXISTS (SELECT FROM pg_dist_node WHERE isactive AND shouldhaveshards)"):
        fault = "the cluster has no worker. Run SELECT citus_add_node('HOST', PORT) for each"
    else:
        return
    raise GuardcalError(f"Cannot distribute: {fault}. Nothing was changed.")


def mark_sharded(connection: Connection) -> None:
    """From now on, every migration ends by calling `shard_next` until it is done."""
    if not is_sharded(connection):
        connection.exec_driver_sql(f"CREATE TABLE {MARKER} ()")
        connection.exec_driver_sql(_TWO_PHASE)


def shard_next(connection: Connection) -> bool:
    """Prepare one table for the cluster; False if none is left.

    A transaction that locks only one table cannot deadlock with a running service.
    """
    ready = set(connection.scalars(_READY))
    table = next((name for name in (MARKER, *_ONE_ROW_EACH, *SHARDED) if name not in ready), None)
    if table == MARKER:
        require_coordinator(connection)
        connection.exec_driver_sql(f"SELECT citus_add_local_table_to_metadata('{MARKER}')")
    elif table in SHARDED:
        beside = next((name for name in SHARDED if name in ready), "none")
        for statement in (
            f"LOCK TABLE {table}",
            f"SELECT create_distributed_table('{table}', 'stream_id', colocate_with => '{beside}')",
            # Or the coordinator would keep a hidden copy, which no erasure would reach.
            f"SELECT truncate_local_data_after_distributing_table('{table}')",
        ):
            connection.exec_driver_sql(statement)
    elif table:
        connection.exec_driver_sql(
            f"CREATE TRIGGER {MARKER} BEFORE INSERT OR UPDATE OR DELETE ON {table} "
            f"EXECUTE FUNCTION {MARKER}()"
        )
    return table is not None


def nodes(connection: Connection) -> dict[str, int]:
    """Each node that holds any, with its number of shards of one table."""
    query = (
        "SELECT nodename || ':' || nodeport, count(*) FROM pg_dist_shard "
        "JOIN pg_dist_shard_placement USING (shardid) "
        f"WHERE logicalrelid = '{receipts}'::regclass GROUP BY 1 ORDER BY 1"
    )
    return {row[0]: row[1] for row in connection.exec_driver_sql(query)}


def await_commits(connection: Connection, stream_ids: Collection[int]) -> None:
    """Wait until these streams' shards show all that the coordinator has shown so far.

    The coordinator commits before its workers do. Whoever read a stream's `last_seq` in between
    would find no such scores, take them for removed, and move a cursor past them for good.
    A retried post would not find its receipt.
    """
    if not _runs_citus(connection):
        return
    if len(stream_ids) > 1:
        if not is_sharded(connection) or receipts.name not in connection.scalars(_READY).all():
            return
        stream_ids = connection.scalars(_ONE_STREAM_A_NODE, {"ids": list(stream_ids)}).all()
    deadline = time.monotonic() + COMMIT_WAIT_SECONDS
    for stream_id in stream_ids:
        pending, pause = set(connection.scalars(_PREPARED, {"id": stream_id})), 0.001
        while pending:
            if time.monotonic() > deadline:
                raise UnavailableError("A database worker is recovering. Try again shortly.")
            time.sleep(pause := min(2 * pause, 0.1))
            pending &= set(connection.scalars(_PREPARED, {"id": stream_id}))


def enlist(connection: Connection, stream_ids: Collection[int]) -> None:
    """Call before a COPY to these streams' shards, so that it commits in two phases.

    Citus takes a connection that first read a shard and then copied into it for one that only
    read. It commits that one last, unprepared, so a crash would lose the rows but not their count.
    A deletion, even of nothing, marks the connection as one that writes.
    """
    if stream_ids and _runs_citus(connection):
        own = receipts.c.stream_id.in_(list(stream_ids))
        connection.execute(receipts.delete().where(own, receipts.c.idempotency_key == ""))


def _runs_citus(connection: Connection) -> bool:
    """Asked once for each connection, since loading Citus takes a restart."""
    if "citus" not in connection.info:
        version = sa.select(sa.func.current_setting("citus.version", True))
        connection.info["citus"] = not is_sqlite(connection) and bool(connection.scalar(version))
    return bool(connection.info["citus"])
