"""The schema. A test holds it equal to what the migrations build."""

from datetime import UTC, datetime
from typing import Any

import sqlalchemy as sa

from guardcal.domain.times import from_micros, to_micros


class Instant(sa.TypeDecorator[datetime]):
    """A UTC time. SQLite would drop the offset, so there it is microseconds since 1970."""

    impl = sa.DateTime(timezone=True)
    cache_ok = True

    def load_dialect_impl(self, dialect: sa.Dialect) -> sa.types.TypeEngine[Any]:
        return sa.BigInteger() if dialect.name == "sqlite" else sa.DateTime(timezone=True)

    def process_bind_param(self, value: datetime | None, dialect: sa.Dialect) -> Any:
        return to_micros(value) if value and dialect.name == "sqlite" else value

    def process_result_value(self, value: Any, dialect: sa.Dialect) -> datetime | None:
        if value is None:
            return None
        return from_micros(value) if dialect.name == "sqlite" else value.astimezone(UTC)


# SQLite numbers rows only for a key declared INTEGER, which there is 64 bits.
Id = sa.BigInteger().with_variant(sa.Integer(), "sqlite")
# Byte order, so that names sort alike on both databases and in Python.
Name = sa.Text().with_variant(sa.Text(collation="C"), "postgresql")

metadata = sa.MetaData(
    naming_convention={
        "pk": "pk_%(table_name)s",
        "fk": "fk_%(table_name)s_%(column_0_name)s",
        "uq": "uq_%(table_name)s_%(column_0_N_name)s",
        "ix": "ix_%(table_name)s_%(column_0_N_name)s",
    }
)


def _required(name: str, kind: Any) -> sa.Column[Any]:
    return sa.Column(name, kind, nullable=False)


def _key(name: str, kind: Any) -> sa.Column[Any]:
    return sa.Column(name, kind, primary_key=True, autoincrement=False)


def _numbered(name: str, *parts: sa.schema.SchemaItem) -> sa.Table:
    """A table whose ids are never reused."""
    key = sa.Column("id", Id, primary_key=True)
    return sa.Table(name, metadata, key, *parts, sqlite_autoincrement=True)


def _partial(name: str, *columns: str, where: str, unique: bool = False) -> sa.Index:
    clause = sa.text(where)
    return sa.Index(name, *columns, unique=unique, postgresql_where=clause, sqlite_where=clause)


streams = _numbered(
    "streams",
    _required("source", Name),
    _required("detector", Name),
    _required("created_at", Instant),
    _required("last_seq", sa.BigInteger),
    sa.Column("newest_at", Instant),
    sa.Column("last_score_at", Instant),
    # The source patterns of the key that created it, if that was a scoped key.
    sa.Column("created_by", sa.Text),
    # For a panel's stream, a list of its members' names. They never change.
    sa.Column("members", sa.Text),
    sa.UniqueConstraint("source", "detector"),
)

stream_state = sa.Table(
    "stream_state",
    metadata,
    sa.Column("stream_id", Id, sa.ForeignKey("streams.id", ondelete="CASCADE"), primary_key=True),
    _required("revision", sa.BigInteger),
    _required("epoch", sa.BigInteger),
    _required("cursor", sa.BigInteger),
    sa.Column("due_at", Instant),
    sa.Column("failed_at", Instant),
    sa.Column("threshold", sa.Double),
    _required("flag", sa.Text),
    _required("baseline_after", sa.BigInteger),
    sa.Column("removed_from", sa.BigInteger),
    _required("accept_requested", sa.Boolean),
    _required("overrides", sa.Text),
    sa.Column("pin", sa.Text),
    sa.Column("record", sa.Text),
    sa.Column("summary", sa.Text),
    sa.Column("state", sa.Text),
    sa.Column("decisions", sa.Text),
    sa.Column("published", sa.Text),
    # A list of the fields in `overrides` that a scoped key set.
    sa.Column("set_by_tenant", sa.Text),
    # For lending and borrowing: see `storage.loans`.
    sa.Column("sibling", sa.Text),
    sa.Column("offers", sa.LargeBinary),
    sa.Column("pool", sa.Text),
    sa.Column("loan", sa.Text),
    # The newest in `history`, which on a cluster is on another machine.
    sa.Column("version", sa.BigInteger, nullable=False, server_default="0"),
    # A copy of the record's, so that the scores which earn a threshold are taken in at once.
    sa.Column("scores_needed", sa.BigInteger),
    # Like `threshold` and `pin`, for the stream's levels or members.
    sa.Column("cutoffs", sa.Text),
    sa.Column("level_pins", sa.Text),
)

