"""Keep decisions apart from the monitors' sums, alerts' facts, and how many scores were late."""

import sqlalchemy as sa
from alembic import op

revision = "0002"
down_revision = "0001"


def upgrade() -> None:
    for column in ("decisions", "monitors", "published"):
        op.add_column("stream_state", sa.Column(column, sa.Text))
    op.add_column("receipts", sa.Column("late", sa.BigInteger, nullable=False, server_default="0"))
