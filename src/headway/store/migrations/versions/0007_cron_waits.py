"""Starts that wait, runs that overlapped, and the state of `on_killed` apart from its words."""

import sqlalchemy as sa
from alembic import op

revision = "0007"
down_revision = "0006"


def upgrade() -> None:
    op.add_column("crons", sa.Column("waiting_at", sa.Double))
    op.add_column("cron_runs", sa.Column("hook_fault", sa.Text))
    op.add_column("cron_runs", sa.Column("waiting_since", sa.Double))
    op.add_column("cron_runs", sa.Column("overlapped", sa.Text))
    op.execute(
        "UPDATE cron_runs SET hook_fault = hook, hook = 'failed' "
        "WHERE hook NOT IN ('due', 'started', 'done')"
    )
