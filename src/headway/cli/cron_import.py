"""headway cron import"""

import os
import shlex
import sys
from contextlib import suppress
from pathlib import Path

import click

from headway.config.write import toml_key, toml_table
from headway.crons.crontab import Job, names_root, read_crontab
from headway.crons.schedule import zone_problem
from headway.model.settings import UnusableInput

MAX_CHARACTERS = 1_000_000


@click.command("import")
@click.argument("file")
@click.option(
    "--system/--user",
    default=None,
    help="Whether a user name stands before each command.  [default: if FILE is /etc/crontab, "
    "is in cron.d, or has a job for root]",
)
@click.option("--timezone", metavar="ZONE", help="That of the crontab's host.  [default: ours]")
def import_crontab(file: str, system: bool | None, timezone: str | None) -> None:
    """Print the config for a crontab's jobs, and their lines wrapped in `headway run`.

    No file is changed. With - as FILE it reads standard input, as from `crontab -l`.
    """
    if timezone is not None and (problem := zone_problem(timezone)):
        raise UnusableInput(f"--timezone: {problem}")
    text, path = _read(file), Path(file).absolute()
    if system is None:
        system = path.match("etc/crontab") or path.parent.name == "cron.d" or names_root(text)
    crontab = read_crontab(text, system=system, zone=timezone or _host_zone(), headway=_headway())
    if "\0" in text and not crontab.jobs:
        raise UnusableInput(f"{file}: is not UTF-8 text; save it as UTF-8")
    messages = [(number, f"left out: {why}") for number, why in crontab.faults] + crontab.notes
    for number, message in sorted(messages):
        click.echo(f"headway: {file}, line {number}: {message}", err=True)
    if not crontab.jobs:
        raise UnusableInput(f"{file}: has no job to import")
    click.echo(f"# Read as a {'system' if system else 'user'} crontab. Add this to headway.toml.")
    for job in crontab.jobs:
        click.echo(_entry(job), nl=False)


def _entry(job: Job) -> str:
    line = f"becomes:\n# {job.line}" if job.line else "needs no wrapping."
    return (
        f"\n# Line {job.number} {line}\n{toml_table(f'crons.{toml_key(job.name)}', job.settings)}"
    )


def _read(file: str) -> str:
    try:
        with click.open_file(file, encoding="utf-8-sig", errors="replace") as stream:
            text: str = stream.read(MAX_CHARACTERS + 1)
    except OSError as error:
        raise UnusableInput(f"{file}: cannot be read: {error.strerror}") from None
    if len(text) > MAX_CHARACTERS:
        raise UnusableInput(f"{file}: is larger than the limit of 1 MB")
    return text


def _host_zone() -> str:
    """The system's zone, which cron keeps whatever TZ says."""
    with suppress(OSError):
        zone = str(Path("/etc/localtime").readlink()).rpartition("zoneinfo/")[2]
        if not zone_problem(zone):
            return zone.replace("Etc/UTC", "UTC")
    click.echo("headway: this host's zone is unknown, so UTC is assumed: see --timezone", err=True)
    return "UTC"


def _headway() -> str:
    """With its path, since cron's PATH is short."""
    script = Path(sys.argv[0]).absolute()
    if script.name == "headway" and os.access(script, os.X_OK):
        return shlex.quote(str(script))
    return f"{shlex.quote(sys.executable)} -m headway"
