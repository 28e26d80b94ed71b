"""The layouts, each from its library's own migrations."""

import re

import sqlalchemy as sa

from headway.model.readings import MAX_LISTED
from headway.sources.sql.known.layout import Excerpt, Layout, Query, Side
from headway.sources.sql.known.source import KnownSource, KnownTable
from headway.sources.sql.settings import Columns, States
from headway.sources.sql.table import Table

# Some libraries store only an error's message, which may quote the job's arguments.
_NAMED_ERROR = r"\A((?:[A-Z]\w*(?:::|\.))*[A-Z]\w*(?:Error|Exception))(?:[:(\n]|\Z)"
_PHP_CLASS = r"([A-Za-z_][\w\\]*)"
_RUBY_CLASS = r"([A-Z]\w*(?:::\w+)*)"
_LAST_ERROR = {
    # Without the frames that Oban for Python puts before it.
    "postgresql": "regexp_replace(to_jsonb(errors) -> -1 ->> 'error', "
    r"'^Traceback[^\n]*\n( [^\n]*\n)*', '')",
    "mysql": "json_unquote(json_extract(errors, concat('$[', greatest(json_length(errors), 1) - 1, "
    "'].error')))",
    "sqlite": "CASE WHEN json_valid(errors) THEN json_extract(errors, '$[#-1].error') END",
}
_DISCARD_ON = "A job that Active Job gives up by discard_on looks like a success."

_ELSEWHERE = ("redis", "sqs", "beanstalkd", "rabbitmq")
"""The usual names of Laravel's connections to queues that are not in a database."""
_CACHE_KEYS = 100_000
_LARAVEL_PAUSE = re.compile(r"illuminate:queue:paused:([^:]+):(.+)")
_LARAVEL_PAYLOAD = {
    "job_id": Excerpt("payload", (r'"uuid": ?"([\w-]{36})"',), ('"uuid":',), 48),
    "task": Excerpt("payload", (rf'"displayName": ?"{_PHP_CLASS}(?:"| \()',), ('"displayName":',)),
}


class Laravel(KnownSource):
    layout = Layout(
        "laravel",
        "jobs",
        marks=("queue", "payload", "attempts", "reserved_at", "available_at", "created_at"),
        columns=Columns(
            status="", enqueued_at="created_at", run_at="available_at", started_at="reserved_at"
        ),
        may_be_prefixed=True,
        family=("failed_jobs", "job_batches"),
        conditions={"pending": ("reserved_at is null",), "running": ("reserved_at is not null",)},
        sides=(
            Side(
                "dead",
                "failed_jobs",
                {"id": "id", "queue": "queue", "finished_at": "failed_at"},
                excerpts={
                    **_LARAVEL_PAYLOAD,
                    "error": Excerpt("exception", (rf"\A{_PHP_CLASS}(?:: | in /|\Z)",)),
                },
                # It also holds the failures of queues that are not in this database.
                condition=f"connection not in {_ELSEWHERE}",
                indexed=("failed_at",),
            ),
        ),
        excerpts=_LARAVEL_PAYLOAD,
        retries_anew=True,
        dates_deaths=False,  # The application writes its own zone, and MySQL takes it for another.
        blind_spots=(
            "A job that outlasts retry_after is taken again while it runs, which is seen only as "
            "another attempt. One that is skipped for a missing model or a cancelled batch looks "
            "like a success. A paused queue looks stalled, unless the application's cache is a "
            "table here that Headway may read.",
        ),
    )

    def _fetch_more(self, table: Table, now: float) -> None:
        """A pause is a key in the cache. No index finds it, so it is sought only if jobs wait."""
        super()._fetch_more(table, now)
        assert isinstance(table, KnownTable)
        if not any(rows.left_waiting(now) for rows in self._found.values()):
            return
        if (cache := table.optional("cache", "key", "expiration")) is None:
            return
        keys = sa.select(cache.c.key).limit(_CACHE_KEYS).subquery()
        pauses = sa.select(keys.c.key).where(keys.c.key.like("%illuminate:queue%:paused%"))
        query = sa.select(cache.c.key).where(cache.c.key.in_(pauses), cache.c.expiration > int(now))
        for (key,) in self._database.rows(query.limit(MAX_LISTED)):
            if key.endswith("illuminate:queues:paused"):
                self._paused.update(self._found)
            elif (pause := _LARAVEL_PAUSE.search(key)) and pause[1] not in _ELSEWHERE:
                self._paused.add(pause[2])


