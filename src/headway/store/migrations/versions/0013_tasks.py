"""The figures of each task, and the log of failures."""

import sqlalchemy as sa
from alembic import op

revision = "0013"
down_revision = "0012"


def upgrade() -> None:
    op.create_table(
        "task_periods",
        sa.Column("step", sa.Integer, primary_key=True),
        sa.Column("at", sa.Double, primary_key=True),
        sa.Column("shard", sa.Integer, primary_key=True),
        sa.Column("is_rolled_up", sa.Boolean, nullable=False),
        sa.Column("body", sa.LargeBinary, nullable=False),
        sa.Index("task_periods_to_roll_up", "step", "is_rolled_up", "at"),
    )
    op.create_table(
        "task_totals",
        sa.Column("id", sa.Integer, primary_key=True, autoincrement=False),
        sa.Column("body", sa.LargeBinary, nullable=False),
    )
    op.create_table(
        "present_work",
        sa.Column("source", sa.Text, primary_key=True),
        sa.Column("body", sa.LargeBinary, nullable=False),
    )
    op.create_table(
        "failure_kinds",
        sa.Column("key", sa.BigInteger, primary_key=True, autoincrement=False),
        sa.Column("queue", sa.Text, nullable=False),
        sa.Column("task", sa.Text),
        sa.Column("error", sa.Text),
        sa.Column("dependency", sa.Text),
        sa.Column("words", sa.Text, nullable=False),
        sa.Column("first_at", sa.Double, nullable=False),
        sa.Column("earlier_failed", sa.BigInteger, nullable=False),
        sa.Column("earlier_died", sa.BigInteger, nullable=False),
    )
    op.create_table(
        "failures",
        sa.Column("id", sa.BigInteger().with_variant(sa.Integer, "sqlite"), primary_key=True),
        sa.Column("kind", sa.BigInteger, nullable=False),
        sa.Column("at", sa.Double, nullable=False),
        sa.Column("job_id", sa.Text, nullable=False),
        sa.Column("ref", sa.Text),
        sa.Column("place", sa.Text),
        sa.Column("worker", sa.Text),
        sa.Column("release", sa.Text),
        sa.Column("attempts", sa.BigInteger, nullable=False),
        sa.Column("failed", sa.BigInteger, nullable=False),
        sa.Column("is_final", sa.Boolean, nullable=False),
        sa.Column("is_expected", sa.Boolean, nullable=False),
    )
