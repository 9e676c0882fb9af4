"""Keep the threshold that a guardrail applied, and totals that outlive the scores.

The new tables start empty. The service fills them from the stored scores and history.
"""

import sqlalchemy as sa
from alembic import op

revision = "0003"
down_revision = "0002"

INSTANT = sa.DateTime(timezone=True).with_variant(sa.BigInteger(), "sqlite")


def upgrade() -> None:
    op.add_column("scores", sa.Column("applied", sa.Double))
    counts = ("scores", "measured", "flagged", "reported", "reported_above", "reported_below")
    op.create_table(
        "hourly_totals",
        *_whole_numbers("stream_id"),
        sa.Column("hour", INSTANT, nullable=False),
        *_whole_numbers("first_seq", "last_seq", *counts),
        sa.Column("histogram", sa.LargeBinary, nullable=False),
        sa.PrimaryKeyConstraint("stream_id", "hour", name="pk_hourly_totals"),
    )
    op.create_table(
        "status_changes",
        *_whole_numbers("stream_id", "version"),
        sa.Column("at", INSTANT, nullable=False),
        sa.Column("status", sa.Text, nullable=False),
        sa.Column("reason", sa.Text),
        sa.Column("flag", sa.Text, nullable=False),
        sa.Column("budget", sa.Double, nullable=False),
        sa.Column("confidence", sa.Double, nullable=False),
        sa.PrimaryKeyConstraint("stream_id", "version", name="pk_status_changes"),
    )
    op.create_table(
        "totals_cursors",
        *_whole_numbers("stream_id", "revision", "seq", "version"),
        sa.Column("counted_at", INSTANT),
        sa.PrimaryKeyConstraint("stream_id", name="pk_totals_cursors"),
    )


def _whole_numbers(*names: str) -> list[sa.Column[int]]:
    return [sa.Column(name, sa.BigInteger, nullable=False, autoincrement=False) for name in names]
