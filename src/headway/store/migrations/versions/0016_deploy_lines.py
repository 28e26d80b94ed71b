"""Releases that replace each other form a line, so that a queue is told only of its own deploys."""

import sqlalchemy as sa
from alembic import op

revision = "0016"
down_revision = "0015"


def upgrade() -> None:
    for table in ("deploys", "releases"):
        op.add_column(table, sa.Column("line", sa.Text))
