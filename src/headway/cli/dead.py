"""headway dead list, show and release. They talk to the queues, and need no server."""

import signal
import sys
import time
from collections.abc import Callable
from contextlib import closing
from datetime import UTC, datetime
from pathlib import Path
from typing import Any, TypeVar

import click
from msgspec import Struct

from headway import sources
from headway.cli.options import config_file, json_flag
from headway.cli.output import local_time, print_json, print_table
from headway.cli.report import wrapped
from headway.config.load import Config, load_config
from headway.model.durations import say_duration
from headway.model.quarantine import DeadJob
from headway.model.settings import UnusableInput
from headway.model.wording import counted, printable
from headway.releasing.bulk import RATE, BulkRelease
from headway.releasing.search import TIMEOUT_S, Found, how_to_keep, search
from headway.releasing.selection import Selection, parse_since
from headway.writers import open_dead_jobs

T = TypeVar("T")
Command = TypeVar("Command", bound=Callable[..., Any])

MOST = 100_000
"""How many dead jobs of one queue are looked at."""
GROUPS = 30


def _not_empty(context: click.Context, option: click.Parameter, text: str | None) -> str | None:
    """An unset shell variable must not widen a release to all jobs."""
    if text is not None and not text.strip():
        raise click.BadParameter("is empty")
    return text and text.strip()


def _filter(name: str, metavar: str, help: str) -> Callable[[Command], Command]:
    return click.option(name, metavar=metavar, callback=_not_empty, help=help)


_queue = _filter("--queue", "QUEUE", "Only this queue: an id, a glob or a bare name.")
_task = _filter("--task", "TASK", "Only this task: a name or a glob.")
_error = _filter("--error", "ERROR", "Only this error: a type, such as KeyError, or a glob.")
_since = _filter("--since", "WHEN", 'Only jobs that died since then: "2h", or "2026-03-01 14:30".')


class Listed(Struct):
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
@click.argument("queue_argument", metavar="[QUEUE]", required=False)
@_queue
@_task
@_error
@_since
@click.option("--limit", "-n", type=click.IntRange(1, 10_000), default=50, show_default=True)
@config_file
@json_flag
def list_jobs(
    queue_argument: str | None, limit: int, path: Path | None, as_json: bool, **filters: str | None
) -> None:
    """List the latest dead jobs of each queue. QUEUE is an id, a glob or a bare name."""
    selection = _selection(**filters | {"queue": queue_argument or filters["queue"]})
    is_narrowed = selection != Selection(selection.queue)
    found = _search(load_config(path), selection, MOST if is_narrowed else limit)
    latest = [_listed(id, job) for id, jobs in found.jobs.items() for job in jobs[:limit]]
    longer = [queue_id for queue_id, jobs in found.jobs.items() if len(jobs) > limit]
    if not is_narrowed:
        longer, found.cut = found.cut, []
    if as_json:
        print_json({"jobs": latest, "notes": _notes(found)})
    elif latest:
        rows = [[j.queue, j.id, local_time(j.dead_at), j.attempts, j.task, j.error] for j in latest]
        print_table(["QUEUE", "ID", "SINCE", "ATTEMPTS", "TASK", "ERROR"], rows)
    for queue_id in longer:
        click.echo(f"{printable(queue_id)} has more than these {limit}; raise --limit.", err=True)
    _end(found, selection, as_json)


@command.command()
@click.argument("id")
@_queue
@click.option("--arguments", is_flag=True, help="Also print its arguments, which may be private.")
@config_file
@json_flag
def show(id: str, queue: str | None, arguments: bool, path: Path | None, as_json: bool) -> None:
    """Show one dead job."""
    config = load_config(path)
    job = _the_job(config, queue, id)
    if arguments:
        source, _, name = job.queue.partition("/")
        with closing(open_dead_jobs(config.sources[source], TIMEOUT_S, to_read=True)) as writer:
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
@click.argument("id", required=False)
@click.option("--all", "everything", is_flag=True, help="All dead jobs that fit the filters.")
@_queue
@_task
@_error
@_since
@click.option("--dry-run", is_flag=True, help="Show what would be released, and change nothing.")
@click.option(
    "--rate",
    type=click.IntRange(1, 10_000),
    default=round(RATE),
    show_default=True,
    help="At most this many jobs a second.",
)
@click.option("--yes", "-y", is_flag=True, help="Do not ask first, even in a terminal.")
@config_file
@json_flag
def release(
    id: str | None,
    everything: bool,
    dry_run: bool,
    rate: int,
    yes: bool,
    path: Path | None,
    as_json: bool,
    **filters: str | None,
) -> None:
    """Put dead jobs back in their queues, with a fresh count of attempts.

    Give one job's ID, or --all.
    """
    if everything == (id is not None):
        raise click.UsageError("give either one job's ID or --all")
    selection = _selection(**filters)
    if id is not None and selection != Selection(selection.queue):
        raise click.UsageError("--task, --error and --since go with --all")
    config = load_config(path)
    if id is not None:
        _release_one(config, _the_job(config, selection.queue, id), dry_run, as_json)
        return
    found = _search(config, selection, MOST)
    bulk = BulkRelease(config, found.jobs, rate)
    if found.count and not as_json:
        _print_groups(found)
    if found.count and not dry_run:
        if sys.stdin.isatty() and not (yes or as_json):
            click.confirm(f"Release {counted(found.count, 'job')}?", abort=True)
        _run(bulk, quietly=as_json)
    found.faults += bulk.faults
    if as_json:
        print_json(_outcome(found, bulk, dry_run))
    elif found.count and dry_run:
        took = say_duration(max(1, found.count / rate))
        click.echo(f"Would release {counted(found.count, 'job')}, in about {took}.")
    elif found.count:
        click.echo(bulk.summary())
    if bulk.is_stopped and bulk.left:
        found.faults.append("stopped; the same command releases the rest")
    _end(found, selection, as_json)


