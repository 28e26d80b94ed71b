"""Recognises jobs tables by the names that their columns and states commonly have."""

import re
from collections.abc import Iterator

from msgspec.structs import replace

from headway.sources.sql.database import Database
from headway.sources.sql.settings import Columns, SqlSettings, States, Values, value_key
from headway.sources.sql.table import Table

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
}
_STATES = {
    "pending": "pending queued enqueued waiting ready new todo available created scheduled",
    "running": "running processing in_progress started active executing doing working",
    "retrying": "retrying retry retryable",
    "done": "done completed complete succeeded success successful finished processed sent",
    "dead": "dead failed error errored discarded",
}
_JOB_WORDS = re.compile(r"job|task|queue|outbox|work", re.IGNORECASE)


def find_tables(database: Database, url: str) -> Iterator[SqlSettings]:
    with database.inspector() as inspector:
        names = inspector.get_table_names()
    for name in sorted(names):
        with database.inspector() as inspector:
            real = [column["name"] for column in inspector.get_columns(name)]
        columns = _columns(real)
        if name.startswith("headway_") or not {"status", "enqueued_at"} <= columns.keys():
            continue
        # Orders and invoices have a status and a date too.
        named = bool(_JOB_WORDS.search(name))
        if not named and len(columns.keys() & {"queue", "run_at", "started_at", "attempts"}) < 2:
            continue
        settings = SqlSettings(kind="sql", url=url, table=name, columns=Columns(**columns))
        values = [value_key(value) for value in Table(database, settings).statuses()]
        if named or any(value in _STATES[state].split() for state in _STATES for value in values):
            yield replace(settings, states=_states(values))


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
