"""Keep what each channel has been told, and which request each key was issued for."""

import sqlalchemy as sa
from alembic import op

revision = "0005"
down_revision = "0004"

Id = sa.BigInteger().with_variant(sa.Integer(), "sqlite")
Instant = sa.DateTime(timezone=True).with_variant(sa.BigInteger(), "sqlite")


def upgrade() -> None:
    op.create_table(
        "notices",
        sa.Column("id", Id, nullable=False),
        sa.Column("channel", sa.Text, nullable=False),
        sa.Column("alert", sa.Text, nullable=False),
        sa.Column("created_at", Instant, nullable=False),
        sa.Column("seen", sa.Boolean, nullable=False),
        sa.PrimaryKeyConstraint("id", name="pk_notices"),
        sqlite_autoincrement=True,
    )
    op.create_index("ix_notices_channel_seen", "notices", ["channel", "seen"])
    op.create_table(
        "channel_states",
        sa.Column("channel", sa.Text, nullable=False),
        sa.Column("incidents", sa.Text, nullable=False),
        sa.Column("message", sa.Text),
        sa.Column("attempts", sa.BigInteger, nullable=False),
        sa.Column("due_at", Instant),
        sa.Column("rests_until", Instant),
        sa.Column("failure", sa.Text),
        sa.PrimaryKeyConstraint("channel", name="pk_channel_states"),
    )
    op.add_column("keys", sa.Column("request", sa.LargeBinary))
    op.add_column("keys", sa.Column("salt", sa.LargeBinary))
    op.create_index("ix_keys_request", "keys", ["request"], unique=True)
