"""Let a row of history hold many versions, and say when a stream's next scores cannot wait."""

import sqlalchemy as sa
from alembic import op

revision = "0007"
down_revision = "0006"


def upgrade() -> None:
    op.add_column("history", sa.Column("pack", sa.LargeBinary))
    op.add_column("stream_state", sa.Column("scores_needed", sa.BigInteger))
    if op.get_bind().dialect.name == "postgresql":
        # Every post changes a row. By default Postgres would analyse the table each minute, and
        # the statistics that it rewrites would be a sixth of a trickle's WAL.
        for table in ("streams", "stream_state"):
            op.execute(f"ALTER TABLE {table} SET (autovacuum_analyze_threshold = 5000)")
