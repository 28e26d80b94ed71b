"""The leader's lease, and the failures that one leader leaves to the next."""

import sqlalchemy as sa
from alembic import op

revision = "0005"
down_revision = "0004"


def upgrade() -> None:
    lease = op.create_table(
        "lease",
        sa.Column("term", sa.BigInteger, primary_key=True, autoincrement=False),
        sa.Column("holder", sa.Text),
        sa.Column("renewed_at", sa.Double, nullable=False),
    )
    op.bulk_insert(lease, [{"term": 0, "holder": None, "renewed_at": 0.0}])
    op.create_table(
        "unused_tallies",
        sa.Column("id", sa.Integer, primary_key=True, autoincrement=False),
        sa.Column("body", sa.LargeBinary, nullable=False),
    )
