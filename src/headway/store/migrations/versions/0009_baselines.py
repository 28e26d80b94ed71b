"""What has been learned of each queue, and when an incident was accepted as normal."""

import sqlalchemy as sa
from alembic import op

revision = "0009"
down_revision = "0008"


def upgrade() -> None:
    op.create_table(
        "baselines",
        sa.Column("queue", sa.Text, primary_key=True),
        sa.Column("saved_at", sa.Double, nullable=False),
        sa.Column("body", sa.LargeBinary, nullable=False),
    )
    op.add_column("incidents", sa.Column("accepted_at", sa.Double))
    op.create_index("incidents_by_acceptance", "incidents", ["accepted_at"])
