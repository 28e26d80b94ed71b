"""The store notes which crons have changed, so that the others need not be judged again."""

import sqlalchemy as sa
from alembic import op

revision = "0015"
down_revision = "0014"

_NAMED_BY = {"crons": "name", "cron_runs": "cron", "cron_hosts": "cron"}
_ROWS = {"INSERT": "NEW", "UPDATE": "NEW", "DELETE": "OLD"}
# Or every heartbeat would be noted.
_UNLESS_RUNNING = "WHEN (OLD.state <> 'running' OR NEW.state <> 'running')"


def upgrade() -> None:
    op.create_table(
        "cron_changes",
        sa.Column("mark", sa.BigInteger, primary_key=True, autoincrement=False),
        sa.Column("cron", sa.Text, primary_key=True),
        sqlite_with_rowid=False,
    )
    for table, column in _NAMED_BY.items():
        for event, row in _ROWS.items():
            name, cron = f"{table}_note_{event.lower()}", f"{row}.{column}"
            when = _UNLESS_RUNNING if (table, event) == ("cron_runs", "UPDATE") else ""
            trigger = f"CREATE TRIGGER {name} AFTER {event} ON {table} FOR EACH ROW {when}"
            if op.get_bind().dialect.name == "sqlite":
                note = f"SELECT coalesce(max(mark), 0) + 1, {cron} FROM cron_changes"
                op.execute(f"{trigger} BEGIN INSERT INTO cron_changes {note}; END")
                continue
            op.execute(
                f"CREATE FUNCTION {name}() RETURNS trigger LANGUAGE plpgsql "
                "SET search_path FROM CURRENT AS $$ BEGIN "
                f"INSERT INTO cron_changes VALUES (txid_current(), {cron}) ON CONFLICT DO NOTHING; "
                "RETURN NULL; END $$"
            )
            op.execute(f"{trigger} EXECUTE FUNCTION {name}()")