# The large tables have no foreign key: checking one slows ingest, and a cascade would make
# deleting a stream slow. The pruner clears them, going by `deleted_streams`.
scores = sa.Table(
    "scores",
    metadata,
    _key("stream_id", sa.BigInteger),
    _key("seq", sa.BigInteger),
    _required("sent_seq", sa.BigInteger),
    _required("score", sa.Double),
    _required("observed_at", Instant),
    _required("received_at", Instant),
    _required("label", sa.Text),
    _required("late", sa.Boolean),
    sa.Column("flagged", sa.Boolean),
    sa.Column("reviewed", sa.Boolean),
    sa.Column("id", Name),
    sa.Column("group", sa.Text),
    sa.Column("tags", sa.JSON(none_as_null=True)),
    # Null: the post had no `applied_threshold`. Infinity: it was null, so nothing was flagged.
    sa.Column("applied", sa.Double),
    # Which levels it passed: see `domain.stamps`.
    sa.Column("levels", sa.Integer),
    # In a panel's stream: each member's score in name order, as little-endian doubles.
    sa.Column("members", sa.LargeBinary),
    _partial("ix_scores_id", "stream_id", "id", where="id IS NOT NULL", unique=True),
    _partial("ix_scores_attack", "stream_id", "seq", where="label = 'attack'"),
    _partial("ix_scores_late", "stream_id", "seq", where="late"),
    _partial("ix_scores_reviewed", "stream_id", "seq", where="reviewed"),
    sqlite_with_rowid=False,
)

receipts = sa.Table(
    "receipts",
    metadata,
    _key("stream_id", sa.BigInteger),
    _key("idempotency_key", Name),
    _required("digest", sa.LargeBinary),
    _required("accepted", sa.BigInteger),
    _required("duplicates", sa.BigInteger),
    _required("created_at", Instant),
    sa.Column("late", sa.BigInteger, nullable=False, server_default="0"),
    sa.Index(None, "created_at"),
)

history = sa.Table(
    "history",
    metadata,
    _key("stream_id", sa.BigInteger),
    _key("version", sa.BigInteger),
    _required("computed_at", Instant),
    _required("seq", sa.BigInteger),
    _required("record", sa.Text),
    # This version and the ones that follow it, compressed: see `storage.history`.
    sa.Column("pack", sa.LargeBinary),
    sa.Index(None, "stream_id", "computed_at", "version"),
)

# A row for each hour of `observed_at` in which a stream has benign scores. See `Totals`.
hourly_totals = sa.Table(
    "hourly_totals",
    metadata,
    _key("stream_id", sa.BigInteger),
    _key("hour", Instant),
    _required("first_seq", sa.BigInteger),
    _required("last_seq", sa.BigInteger),
    _required("scores", sa.BigInteger),
    _required("measured", sa.BigInteger),
    _required("flagged", sa.BigInteger),
    _required("reported", sa.BigInteger),
    _required("reported_above", sa.BigInteger),
    _required("reported_below", sa.BigInteger),
    _required("histogram", sa.LargeBinary),
)

# The versions in `history` that changed the status or the promise. Time in each status follows
# from these, so an idle stream needs no row for each hour.
status_changes = sa.Table(
    "status_changes",
    metadata,
    _key("stream_id", sa.BigInteger),
    _key("version", sa.BigInteger),
    _required("at", Instant),
    _required("status", sa.Text),
    sa.Column("reason", sa.Text),
    _required("flag", sa.Text),
    _required("budget", sa.Double),
    _required("confidence", sa.Double),
)

