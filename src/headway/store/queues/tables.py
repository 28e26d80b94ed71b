"""The tables of the queue monitor. A `body` is MessagePack of a type in headway.model."""

import sqlalchemy as sa

from headway.store.database import metadata

queues = sa.Table(
    "queues",
    metadata,
    sa.Column("key", sa.Integer, primary_key=True),
    sa.Column("id", sa.Text, nullable=False, unique=True),
)

samples = sa.Table(
    "samples",
    metadata,
    sa.Column("queue", sa.Integer, primary_key=True),
    # 0 for a single poll, else the seconds that the sample is rolled up to.
    sa.Column("step", sa.Integer, primary_key=True),
    sa.Column("at", sa.Double, primary_key=True),
    sa.Column("body", sa.LargeBinary, nullable=False),
    sqlite_with_rowid=False,
)

baselines = sa.Table(
    "baselines",
    metadata,
    sa.Column("queue", sa.Text, primary_key=True),
    sa.Column("saved_at", sa.Double, nullable=False),
    sa.Column("body", sa.LargeBinary, nullable=False),
)

# SDK reports, from when any server takes them until the monitor has counted them.
reports = sa.Table(
    "reports",
    metadata,
    sa.Column("process", sa.Text, primary_key=True),
    sa.Column("seq", sa.BigInteger, primary_key=True),
    sa.Column("received_at", sa.Double, nullable=False),
    sa.Column("sent_at", sa.Double, nullable=False),
    sa.Column("body", sa.LargeBinary, nullable=False),
)

processes = sa.Table(
    "processes",
    metadata,
    sa.Column("id", sa.Text, primary_key=True),
    sa.Column("body", sa.LargeBinary, nullable=False),
)

verdicts = sa.Table(
    "verdicts",
    metadata,
    sa.Column("source", sa.Text, primary_key=True),
    sa.Column("body", sa.LargeBinary, nullable=False),
)

# The canary that each queue of a jobs table has out.
canary_rows = sa.Table(
    "canary_rows",
    metadata,
    sa.Column("source", sa.Text, primary_key=True),
    sa.Column("queue", sa.Text, primary_key=True),
    sa.Column("id", sa.Text, nullable=False),
    sa.Column("sent_at", sa.Double, nullable=False),
)

# The jobs that workers are to move aside, for any server to tell them.
quarantine_orders = sa.Table(
    "quarantine_orders",
    metadata,
    sa.Column("source", sa.Text, primary_key=True),
    sa.Column("until", sa.Double, nullable=False),
    sa.Column("body", sa.LargeBinary, nullable=False),
)

# One row: the tallies with failures that have left `reports` and are in no sample yet.
unused_tallies = sa.Table(
    "unused_tallies",
    metadata,
    sa.Column("id", sa.Integer, primary_key=True, autoincrement=False),
    sa.Column("body", sa.LargeBinary, nullable=False),
)
