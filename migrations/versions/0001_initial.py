"""The first schema."""

import sqlalchemy as sa
from alembic import op

revision = "0001"
down_revision = None

ID = sa.BigInteger().with_variant(sa.Integer(), "sqlite")
NAME = sa.Text().with_variant(sa.Text(collation="C"), "postgresql")
INSTANT = sa.DateTime(timezone=True).with_variant(sa.BigInteger(), "sqlite")


def required(name: str, kind: sa.types.TypeEngine | type) -> sa.Column:
    return sa.Column(name, kind, nullable=False, autoincrement=False)


def numbered_table(name: str, *parts: sa.schema.SchemaItem) -> None:
    key = (sa.Column("id", ID, nullable=False), sa.PrimaryKeyConstraint("id", name=f"pk_{name}"))
    op.create_table(name, *key, *parts, sqlite_autoincrement=True)


def partial_index(name: str, table: str, columns: list[str], where: str, unique: bool) -> None:
    clause = sa.text(where)
    op.create_index(
        name, table, columns, unique=unique, postgresql_where=clause, sqlite_where=clause
    )


def upgrade() -> None:
    create_streams()
    create_scores()
    create_alerts()
    create_administration()
    if op.get_bind().dialect.name == "postgresql":
        # These rows are rewritten all day; room on the page keeps that out of their indexes.
        op.execute("ALTER TABLE streams SET (fillfactor = 50)")
        op.execute("ALTER TABLE stream_state SET (fillfactor = 50)")


def create_streams() -> None:
    numbered_table(
        "streams",
        required("source", NAME),
        required("detector", NAME),
        required("created_at", INSTANT),
        required("last_seq", sa.BigInteger),
        sa.Column("newest_at", INSTANT),
        sa.Column("last_score_at", INSTANT),
        sa.UniqueConstraint("source", "detector", name="uq_streams_source_detector"),
    )
    op.create_table(
        "stream_state",
        required("stream_id", ID),
        required("revision", sa.BigInteger),
        required("epoch", sa.BigInteger),
        required("cursor", sa.BigInteger),
        sa.Column("due_at", INSTANT),
        sa.Column("failed_at", INSTANT),
        sa.Column("threshold", sa.Double),
        required("flag", sa.Text),
        required("baseline_after", sa.BigInteger),
        sa.Column("removed_from", sa.BigInteger),
        required("accept_requested", sa.Boolean),
        required("overrides", sa.Text),
        sa.Column("pin", sa.Text),
        sa.Column("record", sa.Text),
        sa.Column("summary", sa.Text),
        sa.Column("state", sa.Text),
        sa.PrimaryKeyConstraint("stream_id", name="pk_stream_state"),
        sa.ForeignKeyConstraint(
            ["stream_id"], ["streams.id"], name="fk_stream_state_stream_id", ondelete="CASCADE"
        ),
    )
    op.create_table(
        "history",
        required("stream_id", sa.BigInteger),
        required("version", sa.BigInteger),
        required("computed_at", INSTANT),
        required("seq", sa.BigInteger),
        required("record", sa.Text),
        sa.PrimaryKeyConstraint("stream_id", "version", name="pk_history"),
    )
    op.create_index(
        "ix_history_stream_id_computed_at_version",
        "history",
        ["stream_id", "computed_at", "version"],
    )
    op.create_table(
        "deleted_streams",
        required("stream_id", sa.BigInteger),
        sa.PrimaryKeyConstraint("stream_id", name="pk_deleted_streams"),
    )


def create_scores() -> None:
    op.create_table(
        "scores",
        required("stream_id", sa.BigInteger),
        required("seq", sa.BigInteger),
        required("sent_seq", sa.BigInteger),
        required("score", sa.Double),
        required("observed_at", INSTANT),
        required("received_at", INSTANT),
        required("label", sa.Text),
        required("late", sa.Boolean),
        sa.Column("flagged", sa.Boolean),
        sa.Column("reviewed", sa.Boolean),
        sa.Column("id", NAME),
        sa.Column("group", sa.Text),
        sa.Column("tags", sa.JSON),
        sa.PrimaryKeyConstraint("stream_id", "seq", name="pk_scores"),
        sqlite_with_rowid=False,
    )
    partial_index("ix_scores_id", "scores", ["stream_id", "id"], "id IS NOT NULL", True)
    partial_index("ix_scores_attack", "scores", ["stream_id", "seq"], "label = 'attack'", False)
    partial_index("ix_scores_late", "scores", ["stream_id", "seq"], "late", False)
    partial_index("ix_scores_reviewed", "scores", ["stream_id", "seq"], "reviewed", False)
    op.create_table(
        "receipts",
        required("stream_id", sa.BigInteger),
        required("idempotency_key", NAME),
        required("digest", sa.LargeBinary),
        required("accepted", sa.BigInteger),
        required("duplicates", sa.BigInteger),
        required("created_at", INSTANT),
        sa.PrimaryKeyConstraint("stream_id", "idempotency_key", name="pk_receipts"),
    )
    op.create_index("ix_receipts_created_at", "receipts", ["created_at"])


def create_alerts() -> None:
    numbered_table(
        "alerts",
        required("stream_id", sa.BigInteger),
        required("source", NAME),
        required("detector", NAME),
        required("kind", sa.Text),
        required("severity", sa.Text),
        sa.Column("direction", sa.Text),
        required("summary", sa.Text),
        required("started_at", INSTANT),
        sa.Column("resolved_at", INSTANT),
    )
    partial_index("ix_alerts_open", "alerts", ["stream_id", "kind"], "resolved_at IS NULL", True)
    op.create_index("ix_alerts_source_id", "alerts", ["source", "id"])
    numbered_table(
        "deliveries",
        required("alert_id", sa.BigInteger),
        required("message_id", sa.Text),
        required("body", sa.Text),
        required("created_at", INSTANT),
        required("attempts", sa.BigInteger),
        required("next_attempt_at", INSTANT),
    )
    op.create_index("ix_deliveries_alert_id_id", "deliveries", ["alert_id", "id"])


def create_administration() -> None:
    policies = op.create_table(
        "policies",
        required("detector", NAME),
        required("overrides", sa.Text),
        sa.PrimaryKeyConstraint("detector", name="pk_policies"),
    )
    op.bulk_insert(policies, [{"detector": "", "overrides": "{}"}])
    numbered_table(
        "events",
        required("at", INSTANT),
        required("kind", sa.Text),
        required("actor", sa.Text),
        sa.Column("source", NAME),
        sa.Column("detector", NAME),
        required("detail", sa.Text),
    )
    op.create_index("ix_events_source_id", "events", ["source", "id"])
    numbered_table(
        "keys",
        required("name", sa.Text),
        required("digest", sa.LargeBinary),
        required("scopes", sa.Text),
        required("sources", sa.Text),
        required("created_at", INSTANT),
        sa.UniqueConstraint("digest", name="uq_keys_digest"),
    )
