"""The tables of incidents and alerts. A `body` is MessagePack of a type in headway.model."""

import sqlalchemy as sa

from headway.store.database import metadata

_OPEN = sa.text("resolved_at IS NULL")

incidents = sa.Table(
    "incidents",
    metadata,
    sa.Column("id", sa.Integer, primary_key=True),
    sa.Column("target", sa.Text, nullable=False),
    sa.Column("opened_at", sa.Double, nullable=False),
    sa.Column("resolved_at", sa.Double),
    sa.Column("acknowledged_at", sa.Double),
    sa.Column("acknowledged_until", sa.Double),
    sa.Column("acknowledged_by", sa.Text),
    # The jobs that died before this have been acknowledged.
    sa.Column("reviewed_at", sa.Double),
    sa.Column("withheld", sa.Text),
    sa.Column("drill", sa.Boolean, nullable=False),
    sa.Column("body", sa.LargeBinary, nullable=False),
    # A user has called it normal.
    sa.Column("accepted_at", sa.Double),
    sa.Index("incidents_by_acceptance", "accepted_at"),
    sa.Index("incidents_open", "target", unique=True, sqlite_where=_OPEN, postgresql_where=_OPEN),
    sa.Index("incidents_by_target", "target", "id"),
    sa.Index("incidents_by_review", "reviewed_at"),
    # Receivers remember ids, so that of a pruned incident must not come round again.
    sqlite_autoincrement=True,
)

entries = sa.Table(
    "incident_entries",
    metadata,
    sa.Column("id", sa.Integer, primary_key=True),
    sa.Column("incident", sa.Integer, nullable=False),
    sa.Column("at", sa.Double, nullable=False),
    sa.Column("kind", sa.Text, nullable=False),
    sa.Column("text", sa.Text, nullable=False),
    sa.Column("status", sa.Text),
    sa.Column("cause", sa.Text),
    sa.Index("incident_entries_by_incident", "incident", "id"),
)

# The cron runs that went wrong and have been weighed for an incident.
weighed_runs = sa.Table(
    "incident_runs",
    metadata,
    sa.Column("cron", sa.Text, primary_key=True),
    sa.Column("id", sa.Text, primary_key=True),
)

silences = sa.Table(
    "silences",
    metadata,
    sa.Column("id", sa.Integer, primary_key=True),
    sa.Column("target", sa.Text, nullable=False),
    sa.Column("starts_at", sa.Double, nullable=False),
    sa.Column("ends_at", sa.Double, nullable=False),
    sa.Column("reason", sa.Text),
    sa.Column("author", sa.Text),
    sqlite_autoincrement=True,
)

drills = sa.Table(
    "drills",
    metadata,
    sa.Column("id", sa.Text, primary_key=True),
    sa.Column("until", sa.Double, nullable=False),
    sa.Column("body", sa.LargeBinary, nullable=False),
)

restarts = sa.Table(
    "restarts",
    metadata,
    sa.Column("target", sa.Text, primary_key=True),
    # Counts up for each target, so that of two servers only one can claim the next.
    sa.Column("number", sa.Integer, primary_key=True),
    sa.Column("at", sa.Double, nullable=False),
    # A checksum, as the command itself may hold a secret.
    sa.Column("command", sa.BigInteger, nullable=False),
)

# Only while a channel is owed a "resolved". `id` is that of the first incident.
threads = sa.Table(
    "alert_threads",
    metadata,
    sa.Column("channel", sa.Text, primary_key=True),
    sa.Column("id", sa.Integer, primary_key=True),
    sa.Column("body", sa.LargeBinary, nullable=False),
)

members = sa.Table(
    "alert_members",
    metadata,
    sa.Column("incident", sa.Integer, primary_key=True),
    sa.Column("channel", sa.Text, primary_key=True),
    sa.Column("thread", sa.Integer, primary_key=True),
)

outbox = sa.Table(
    "alert_outbox",
    metadata,
    sa.Column("seq", sa.Integer, primary_key=True),
    sa.Column("id", sa.Text, nullable=False),
    sa.Column("channel", sa.Text, nullable=False),
    sa.Column("thread", sa.Integer, nullable=False),
    sa.Column("target", sa.Text, nullable=False),
    sa.Column("event", sa.Text, nullable=False),
    sa.Column("state", sa.Text, nullable=False),
    sa.Column("attempts", sa.Integer, nullable=False),
    sa.Column("created_at", sa.Double, nullable=False),
    sa.Column("due_at", sa.Double, nullable=False),
    sa.Column("finished_at", sa.Double),
    sa.Column("error", sa.Text),
    sa.Column("body", sa.LargeBinary, nullable=False),
    # Set where one of the channel's recipients is still owed what the others have.
    sa.Column("recipient", sa.Text),
    sa.Index("alert_outbox_by_state", "state", "channel", "target", "seq"),
    sa.Index("alert_outbox_by_thread", "thread", "channel"),
)
