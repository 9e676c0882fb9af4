"""Keep the policy rules, an attack suite for each detector, and what streams lend and borrow."""

import sqlalchemy as sa
from alembic import op

revision = "0004"
down_revision = "0003"


def upgrade() -> None:
    op.create_table(
        "policy_rules",
        sa.Column("digest", sa.Text, nullable=False),
        sa.Column("rules", sa.Text, nullable=False),
        sa.PrimaryKeyConstraint("digest", name="pk_policy_rules"),
    )
    name = sa.Text().with_variant(sa.Text(collation="C"), "postgresql")
    op.create_table(
        "attack_suites",
        sa.Column("detector", name, nullable=False),
        sa.Column("digest", sa.LargeBinary, nullable=False),
        sa.Column("scores", sa.LargeBinary, nullable=False),
        sa.Column("ids", sa.Text),
        sa.PrimaryKeyConstraint("detector", name="pk_attack_suites"),
    )
    op.add_column("streams", sa.Column("created_by", sa.Text))
    for column in ("set_by_tenant", "sibling", "pool", "loan"):
        op.add_column("stream_state", sa.Column(column, sa.Text))
    op.add_column("stream_state", sa.Column("offers", sa.LargeBinary))
    # Who set the overrides that are already there is not known, so it may have been a tenant.
    op.execute(
        """UPDATE stream_state SET set_by_tenant = CASE
            WHEN overrides LIKE '%"budget"%' AND overrides LIKE '%"flag"%' THEN '["budget","flag"]'
            WHEN overrides LIKE '%"budget"%' THEN '["budget"]'
            WHEN overrides LIKE '%"flag"%' THEN '["flag"]'
        END WHERE overrides <> '{}'"""
    )
