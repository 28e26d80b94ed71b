"""Schedulers, their entries and their runs' steps, and schedules that jobs declare."""

import sqlalchemy as sa
from alembic import op

revision = "0012"
down_revision = "0011"


def upgrade() -> None:
    op.create_table(
        "schedulers",
        sa.Column("name", sa.Text, primary_key=True),
        sa.Column("body", sa.LargeBinary, nullable=False),
    )
    op.add_column("crons", sa.Column("declared", sa.LargeBinary))
    op.add_column("crons", sa.Column("scheduler", sa.Text))
    op.add_column("crons", sa.Column("entry_key", sa.Text))
    op.add_column("crons", sa.Column("entry", sa.LargeBinary))
    op.create_index("crons_by_entry", "crons", ["scheduler", "entry_key"])
    op.add_column("cron_runs", sa.Column("steps", sa.LargeBinary))
