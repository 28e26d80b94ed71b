"""headway dead list, show and release. They talk to the queues, and need no server."""

import time
from collections.abc import Callable
from contextlib import closing
from datetime import UTC, datetime
from fnmatch import fnmatchcase
from pathlib import Path
from typing import TypeVar

import click
from msgspec import Struct

from headway import sources
from headway.cli.options import config_file
from headway.cli.output import local_time, print_json, print_table
from headway.config.load import Config, load_config
from headway.config.queues import is_glob
from headway.model.quarantine import DeadJob
from headway.model.settings import UnusableInput
from headway.model.wording import printable
from headway.writers import moves_jobs, open_writer

T = TypeVar("T")

TIMEOUT_S = 10.0

_json = click.option("--json", "as_json", is_flag=True, help="Print JSON.")
_queue = click.option("--queue", metavar="QUEUE", help="Where to look, if several have that id.")


class Found(Struct):
    queue: str
    id: str
    dead_at: datetime | None
    attempts: int | None
    task: str | None
    error: str | None
    reason: str | None
    arguments: str | None = None


@click.group("dead")
def command() -> None:
    """Review quarantined and dead jobs, and put them back."""


@command.command("list")
@click.argument("queue", required=False)
@click.option("--limit", "-n", type=click.IntRange(1, 10_000), default=50, show_default=True)
@config_file
@_json
def list_jobs(queue: str | None, limit: int, path: Path | None, as_json: bool) -> None:
    """List the latest dead jobs of each queue. QUEUE is an id, a glob or a bare name."""
    jobs, faults = _search(load_config(path), queue, limit + 1)
    latest = [job for each in jobs.values() for job in each[:limit]]
    if as_json:
        print_json({"jobs": latest})
    elif latest:
        rows = [[j.queue, j.id, local_time(j.dead_at), j.attempts, j.task, j.error] for j in latest]
        print_table(["QUEUE", "ID", "SINCE", "ATTEMPTS", "TASK", "ERROR"], rows)
    elif not faults:
        click.echo("No dead jobs.")
    for queue_id in (queue_id for queue_id, each in jobs.items() if len(each) > limit):
        click.echo(f"{printable(queue_id)} has more than these {limit}; raise --limit.", err=True)
    if faults:
        raise UnusableInput(*faults)


@command.command()
@click.argument("id")
@_queue
@click.option("--arguments", is_flag=True, help="Also print its arguments, which may be private.")
@config_file
@_json
def show(id: str, queue: str | None, arguments: bool, path: Path | None, as_json: bool) -> None:
    """Show one dead job."""
    config = load_config(path)
    job = _the_job(config, queue, id)
    if arguments:
        source, _, name = job.queue.partition("/")
        with closing(open_writer(config.sources[source], TIMEOUT_S, to_read=True)) as writer:
            job.arguments = _or_exit(source, lambda: writer.arguments(name, job.id))
    if as_json:
        print_json(job)
        return
    lines = {
        "Job": job.id,
        "Queue": job.queue,
        "Task": job.task,
        "Dead since": local_time(job.dead_at),
        "Attempts": job.attempts,
        "Error": job.error,
        "Reason": job.reason,
        "Arguments": job.arguments,
    }
    for label, value in lines.items():
        if value is not None:
            click.echo(f"{label + ':':<12}{printable(str(value))}")


@command.command()
@click.argument("id")
@_queue
@config_file
@_json
def release(id: str, queue: str | None, path: Path | None, as_json: bool) -> None:
    """Put a dead job back in its queue, with a fresh count of attempts."""
    config = load_config(path)
    job = _the_job(config, queue, id)
    source, _, name = job.queue.partition("/")
    with closing(open_writer(config.sources[source], TIMEOUT_S)) as writer:
        if not _or_exit(source, lambda: writer.release(name, job.id, time.time())):
            raise UnusableInput(f'the job "{printable(id)}" is no longer dead')
    if as_json:
        print_json({"queue": job.queue, "id": job.id, "released": True})
    else:
        click.echo(printable(f"Job {job.id} is back in {job.queue}."))


def _or_exit(source: str, call: Callable[[], T]) -> T:
    try:
        return call()
    except sources.Unreadable as error:
        raise UnusableInput(f"{source}: {error}") from None


def _the_job(config: Config, pattern: str | None, job_id: str) -> Found:
    if not (job_id and job_id.isprintable()):
        raise UnusableInput("that is not a job's id; `headway dead list` shows them")
    by_queue, faults = _search(config, pattern, 1, job_id)
    jobs = [job for each in by_queue.values() for job in each]
    if faults:  # It may be there too, and another job with its id would be taken for it.
        raise UnusableInput(*faults, *["name the job's queue with --queue"] * bool(jobs))
    if not jobs:
        raise UnusableInput(f'there is no dead job "{job_id}"; see `headway dead list`')
    if len(jobs) > 1:
        queues = printable(" and ".join(job.queue for job in jobs))
        raise UnusableInput(f'{queues} each have a dead job "{job_id}": choose with --queue')
    return jobs[0]


def _search(
    config: Config, pattern: str | None, limit: int, job_id: str | None = None
) -> tuple[dict[str, list[Found]], list[str]]:
    """The jobs by queue, and what could not be read."""
    found: dict[str, list[Found]] = {}
    faults = []
    only = (pattern or "").partition("/")[0]
    only = only if only in config.sources and "/" in (pattern or "") else ""
    for source, settings in config.sources.items():
        if not moves_jobs(settings) or only not in ("", source):
            continue
        try:
            with closing(open_writer(settings, TIMEOUT_S, to_read=True)) as writer:
                for name in _queues(config, source, pattern):
                    jobs = writer.dead(name, limit, job_id)
                    found[f"{source}/{name}"] = [_found(f"{source}/{name}", job) for job in jobs]
        except sources.Unreadable as error:
            faults.append(f"{source}: {error}")
    if pattern and not (found or faults):
        raise UnusableInput(f'there is no queue "{printable(pattern)}" whose jobs Headway can move')
    return found, faults


def _queues(config: Config, source: str, pattern: str | None) -> list[str]:
    ids = (each.partition("/") for each in config.queues if not is_glob(each))
    named = [name for prefix, _, name in ids if prefix == source]
    with closing(sources.open_source(config.sources[source], TIMEOUT_S)) as reader:
        names = [queue.name for queue in reader.read(time.time(), named).queues]
    return [
        name
        for name in names
        if pattern in (None, name, f"{source}/{name}")
        or fnmatchcase(f"{source}/{name}", pattern or "")
    ]


def _found(queue_id: str, job: DeadJob) -> Found:
    at = datetime.fromtimestamp(round(job.dead_at), UTC) if job.dead_at else None
    return Found(queue_id, job.id, at, job.attempts, job.task, job.error, job.reason)
