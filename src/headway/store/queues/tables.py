"""The tables of the queue monitor. A `body` is MessagePack of types in headway.model.

Those of samples, reports, tallies and verdicts are also compressed with zlib.
"""

import sqlalchemy as sa

from headway.store.database import metadata

queues = sa.Table(
    "queues",
    metadata,
    sa.Column("key", sa.Integer, primary_key=True),
    sa.Column("id", sa.Text, nullable=False, unique=True),
)

# One sample each of some queues, by their keys. See sample_rows.py.
sample_batches = sa.Table(
    "sample_batches",
    metadata,
    # 0 for a single poll, else the seconds that the samples are rolled up to.
    sa.Column("step", sa.Integer, primary_key=True),
    sa.Column("at", sa.Double, primary_key=True),
    sa.Column("first_key", sa.Integer, primary_key=True),
    sa.Column("body", sa.LargeBinary, nullable=False),
)

# Consecutive samples of one queue.
sample_chunks = sa.Table(
    "sample_chunks",
    metadata,
    sa.Column("queue", sa.Integer, primary_key=True),
    sa.Column("step", sa.Integer, primary_key=True),
    sa.Column("last_at", sa.Double, primary_key=True),
    sa.Column("first_at", sa.Double, nullable=False),
    sa.Column("body", sa.LargeBinary, nullable=False),
)

baselines = sa.Table(
    "baselines",
    metadata,
    sa.Column("queue", sa.Text, primary_key=True),
    sa.Column("saved_at", sa.Double, nullable=False),
    sa.Column("body", sa.LargeBinary, nullable=False),
)

# SDK reports, from when any server takes them until the monitor has counted them.
report_batches = sa.Table(
    "report_batches",
    metadata,
    sa.Column("id", sa.BigInteger().with_variant(sa.Integer, "sqlite"), primary_key=True),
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

# One row: the tallies that have left `reports` and are in no sample yet.
unused_tallies = sa.Table(
    "unused_tallies",
    metadata,
    sa.Column("id", sa.Integer, primary_key=True, autoincrement=False),
    sa.Column("body", sa.LargeBinary, nullable=False),
)
