"""Keep each stream's newest version on its own row, so that finding news reads no shard."""

import sqlalchemy as sa
from alembic import op

revision = "0006"
down_revision = "0005"


def upgrade() -> None:
    column = sa.Column("version", sa.BigInteger, nullable=False, server_default="0")
    op.add_column("stream_state", column)
    op.execute(
        """UPDATE stream_state SET version = coalesce(
            (SELECT max(version) FROM history WHERE history.stream_id = stream_state.stream_id), 0
        )"""
    )
