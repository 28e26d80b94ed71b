"""The tables of task figures, failures and deploys."""

import sqlalchemy as sa

from headway.store.database import metadata

deploys = sa.Table(
    "deploys",
    metadata,
    sa.Column("at", sa.Double, primary_key=True),
    sa.Column("label", sa.Text, primary_key=True),
    sa.Column("origin", sa.Text, nullable=False),
    sa.Column("queue", sa.Text),
    # Shared by the releases that have replaced each other. Null until a worker has run this one.
    sa.Column("line", sa.Text),
)

# The release that was last deployed to the workers of each queue, as reports name it.
releases = sa.Table(
    "releases",
    metadata,
    sa.Column("queue", sa.Text, primary_key=True),
    sa.Column("label", sa.Text, nullable=False),
    sa.Column("line", sa.Text),
)

# A `body` is compressed MessagePack, and holds many queues, so that few pages are written.
task_periods = sa.Table(
    "task_periods",
    metadata,
    # 0 for a single poll, which is in no shard. Else the period's length, from `at` on.
    sa.Column("step", sa.Integer, primary_key=True),
    sa.Column("at", sa.Double, primary_key=True),
    sa.Column("shard", sa.Integer, primary_key=True),
    # It is also part of a row of the next step.
    sa.Column("is_rolled_up", sa.Boolean, nullable=False),
    sa.Column("body", sa.LargeBinary, nullable=False),
    sa.Index("task_periods_to_roll_up", "step", "is_rolled_up", "at"),
)

# One row: the totals of all polls that have left `task_periods`.
task_totals = sa.Table(
    "task_totals",
    metadata,
    sa.Column("id", sa.Integer, primary_key=True, autoincrement=False),
    sa.Column("body", sa.LargeBinary, nullable=False),
)

# The jobs that wait and run in each source's queues.
present_work = sa.Table(
    "present_work",
    metadata,
    sa.Column("source", sa.Text, primary_key=True),
    sa.Column("body", sa.LargeBinary, nullable=False),
)

failure_kinds = sa.Table(
    "failure_kinds",
    metadata,
    sa.Column("key", sa.BigInteger, primary_key=True, autoincrement=False),
    sa.Column("queue", sa.Text, nullable=False),
    sa.Column("task", sa.Text),
    sa.Column("error", sa.Text),
    sa.Column("dependency", sa.Text),
    # The four above, as searches compare them.
    sa.Column("words", sa.Text, nullable=False),
    sa.Column("first_at", sa.Double, nullable=False),
    # These two count what has left `failures`.
    sa.Column("earlier_failed", sa.BigInteger, nullable=False),
    sa.Column("earlier_died", sa.BigInteger, nullable=False),
)

# It has no index, which every failure would have to write to. Its size bounds a search instead.
failures = sa.Table(
    "failures",
    metadata,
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
