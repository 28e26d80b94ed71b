"""Crons that run on each of several hosts, and whether a run's end is its own report."""

import sqlalchemy as sa
from alembic import op

revision = "0011"
down_revision = "0010"


def upgrade() -> None:
    for name in ("per_host", "may_overlap", "ended_itself"):
        column = sa.Column(name, sa.Boolean, nullable=False, server_default=sa.false())
        op.add_column("cron_runs", column)
    op.create_table(
        "cron_hosts",
        sa.Column("cron", sa.Text, primary_key=True),
        sa.Column("name", sa.Text, primary_key=True),
        sa.Column("joined_at", sa.Double, nullable=False),
        sa.Column("started_at", sa.Double, nullable=False),
        sa.Column("judged_until", sa.Double, nullable=False),
    )
