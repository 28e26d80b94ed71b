"""Incidents, silences, restarts and the outbox."""

import sqlalchemy as sa
from alembic import op

revision = "0003"
down_revision = "0002"

_OPEN = sa.text("resolved_at IS NULL")


def upgrade() -> None:
    op.create_table(
        "incidents",
        sa.Column("id", sa.Integer, primary_key=True),
        sa.Column("target", sa.Text, nullable=False),
        sa.Column("opened_at", sa.Double, nullable=False),
        sa.Column("resolved_at", sa.Double),
        sa.Column("acknowledged_at", sa.Double),
        sa.Column("acknowledged_until", sa.Double),
        sa.Column("acknowledged_by", sa.Text),
        sa.Column("reviewed_at", sa.Double),
        sa.Column("withheld", sa.Text),
        sa.Column("drill", sa.Boolean, nullable=False),
        sa.Column("body", sa.LargeBinary, nullable=False),
        sa.Index(
            "incidents_open", "target", unique=True, sqlite_where=_OPEN, postgresql_where=_OPEN
        ),
        sa.Index("incidents_by_target", "target", "id"),
        sa.Index("incidents_by_review", "reviewed_at"),
        sqlite_autoincrement=True,
    )
    op.create_table(
        "incident_entries",
        sa.Column("id", sa.Integer, primary_key=True),
        sa.Column("incident", sa.Integer, nullable=False),
        sa.Column("at", sa.Double, nullable=False),
        sa.Column("kind", sa.Text, nullable=False),
        sa.Column("text", sa.Text, nullable=False),
        sa.Column("status", sa.Text),
        sa.Column("cause", sa.Text),
        sa.Index("incident_entries_by_incident", "incident", "id"),
    )
    op.create_table(
        "incident_runs",
        sa.Column("cron", sa.Text, primary_key=True),
        sa.Column("id", sa.Text, primary_key=True),
    )
    op.create_table(
        "silences",
        sa.Column("id", sa.Integer, primary_key=True),
        sa.Column("target", sa.Text, nullable=False),
        sa.Column("starts_at", sa.Double, nullable=False),
        sa.Column("ends_at", sa.Double, nullable=False),
        sa.Column("reason", sa.Text),
        sa.Column("author", sa.Text),
        sqlite_autoincrement=True,
    )
    op.create_table(
        "restarts",
        sa.Column("target", sa.Text, primary_key=True),
        sa.Column("number", sa.Integer, primary_key=True),
        sa.Column("at", sa.Double, nullable=False),
        sa.Column("command", sa.BigInteger, nullable=False),
    )
    op.create_table(
        "alert_threads",
        sa.Column("channel", sa.Text, primary_key=True),
        sa.Column("id", sa.Integer, primary_key=True),
        sa.Column("body", sa.LargeBinary, nullable=False),
    )
    op.create_table(
        "alert_members",
        sa.Column("incident", sa.Integer, primary_key=True),
        sa.Column("channel", sa.Text, primary_key=True),
        sa.Column("thread", sa.Integer, primary_key=True),
    )
    op.create_table(
        "alert_outbox",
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
        sa.Index("alert_outbox_by_state", "state", "channel", "target", "seq"),
        sa.Index("alert_outbox_by_thread", "thread", "channel"),
    )
    # What went wrong before there were alerts is not news.
    op.execute(
        "INSERT INTO incident_runs SELECT cron, id FROM cron_runs "
        "WHERE state NOT IN ('running', 'succeeded')"
    )