def _in_envelope(marker: str, pattern: str, length: int = 240) -> Excerpt:
    """The body is serialized by PHP, and then has its quotes and backslashes escaped."""
    return Excerpt("body", (rf"\A{re.escape(marker)}{pattern}",), (marker,), length)


# No worker serves a failure transport. Conditions have no LIKE, so a range finds its names.
_IS_FAILED = "(queue_name >= 'failed' and queue_name < 'failee')"


class SymfonyMessenger(KnownSource):
    layout = Layout(
        "symfony-messenger",
        "messenger_messages",
        marks=("body", "headers", "queue_name", "created_at", "available_at", "delivered_at"),
        columns=Columns(
            queue="queue_name",
            status="",
            enqueued_at="created_at",
            run_at="available_at",
            started_at="delivered_at",
        ),
        may_be_prefixed=True,
        conditions={
            "pending": ("delivered_at is null", f"not {_IS_FAILED}"),
            # On MySQL, some versions date a row to the year 9999 until they delete it.
            "running": ("delivered_at < '9999-01-01'", f"not {_IS_FAILED}"),
            "dead": (_IS_FAILED, "not delivered_at >= '9999-01-01'"),
        },
        ends={"dead": "created_at"},
        excerpts={
            "task": _in_envelope(r"Envelope\0message\";", rf'O:\d+:\\"{_PHP_CLASS}\\"'),
            "error": _in_envelope(r"Stamp\0exceptionClass\";", rf's:\d+:\\"{_PHP_CLASS}\\"'),
            "job_id": _in_envelope(r"MessageIdStamp\0id\";", r'(?:i:|s:\d+:\\")(\d+)', 60),
            "earlier_attempts": _in_envelope(r"\\RedeliveryStamp\";a:", r"(\d+):", 40),
        },
        uncounted=("running",),
        retries_anew=True,
        blind_spots=(
            "A message that fails for good looks like a success in its own queue, and is dead in "
            "that of the failure transport, if there is one. One whose worker is killed runs again "
            "after redeliver_timeout, which is not seen.",
            'A failure transport is known by a queue_name that begins with "failed". Under '
            "another name it looks like a queue with no worker.",
        ),
    )


class DelayedJob(KnownSource):
    layout = Layout(
        "delayed-job",
        "delayed_jobs",
        marks=("attempts", "run_at", "locked_at", "locked_by", "failed_at", "created_at"),
        columns=Columns(
            status="", enqueued_at="created_at", started_at="locked_at", finished_at="failed_at"
        ),
        may_be_prefixed=True,
        conditions={
            "pending": ("failed_at is null", "locked_at is null"),
            "running": ("failed_at is null", "locked_at is not null"),
            "dead": ("failed_at is not null",),
        },
        excerpts={
            "task": Excerpt(
                "handler",
                (
                    rf"\A.*JobWrapper\njob_data:\n  job_class: {_RUBY_CLASS}",
                    rf"\A.*Performable\w+\nobject: (?:&\d+ )?!ruby/\w+[: ]'?{_RUBY_CLASS}"
                    r"(?s:.*)\nmethod_name: :(\w+)",
                    rf"\A--- (?:&\d+ )?!ruby/\w+:{_RUBY_CLASS}",
                ),
                ("", "\nmethod_name: "),
                200,
            ),
            "job_id": Excerpt("handler", (r"job_id: '?([\w-]{36})",), ("\n  job_id: ",), 50),
            "earlier_attempts": Excerpt(
                "handler", (r"  executions: (\d+)\n  exc",), ("\n  exception_executions:",), 30, 20
            ),
            "error": Excerpt("last_error", (_NAMED_ERROR,), length=120),
        },
        uncounted=("running",),
        blind_spots=(
            "Unless destroy_failed_jobs is false, delayed_job deletes a job at its last failure, "
            "which looks like a success.",
            _DISCARD_ON,
            "A job whose worker is killed runs again after max_run_time, which is not seen.",
        ),
    )


