"""Keep the policy rules, and an attack suite for each detector."""

import sqlalchemy as sa
from alembic import op

revision = "0004"
down_revision = "0002"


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
        sa.Column("scores", sa.LargeBinary, nullable=False),
        sa.Column("ids", sa.Text),
        sa.PrimaryKeyConstraint("detector", name="pk_attack_suites"),
    )
