"""The run ledger."""

import sqlalchemy as sa
from alembic import op

revision = "0002"
down_revision = "0001"


def upgrade() -> None:
    op.create_table(
        "crons",
        sa.Column("name", sa.Text, primary_key=True),
        sa.Column("fence", sa.BigInteger, nullable=False),
        sa.Column("registered", sa.Boolean, nullable=False),
        sa.Column("plan", sa.Text, nullable=False),
        sa.Column("judged_until", sa.Double, nullable=False),
        sa.Column("excused_slot", sa.Double),
        sa.Column("log_at", sa.Double),
        sa.Column("log", sa.Text),
    )
    op.create_table(
        "cron_runs",
        sa.Column("cron", sa.Text, primary_key=True),
        sa.Column("id", sa.Text, primary_key=True),
        sa.Column("state", sa.Text, nullable=False),
        sa.Column("started_at", sa.Double, nullable=False),
        sa.Column("finished_at", sa.Double),
        sa.Column("last_beat_at", sa.Double),
        sa.Column("dead_after", sa.Double),
        sa.Column("fence", sa.BigInteger),
        sa.Column("slot", sa.Double),
        sa.Column("host", sa.Text),
        sa.Column("exit_code", sa.Integer),
        sa.Column("reason", sa.Text),
        sa.Column("doubtful", sa.Boolean, nullable=False),
        sa.Column("progress", sa.Text),
        sa.Column("late_state", sa.Text),
        sa.Column("late_at", sa.Double),
        sa.Column("late_exit_code", sa.Integer),
        sa.Column("hook", sa.Text),
        sa.Column("output", sa.Text),
    )
    op.create_index("cron_runs_by_state", "cron_runs", ["state", "cron", "started_at"])
    op.create_table(
        "cron_hearing",
        sa.Column("id", sa.Integer, primary_key=True, autoincrement=False),
        sa.Column("since", sa.Double, nullable=False),
        sa.Column("at", sa.Double, nullable=False),
    )