class GoodJob(KnownSource):
    layout = Layout(
        "good-job",
        "good_jobs",
        marks=("queue_name", "scheduled_at", "performed_at", "finished_at", "error", "created_at"),
        columns=Columns(
            queue="queue_name",
            status="",
            enqueued_at="created_at",
            run_at="scheduled_at",
            started_at="performed_at",
            attempts="executions_count",
            task="job_class",
        ),
        family=("good_job_",),
        conditions={
            "pending": ("finished_at is null", "performed_at is null"),
            "running": ("finished_at is null", "performed_at is not null"),
            "done": ("finished_at is not null", "error is null"),
            # Up to version 3, a retry was a new row.
            "dead": ("finished_at is not null", "error is not null", "retried_good_job_id is null"),
        },
        excerpts={"error": Excerpt("error", (rf"\A{_RUBY_CLASS}(?:: |\Z)",), length=120)},
        paused=Query(
            "good_job_settings",
            "SELECT jsonb_array_elements_text(value -> 'queues') FROM {other} "
            "WHERE key = 'pauses' AND jsonb_typeof(value -> 'queues') = 'array'",
        ),
        heartbeats=Query(
            "good_job_processes",
            "SELECT j.id, p.updated_at FROM {jobs} j LEFT JOIN {other} p ON p.id = j.locked_by_id "
            "WHERE j.finished_at IS NULL AND j.performed_at IS NOT NULL "
            "AND j.locked_at IS NOT NULL",
            needs="locked_by_id",
        ),
        blind_spots=(
            "A job that a concurrency limit refuses at enqueue leaves no row. One whose worker is "
            "interrupted runs again, which is seen only as another attempt.",
        ),
    )


_SOLID_WAITING = {"id": "job_id", "queue": "queue_name", "enqueued_at": "created_at"}


class SolidQueue(KnownSource):
    layout = Layout(
        "solid-queue",
        "solid_queue_jobs",
        marks=("queue_name", "class_name", "finished_at", "created_at"),
        columns=Columns(
            queue="queue_name",
            status="",
            enqueued_at="created_at",
            run_at="scheduled_at",
            task="class_name",
        ),
        may_be_prefixed=True,
        family=("solid_queue_",),
        conditions={"done": ("finished_at is not null",)},
        sides=(
            Side(
                "pending",
                "solid_queue_ready_executions",
                {**_SOLID_WAITING, "run_at": ""},
                "job_id",
                is_required=True,
                indexed=("queue_name", "created_at"),
            ),
            Side(
                "pending",
                "solid_queue_scheduled_executions",
                {**_SOLID_WAITING, "run_at": "scheduled_at"},
                "job_id",
                is_promoted=True,
                indexed=("queue_name", "scheduled_at", "created_at"),
            ),
            Side(
                "blocked",
                "solid_queue_blocked_executions",
                {**_SOLID_WAITING, "run_at": ""},
                "job_id",
                indexed=("queue_name", "created_at"),
            ),
            Side(
                "running",
                "solid_queue_claimed_executions",
                {"id": "job_id", "started_at": "created_at"},
                "job_id",
                is_required=True,
            ),
            Side(
                "dead",
                "solid_queue_failed_executions",
                {"id": "job_id", "finished_at": "created_at"},
                "job_id",
                {"error": Excerpt("error", (rf'\A{{"exception_class": ?"{_RUBY_CLASS}"',))},
            ),
        ),
        promotion_s=5,
        excerpts={
            "earlier_attempts": Excerpt(
                "arguments", (r'"executions":(\d+),"exc',), (',"exception_executions":',), 30, 20
            )
        },
        uncounted=("running", "dead"),
        retries_anew=True,
        retry_column="active_job_id",
        paused=Query("solid_queue_pauses", "SELECT queue_name FROM {other}"),
        heartbeats=Query(
            "solid_queue_processes",
            "SELECT c.job_id, p.last_heartbeat_at FROM {solid_queue_claimed_executions} c "
            "LEFT JOIN {other} p ON p.id = c.process_id",
        ),
        workers=Query(
            "solid_queue_processes",
            "SELECT max(last_heartbeat_at) FROM {other} WHERE kind = 'Worker'",
        ),
        blind_spots=(
            _DISCARD_ON,
            "A job that waits for a concurrency limit counts as scheduled, and one that the limit "
            "discards leaves no row. A job that is cut off by a shutdown runs again unseen.",
        ),
    )