# How far those two tables have got. It has no foreign key because removal locks this row before
# the stream's, and a cascade would take them in the other order.
totals_cursors = sa.Table(
    "totals_cursors",
    metadata,
    _key("stream_id", sa.BigInteger),
    _required("revision", sa.BigInteger),
    _required("seq", sa.BigInteger),
    _required("version", sa.BigInteger),
    sa.Column("counted_at", Instant),
)

deleted_streams = sa.Table("deleted_streams", metadata, _key("stream_id", sa.BigInteger))

# One row, which always exists: see `domain.timekeeping.Readings`.
timekeeping = sa.Table(
    "timekeeping",
    metadata,
    _key("id", sa.Integer),
    *(sa.Column(name, Instant) for name in ("latest", "steady_since", "trusted", "furthest")),
)

SERVICE_WIDE = ""
"""The `detector` of the service's own policy, whose row always exists."""

policies = sa.Table("policies", metadata, _key("detector", Name), _required("overrides", sa.Text))

# At most one row: the rules are replaced all at once.
policy_rules = sa.Table(
    "policy_rules", metadata, _key("digest", sa.Text), _required("rules", sa.Text)
)

panels = sa.Table("panels", metadata, _key("detector", Name), _required("weights", sa.Text))

attack_suites = sa.Table(
    "attack_suites",
    metadata,
    _key("detector", Name),
    _required("digest", sa.LargeBinary),
    _required("scores", sa.LargeBinary),
    sa.Column("ids", sa.Text),
)

alerts = _numbered(
    "alerts",
    _required("stream_id", sa.BigInteger),
    _required("source", Name),
    _required("detector", Name),
    _required("kind", sa.Text),
    _required("severity", sa.Text),
    sa.Column("direction", sa.Text),
    _required("summary", sa.Text),
    _required("started_at", Instant),
    sa.Column("resolved_at", Instant),
    sa.Column("details", sa.Text),
    _partial("ix_alerts_open", "stream_id", "kind", where="resolved_at IS NULL", unique=True),
    sa.Index(None, "source", "id"),
)

deliveries = _numbered(
    "deliveries",
    _required("alert_id", sa.BigInteger),
    _required("message_id", sa.Text),
    _required("body", sa.Text),
    _required("created_at", Instant),
    _required("attempts", sa.BigInteger),
    _required("next_attempt_at", Instant),
    sa.Index(None, "alert_id", "id"),
)

# Changes to alerts that a channel has yet to be told of. Not in `deliveries`, where a replica of
# an earlier release would take them for the webhook's. `channel` is a digest, never an address.
notices = _numbered(
    "notices",
    _required("channel", sa.Text),
    _required("alert", sa.Text),
    _required("created_at", Instant),
    _required("seen", sa.Boolean),
    sa.Index(None, "channel", "seen"),
)

channel_states = sa.Table(
    "channel_states",
    metadata,
    _key("channel", sa.Text),
    _required("incidents", sa.Text),
    # The message being sent, and how often it has been tried.
    sa.Column("message", sa.Text),
    _required("attempts", sa.BigInteger),
    sa.Column("due_at", Instant),
    # While a replica is sending, and after a failure, nobody else tries.
    sa.Column("rests_until", Instant),
    sa.Column("failure", sa.Text),
)

events = _numbered(
    "events",
    _required("at", Instant),
    _required("kind", sa.Text),
    _required("actor", sa.Text),
    sa.Column("source", Name),
    sa.Column("detector", Name),
    _required("detail", sa.Text),
    sa.Index(None, "source", "id"),
)

keys = _numbered(
    "keys",
    _required("name", sa.Text),
    _required("digest", sa.LargeBinary),
    _required("scopes", sa.Text),
    _required("sources", sa.Text),
    _required("created_at", Instant),
    # For a key issued under an Idempotency-Key: see `workflows.keys`.
    sa.Column("request", sa.LargeBinary),
    sa.Column("salt", sa.LargeBinary),
    sa.UniqueConstraint("digest"),
    sa.Index(None, "request", unique=True),
)
