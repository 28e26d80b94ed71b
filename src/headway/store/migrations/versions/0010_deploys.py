"""The marks of deploys, and the release that each queue's workers run."""

import sqlalchemy as sa
from alembic import op

revision = "0010"
down_revision = "0009"


def upgrade() -> None:
    op.create_table(
        "deploys",
        sa.Column("at", sa.Double, primary_key=True),
        sa.Column("label", sa.Text, primary_key=True),
        sa.Column("origin", sa.Text, nullable=False),
        sa.Column("queue", sa.Text),
    )
    op.create_table(
        "releases",
        sa.Column("queue", sa.Text, primary_key=True),
        sa.Column("label", sa.Text, nullable=False),
    )