class Oban(KnownSource):
    layout = Layout(
        "oban",
        "oban_jobs",
        marks=("state", "queue", "worker", "inserted_at", "scheduled_at"),
        columns=Columns(
            status="state",
            enqueued_at="inserted_at",
            run_at="scheduled_at",
            started_at="attempted_at",
            finished_at="completed_at",
            attempts="attempt",
            task="worker",
        ),
        family=("oban_",),
        states=States(
            pending=("available", "scheduled"),
            retrying="retryable",
            running="executing",
            done="completed",
            dead="discarded",
        ),
        blocked=("suspended",),
        promoted=("scheduled", "retryable"),
        promotion_s=5,
        ends={"dead": "discarded_at", "dropped": "cancelled_at"},
        excerpts={
            "error": Excerpt(
                _LAST_ERROR,
                # Elixir's, and then Python's.
                (r"\A\*\* \(([A-Za-z][\w.]*)[) ]", r"\A((?:\w+\.)*[A-Z]\w*)[:(\n]"),
                length=120,
            )
        },
        keeps_all=True,
        blind_spots=(
            "A job that Lifeline rescues while it still runs is run twice, which is seen only as "
            "another attempt. One that is refused as not unique leaves no row. A paused queue "
            "looks stalled.",
        ),
    )


class River(KnownSource):
    layout = Layout(
        "river",
        "river_job",
        marks=("state", "queue", "kind", "created_at", "scheduled_at"),
        columns=Columns(
            status="state",
            enqueued_at="created_at",
            run_at="scheduled_at",
            started_at="attempted_at",
            finished_at="finalized_at",
            attempts="attempt",
            task="kind",
        ),
        family=("river_",),
        states=States(
            pending=("available", "scheduled"),
            retrying="retryable",
            done="completed",
            dead="discarded",
        ),
        blocked=("pending",),
        promoted=("scheduled", "retryable"),
        promotion_s=15,
        excerpts={
            "error": Excerpt(
                _LAST_ERROR,
                (
                    r"\A(Stuck job rescued|job kind is not registered|context deadline exceeded)",
                    _NAMED_ERROR,
                ),
                length=120,
            )
        },
        keeps_all=True,
        paused=Query("river_queue", "SELECT name FROM {other} WHERE paused_at IS NOT NULL"),
        blind_spots=(
            "A job that is rescued while it still runs is run twice, which is seen only as another "
            "attempt. One that is refused as not unique leaves no row.",
        ),
    )


class GraphileWorker(KnownSource):
    # The view, since the table behind it has row-level security and no names of tasks.
    layout = Layout(
        "graphile-worker",
        "jobs",
        marks=("task_identifier", "run_at", "attempts", "max_attempts", "locked_at", "locked_by"),
        # What it calls a queue is a lock, which most jobs do not have.
        columns=Columns(
            queue="task_identifier",
            status="",
            enqueued_at="created_at",
            started_at="locked_at",
            task="task_identifier",
        ),
        schema="graphile_worker",
        conditions={
            "pending": ("locked_at is null", "attempts < max_attempts"),
            "running": ("locked_at is not null",),
            "dead": ("locked_at is null", "attempts >= max_attempts"),
        },
        # A failure sets only the time of the retry.
        ends={"dead": "greatest(updated_at, run_at - exp(least(attempts, 10)) * interval '1 s')"},
        excerpts={"error": Excerpt("last_error", (_NAMED_ERROR,), length=120)},
        has_serial_id=True,
        held_back="queue_name IS NOT NULL AND "
        "queue_name IN (SELECT queue_name FROM {jobs} WHERE locked_at IS NOT NULL)",
        indexes="CREATE INDEX CONCURRENTLY jobs_headway_waiting ON {schema}._private_jobs "
        "(task_id, run_at, created_at) WHERE locked_at IS NULL AND attempts < max_attempts; "
        "CREATE INDEX CONCURRENTLY jobs_headway_running ON {schema}._private_jobs (task_id) "
        "WHERE locked_at IS NOT NULL; "
        "CREATE INDEX CONCURRENTLY jobs_headway_dead ON {schema}._private_jobs (task_id) "
        "WHERE locked_at IS NULL AND attempts >= max_attempts;",
        blind_spots=(
            "A job that a newer one with its key replaces is not counted. One whose worker is "
            "killed runs again after 4 hours, which is seen only as another attempt.",
        ),
    )
