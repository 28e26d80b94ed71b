"""The browsers that are logged in, and messages that are owed to one recipient alone."""

import sqlalchemy as sa
from alembic import op

revision = "0008"
down_revision = "0007"


def upgrade() -> None:
    op.create_table(
        "login_sessions",
        sa.Column("key", sa.Text, primary_key=True),
        sa.Column("until", sa.Double, nullable=False),
    )
    op.add_column("alert_outbox", sa.Column("recipient", sa.Text))
