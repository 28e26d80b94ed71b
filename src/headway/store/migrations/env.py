"""Alembic's entry point. The store passes in a connection whose transaction it owns."""

from alembic import context

context.configure(
    connection=context.config.attributes["connection"],
    version_table="headway_version",
    transactional_ddl=True,
)
context.run_migrations()
