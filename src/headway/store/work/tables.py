"""The tables of task figures, failures and deploys."""

import sqlalchemy as sa

from headway.store.database import metadata

deploys = sa.Table(
    "deploys",
    metadata,
    sa.Column("at", sa.Double, primary_key=True),
    sa.Column("label", sa.Text, primary_key=True),
    sa.Column("origin", sa.Text, nullable=False),
)

# The release that was last deployed to the workers of each queue, as reports name it.
releases = sa.Table(
    "releases",
    metadata,
    sa.Column("queue", sa.Text, primary_key=True),
    sa.Column("label", sa.Text, nullable=False),
)
