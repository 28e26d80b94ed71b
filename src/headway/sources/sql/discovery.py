"""Recognises jobs tables by the names that their columns and states commonly have."""

import re

import sqlalchemy as sa
from msgspec.structs import replace

from headway.sources.base import Unreadable
from headway.sources.sql.database import Database
from headway.sources.sql.settings import REQUIRED, Columns, SqlSettings, States, Values, value_key
from headway.sources.sql.table import Table, column_types

_COLUMNS = {
    "id": "id job_id task_id uuid",
    "queue": "queue queue_name",
    "status": "status state job_status task_status",
    "enqueued_at": "enqueued_at queued_at created_at inserted_at submitted_at created",
    "run_at": "run_at scheduled_at run_after available_at scheduled_for next_run_at "
    "next_attempt_at execute_at due_at not_before start_after retry_at",
    "started_at": "started_at attempted_at locked_at claimed_at reserved_at started",
    "finished_at": "finished_at completed_at ended_at finalized_at done_at processed_at updated_at",
    "attempts": "attempts attempt attempt_count tries retries retry_count",
    "error": "error last_error error_message exception failure_reason",
    "task": "task_name job_class job_type task_type job_name task_path task_identifier class_name "
    "worker_class func_name task job_kind kind type",
}
_STATES = {
    "pending": "pending queued enqueued waiting ready new todo available created scheduled",
    "running": "running processing in_progress started active executing doing working",
    "retrying": "retrying retry retryable",
    "done": "done completed complete succeeded success successful finished processed sent",
    "dead": "dead failed error errored discarded",
}
_OTHERS = ("headway_", "django_tasks_database_", "procrastinate_")
"""Our own tables, and those that have a source of their own."""
_JOB_WORDS = re.compile(r"job|task|queue|outbox|work", re.IGNORECASE)


def find_tables(database: Database, url: str) -> list[SqlSettings]:
    with database.snapshot():
        names = sa.inspect(database.connection).get_table_names()
    found, problem = [], None
    for name in sorted(name for name in names if not name.startswith(_OTHERS)):
        named = bool(_JOB_WORDS.search(name))
        try:
            with database.snapshot():
                if settings := _recognise(database, url, name, named):
                    found.append(settings)
        except Unreadable as error:
            # An account that is made for watching may read nothing but the jobs.
            if error.hop != "permission denied":
                raise
            problem = error if named else problem
    if problem and not found:
        raise problem
    return found


def _recognise(database: Database, url: str, name: str, named: bool) -> SqlSettings | None:
    columns = _columns(list(column_types(database, name)))
    # Orders and invoices have a status and a date too.
    signs = len(columns.keys() & {"queue", "run_at", "started_at", "attempts"})
    if not columns.keys() >= set(REQUIRED) or not (named or signs >= 2):
        return None
    settings = SqlSettings(kind="sql", url=url, table=name, columns=Columns(**columns))
    values = [value_key(value) for value in Table(database, settings).statuses()]
    familiar = any(value in words.split() for words in _STATES.values() for value in values)
    return replace(settings, states=_states(values)) if named or familiar else None


def _columns(real: list[str]) -> dict[str, str]:
    by_letters = {name.lower().replace("_", ""): name for name in real}
    found: dict[str, str] = {}
    for role, names in _COLUMNS.items():
        for letters in names.replace("_", "").split():
            if letters in by_letters:
                found.setdefault(role, by_letters[letters])
    return found


def _states(values: list[str]) -> States:
    usual = {state: words.split() for state, words in _STATES.items()}
    if "dead" in values:  # Beside "dead", a job that has "failed" will be tried again.
        usual["dead"].remove("failed")
        usual["retrying"].append("failed")
    chosen: dict[str, Values] = {}
    for state, words in usual.items():
        seen = [word for word in words if word in values]
        # No row is in this state just now, so be ready for any of its names.
        names = words if seen in ([], ["scheduled"]) else seen
        chosen[state] = names[0] if len(names) == 1 else tuple(names)
    return States(**chosen)
