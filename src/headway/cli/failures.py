"""headway failures"""

from urllib.parse import urlencode

import click

from headway.cli.options import json_flag, server_url
from headway.cli.output import local_time, print_json, print_table
from headway.model.failures import (
    MAX_LISTED,
    FailureKind,
    FailureList,
    LoggedFailure,
    UnfinishedJob,
)
from headway.model.wording import printable
from headway.plumbing.remote import call


@click.command("failures")
@click.argument("text", nargs=-1)
@click.option("--queue", metavar="ID", default="", help="Only this queue, such as shop/mail.")
@click.option("--task", metavar="NAME", default="", help="Only this task.")
@click.option("--limit", "-n", type=click.IntRange(1, MAX_LISTED), default=20, show_default=True)
@server_url
@json_flag
def command(
    text: tuple[str, ...], queue: str, task: str, limit: int, server: str | None, as_json: bool
) -> None:
    """Show failed jobs, or find them by job id, ref, task or error.

    A search also finds jobs that are running or stuck.
    """
    wanted = {"q": " ".join(text), "queue": queue, "task": task, "limit": limit}
    found = call(server, "GET", f"failures?{urlencode(wanted, errors='replace')}", FailureList)
    if as_json:
        print_json(found)
        return
    if found.running:
        headings = ["STARTED", "JOB", "REF", "TASK", "QUEUE", "STATE", "WORKER", "AT"]
        print_table(headings, list(map(_running_row, found.running)))
        click.echo()
    if found.failures:
        headings = ["ERROR", "WHERE", "TASK", "QUEUE", "FAILED", "DIED", "FIRST SEEN", "LAST SEEN"]
        print_table(headings, list(map(_kind_row, found.kinds)))
        click.echo()
        headings = ["FAILED AT", "JOB", "REF", "TASK", "ERROR", "ATTEMPTS", "FINAL", "WORKER"]
        print_table([*headings, "RELEASE"], list(map(_failure_row, found.failures)))
        if found.has_more:
            click.echo("There are older ones; raise --limit to see them.")
        elif len(found.failures) == 1 and (url := found.failures[0].logs_url):
            click.echo(f"Logs: {printable(url)}")
        if text and any(job.final for job in found.failures):
            click.echo(
                "A job stays in this log even if it has been run again since. "
                "`headway dead show JOB` says whether it is still dead."
            )
    elif text:
        click.echo(f"No failed job fits. {found.note}")
    elif queue or task:
        click.echo(
            "No failure fits. --queue takes a whole id, such as shop/mail, and --task a whole "
            "name. To search by a part of one, run `headway failures TEXT`."
        )
    else:
        click.echo("No failures are logged.")


def _running_row(job: UnfinishedJob) -> list[object]:
    state = "orphaned" if job.is_orphaned else "stuck" if job.is_stuck else "running"
    place = job.stack[-1] if job.stack else job.dependency
    return [
        local_time(job.since),
        job.job_id,
        job.ref,
        job.task,
        job.queue,
        state,
        job.worker,
        place,
    ]


def _kind_row(kind: FailureKind) -> list[object]:
    counts, times = (f"{kind.failed:,}", f"{kind.died:,}"), (kind.first_at, kind.last_at)
    error = f"{kind.error} (expected)" if kind.expected else kind.error
    return [error, kind.where, kind.task, kind.queue, *counts, *map(local_time, times)]


def _failure_row(job: LoggedFailure) -> list[object]:
    outcome = job.error, job.attempts or None, "yes" if job.final else "no"
    return [local_time(job.at), job.job_id, job.ref, job.task, *outcome, job.worker, job.release]
