"""Keep what the clock has read, so that a jump shows."""

import sqlalchemy as sa
from alembic import op

revision = "0009"
down_revision = "0008"

Instant = sa.DateTime(timezone=True).with_variant(sa.BigInteger(), "sqlite")


def upgrade() -> None:
    times = ("latest", "steady_since", "trusted", "furthest")
    op.create_table(
        "timekeeping",
        sa.Column("id", sa.Integer, nullable=False, autoincrement=False),
        *(sa.Column(name, Instant) for name in times),
        sa.PrimaryKeyConstraint("id", name="pk_timekeeping"),
    )
    # The last score vouches for the time until then. In an empty database there is none yet.
    op.execute(
        f"INSERT INTO timekeeping (id, {', '.join(times)}) SELECT 1, at, at, at, at "
        "FROM (SELECT max(last_score_at) AS at FROM streams) newest"
    )