def _release_one(config: Config, job: Listed, dry_run: bool, as_json: bool) -> None:
    source, _, name = job.queue.partition("/")
    with closing(open_dead_jobs(config.sources[source], TIMEOUT_S)) as writer:
        if not (dry_run or _or_exit(source, lambda: writer.release(name, job.id, time.time()))):
            raise UnusableInput(f'the job "{printable(job.id)}" is no longer dead')
    if as_json:
        print_json({"queue": job.queue, "id": job.id, "released": not dry_run})
    else:
        click.echo(
            printable(f"Job {job.id} {'would go' if dry_run else 'is'} back in {job.queue}.")
        )


def _run(bulk: BulkRelease, quietly: bool) -> None:
    """Ctrl-C ends it between two jobs, so that the counts are true."""

    def stop(*_: object) -> None:
        bulk.is_stopped = True

    before = {number: signal.signal(number, stop) for number in (signal.SIGINT, signal.SIGTERM)}
    try:
        if quietly or not sys.stderr.isatty():
            bulk.run()
        else:
            with click.progressbar(length=bulk.total, show_pos=True, file=sys.stderr) as bar:
                bulk.run(lambda: bar.update(1))
    finally:
        for number, handler in before.items():
            signal.signal(number, handler)


def _print_groups(found: Found) -> None:
    groups = found.groups()
    rows = [
        [g.queue, g.task, g.error, f"{g.jobs:,}", *map(local_time, map(_moment, g[-2:]))]
        for g in groups[:GROUPS]
    ]
    print_table(["QUEUE", "TASK", "ERROR", "JOBS", "FIRST", "LAST"], rows)
    if rest := sum(group.jobs for group in groups[GROUPS:]):
        click.echo(f"and {counted(rest, 'job')} of other kinds")
    if caution := found.caution():
        click.echo(caution)


def _outcome(found: Found, bulk: BulkRelease, dry_run: bool) -> dict[str, object]:
    groups = [
        {**g._asdict(), "first_at": _moment(g.first_at), "last_at": _moment(g.last_at)}
        for g in found.groups()
    ]
    counts = {"released": bulk.released, "gone": bulk.gone, "left": bulk.left}
    return {
        "dry_run": dry_run,
        "matched": found.count,
        **counts,
        "groups": groups,
        "notes": _notes(found),
    }


def _notes(found: Found) -> list[str]:
    return found.notes() + (["\n".join(how_to_keep(found.not_kept))] if found.not_kept else [])


def _end(found: Found, selection: Selection, as_json: bool) -> None:
    """Says why there are no more jobs than these. Beside a table, that goes to standard error."""
    if not as_json:
        if not (found.count or found.faults):
            is_whole = not (found.not_kept or found.out_of_reach)
            is_narrowed = selection != Selection(selection.queue)
            ending = " fit these filters" if is_narrowed else "" if is_whole else " are kept here"
            click.echo(f"No dead jobs{ending}.")
        for note in _notes(found):
            paragraph, *lines = note.split("\n")
            text = [*wrapped(paragraph, first=""), *(f"    {printable(line)}" for line in lines)]
            click.echo("\n".join(["", *text]), err=bool(found.count))
    if found.faults:
        raise UnusableInput(*found.faults)


def _or_exit(source: str, call: Callable[[], T]) -> T:
    try:
        return call()
    except sources.Unreadable as error:
        raise UnusableInput(f"{source}: {error}") from None


def _the_job(config: Config, pattern: str | None, job_id: str) -> Listed:
    if not (job_id and job_id.isprintable()):
        raise UnusableInput("that is not a job's id; `headway dead list` shows them")
    found = _search(config, Selection(pattern), 1, job_id)
    jobs = [_listed(queue_id, job) for queue_id, each in found.jobs.items() for job in each]
    if found.faults:  # It may be there too, and another job with its id would be taken for it.
        raise UnusableInput(*found.faults, *["name the job's queue with --queue"] * bool(jobs))
    if not jobs:
        raise UnusableInput(f'there is no dead job "{job_id}"; see `headway dead list`')
    if len(jobs) > 1:
        queues = printable(" and ".join(job.queue for job in jobs))
        raise UnusableInput(f'{queues} each have a dead job "{job_id}": choose with --queue')
    return jobs[0]


def _selection(
    queue: str | None, task: str | None, error: str | None, since: str | None
) -> Selection:
    return Selection(queue, task, error, parse_since(since, time.time()) if since else None)


def _search(config: Config, selection: Selection, most: int, job_id: str | None = None) -> Found:
    found = search(config, selection, most, job_id)
    if selection.queue and not (found.jobs or found.faults):
        missing = f'there is no queue "{printable(selection.queue)}" whose jobs Headway can move'
        raise UnusableInput(*found.out_of_reach or [missing])
    return found


def _listed(queue_id: str, job: DeadJob) -> Listed:
    at = _moment(job.dead_at)
    return Listed(queue_id, job.id, at, job.attempts, job.task, job.error, job.reason)


def _moment(instant: float | None) -> datetime | None:
    """Never later than the instant, so that it can be given to --since."""
    return datetime.fromtimestamp(int(instant), UTC) if instant else None
