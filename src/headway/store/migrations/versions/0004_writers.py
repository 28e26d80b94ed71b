"""Canary rows, and the jobs that workers are to quarantine."""

import sqlalchemy as sa
from alembic import op

revision = "0004"
down_revision = "0003"


def upgrade() -> None:
    op.create_table(
        "canary_rows",
        sa.Column("source", sa.Text, primary_key=True),
        sa.Column("queue", sa.Text, primary_key=True),
        sa.Column("id", sa.Text, nullable=False),
        sa.Column("sent_at", sa.Double, nullable=False),
    )
    op.create_table(
        "quarantine_orders",
        sa.Column("source", sa.Text, primary_key=True),
        sa.Column("until", sa.Double, nullable=False),
        sa.Column("body", sa.LargeBinary, nullable=False),
    )
