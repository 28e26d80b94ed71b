"""headway tasks"""

from urllib.parse import urlencode

import click

from headway.cli.options import json_flag, server_url
from headway.cli.output import local_time, print_json, print_table
from headway.model.task_wording import NO_NAME, changes, say_number, say_time
from headway.model.tasks import TaskList, TaskSummary
from headway.model.wording import say_share
from headway.plumbing.remote import call

_HEADINGS = ["TASK", "QUEUE", "SUCCEEDED", "FAILED", "DIED", "PENDING", "TIME"]


@click.command("tasks")
@click.option("--queue", metavar="ID", default="", help="Only this queue, such as shop/mail.")
@click.option("--range", "span", metavar="DURATION", default="1h", show_default=True)
@server_url
@json_flag
def command(queue: str, span: str, server: str | None, as_json: bool) -> None:
    """Show what each task has done, and how long its jobs wait and run."""
    query = urlencode({"queue": queue, "range": span}, errors="replace")
    found = call(server, "GET", f"tasks?{query}", TaskList)
    if as_json:
        print_json(found)
    elif not found.tasks:
        click.echo(f"No jobs have been seen since {local_time(found.since)}.")
    else:
        headings = [*_HEADINGS, "RUN P50", "RUN P95", "WAIT P95", "NOTES"]
        print_table(headings, [_row(task) for task in found.tasks])
        click.echo(
            f"\nSince {local_time(found.since)}. FAILED counts attempts, DIED the jobs that failed "
            "for good,\nand TIME is the share of the workers' time. ~ is an estimate, ? is unknown."
        )


def _row(task: TaskSummary) -> list[object]:
    times = task.run_s.p50, task.run_s.p95, task.wait_s.p95
    return [
        task.name or NO_NAME,
        task.queue,
        *(say_number(count, task.counts_is) for count in (task.succeeded, task.failed, task.died)),
        say_number(task.pending, task.pending_is),
        None if task.busy_share is None else say_share(task.busy_share),
        *map(say_time, times),
        "; ".join(changes(task, "the range before")),
    ]
