"""The tables of the run ledger. Their columns are the fields of model.cron_runs, in order."""

import sqlalchemy as sa

from headway.model.cron_runs import Declared, Steps
from headway.model.schedulers import Entry, Scheduler
from headway.store.crons.packed import Packed
from headway.store.database import metadata

crons = sa.Table(
    "crons",
    metadata,
    sa.Column("name", sa.Text, primary_key=True),
    sa.Column("fence", sa.BigInteger, nullable=False),
    sa.Column("registered", sa.Boolean, nullable=False),
    sa.Column("plan", sa.Text, nullable=False),
    sa.Column("judged_until", sa.Double, nullable=False),
    sa.Column("excused_slot", sa.Double),
    sa.Column("waiting_at", sa.Double),
    sa.Column("declared", Packed(Declared)),
    sa.Column("scheduler", sa.Text),
    sa.Column("entry_key", sa.Text),
    sa.Column("entry", Packed(Entry)),
    sa.Column("log_at", sa.Double),
    sa.Column("log", sa.Text),
    sa.Index("crons_by_entry", "scheduler", "entry_key"),
)
BRIEF_CRONS = sa.select(*(column for column in crons.columns if column.name != "log"))

schedulers = sa.Table(
    "schedulers",
    metadata,
    sa.Column("name", sa.Text, primary_key=True),
    sa.Column("body", Packed(Scheduler), nullable=False),
)

runs = sa.Table(
    "cron_runs",
    metadata,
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
    sa.Column("hook_fault", sa.Text),
    sa.Column("waiting_since", sa.Double),
    sa.Column("overlapped", sa.Text),
    sa.Column("per_host", sa.Boolean, nullable=False, server_default=sa.false()),
    sa.Column("may_overlap", sa.Boolean, nullable=False, server_default=sa.false()),
    sa.Column("ended_itself", sa.Boolean, nullable=False, server_default=sa.false()),
    sa.Column("steps", Packed(Steps)),
    # Last, so that BRIEF_RUNS can leave it out.
    sa.Column("output", sa.Text),
    sa.Index("cron_runs_by_state", "state", "cron", "started_at"),
)
BRIEF_RUNS = sa.select(*(column for column in runs.columns if column.name != "output"))
THE_RUN = (runs.c.cron == sa.bindparam("of")) & (runs.c.id == sa.bindparam("run"))

hosts = sa.Table(
    "cron_hosts",
    metadata,
    sa.Column("cron", sa.Text, primary_key=True),
    sa.Column("name", sa.Text, primary_key=True),
    sa.Column("joined_at", sa.Double, nullable=False),
    sa.Column("started_at", sa.Double, nullable=False),
    sa.Column("judged_until", sa.Double, nullable=False),
)

# Triggers on crons, their runs and their hosts fill it; see changes.py. A migration that makes
# one of those anew must make its triggers again.
changes = sa.Table(
    "cron_changes",
    metadata,
    sa.Column("mark", sa.BigInteger, primary_key=True, autoincrement=False),
    sa.Column("cron", sa.Text, primary_key=True),
    sqlite_with_rowid=False,
)

# One row: some server has been listening without a break from `since` to `at`.
hearing = sa.Table(
    "cron_hearing",
    metadata,
    sa.Column("id", sa.Integer, primary_key=True, autoincrement=False),
    sa.Column("since", sa.Double, nullable=False),
    sa.Column("at", sa.Double, nullable=False),
)
