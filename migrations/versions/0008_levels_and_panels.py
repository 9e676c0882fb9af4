"""Keep panels, their requests' scores, and what the levels of a stream made of each score."""

import sqlalchemy as sa
from alembic import op

revision = "0008"
down_revision = "0007"


def upgrade() -> None:
    name = sa.Text().with_variant(sa.Text(collation="C"), "postgresql")
    op.create_table(
        "panels",
        sa.Column("detector", name, nullable=False),
        sa.Column("weights", sa.Text, nullable=False),
        sa.PrimaryKeyConstraint("detector", name="pk_panels"),
    )
    op.add_column("streams", sa.Column("members", sa.Text))
    for column in ("cutoffs", "level_pins"):
        op.add_column("stream_state", sa.Column(column, sa.Text))
    op.add_column("scores", sa.Column("levels", sa.Integer))
    op.add_column("scores", sa.Column("members", sa.LargeBinary))
