"""headway cron import"""

import os
import re
import shlex
import sys
from collections import defaultdict
from collections.abc import Iterator
from contextlib import suppress
from functools import cache
from pathlib import Path

import click

from headway.config.write import toml_key, toml_table
from headway.crons.crontab import names_root, read_crontab
from headway.crons.importing import kubernetes, systemd, unit_files
from headway.crons.importing.jobs import Imported, Job, Names
from headway.crons.importing.unit_files import Unit
from headway.crons.schedule import zone_problem
from headway.model.redaction import redact
from headway.model.settings import UnusableInput
from headway.model.wording import printable

MAX_CHARACTERS = 1_000_000


@click.command("import")
@click.argument("files", metavar="FILE...", nargs=-1, required=True)
@click.option(
    "--system/--user",
    default=None,
    help="Whether a user name stands before each command of a crontab.  [default: if FILE is "
    "/etc/crontab, is in cron.d, or has a job for root]",
)
@click.option(
    "--timezone",
    metavar="ZONE",
    help="The time zone of the jobs' host or cluster.  "
    "[default: this host's, or UTC for Kubernetes]",
)
@click.option(
    "--wrapped",
    is_flag=True,
    help="Print the changed crontab, manifests or drop-ins, ready for use, and no config.",
)
def import_crontab(
    files: tuple[str, ...], system: bool | None, timezone: str | None, wrapped: bool
) -> None:
    """Print the config for scheduled jobs, and their commands wrapped in `headway run`.

    FILE is a crontab, Kubernetes manifests or a systemd timer. No file is changed. With - as FILE
    it reads standard input, as from `crontab -l`, `kubectl get` or `systemctl cat`.
    """
    if timezone is not None and (problem := zone_problem(timezone)):
        raise UnusableInput(f"--timezone: {problem}")
    results = list(_import(files, system, timezone))
    for file, imported in results:
        for place, message in imported.messages:
            click.echo(printable(f"headway: {file}, {place}: {message}"), err=True)
    if not any(imported.jobs or imported.left_alone for _, imported in results):
        raise UnusableInput(f"{', '.join(files)}: has no job to import")
    for _, imported in results:
        if wrapped:
            click.echo(imported.whole.encode(errors="surrogateescape"), nl=False)
        else:
            click.echo(f"# Read as {imported.kind}. Add this to headway.toml.")
            click.echo("".join(map(_entry, imported.jobs)), nl=False)


def _import(
    files: tuple[str, ...], system: bool | None, zone: str | None
) -> Iterator[tuple[str, Imported]]:
    names, unit_texts = Names(), {}
    for file in files:
        text, path = _read(file), Path(file).absolute()
        if unit_files.looks_like_it(text):
            unit_texts[file] = text
        elif kubernetes.looks_like_it(text):
            try:
                yield file, kubernetes.read_manifests(text, zone=zone, names=names)
            except UnusableInput as error:
                raise UnusableInput(f"{file}: {error}") from None
        else:
            has_users = (
                path.match("etc/crontab") or path.parent.name == "cron.d" or names_root(text)
            )
            imported = read_crontab(
                text,
                system=has_users if system is None else system,
                zone=zone or _host_zone(),
                headway=_headway(text),
                names=names,
            )
            if "\0" in text and not imported.jobs:
                raise UnusableInput(f"{file}: is not UTF-8 text; save it as UTF-8")
            yield file, imported
    if unit_texts:
        units = _units(unit_texts)
        headway = _headway(str([unit.entries for unit in units.values()])).replace("%", "%%")
        timers = systemd.read_timers(units, zone=zone or _host_zone(), headway=headway, names=names)
        yield next(iter(unit_texts)) if len(unit_texts) == 1 else "systemd", timers


def _units(texts: dict[str, str]) -> dict[str, Unit]:
    """Those given, and from the same folders their drop-ins, timers and services."""
    units: defaultdict[str, Unit] = defaultdict(Unit)

    def add(path: Path, text: str | None = None) -> None:
        if text is not None or (path.name not in units and path.is_file()):
            stem = path.stem if path.name != "-" else "job"
            for each in [text or _read(str(path)), *map(_read, _drop_ins(path))]:
                unit_files.read_units(each, stem, units)

    for file, text in texts.items():
        add(Path(file), text)
    for path in (Path(file) for file in texts if file != "-"):
        add(path.with_suffix(".timer"))
        for name in [name for name in units if name.endswith(".timer")]:
            service = systemd.service_of(name, units[name])
            add(path.parent / service)
            add(path.parent / systemd.template_of(service))
    return units


def _drop_ins(unit: Path) -> list[str]:
    return sorted(map(str, unit.with_name(f"{unit.name}.d").glob("*.conf")))


def _entry(job: Job) -> str:
    shown = redact(job.wrapped or "")  # A config is often committed.
    masked = "" if shown == job.wrapped else " (with secrets masked; --wrapped prints it whole)"
    # TOML allows no control character in a comment.
    lines = re.sub(r"[^\t\n -~\xa0-\ud7ff\ue000-\U0010ffff]", "\ufffd", shown).split("\n")
    change = (
        f"becomes{masked}:" + "".join(f"\n# {line}" for line in lines)
        if job.wrapped
        else job.remark
    )
    place = job.place.replace("line", "Line", 1) if job.place.startswith("line ") else job.place
    table = toml_table(f"crons.{toml_key(job.name)}", job.settings)
    return f"\n# {printable(place)} {change}\n{table}"


def _read(file: str) -> str:
    try:
        # A line in another encoding is not imported, and `--wrapped` must give it back as it was.
        with click.open_file(file, encoding="utf-8-sig", errors="surrogateescape") as stream:
            text: str = stream.read(MAX_CHARACTERS + 1)
    except OSError as error:
        raise UnusableInput(f"{file}: cannot be read: {error.strerror}") from None
    if len(text) > MAX_CHARACTERS:
        raise UnusableInput(f"{file}: is larger than the limit of 1 MB")
    return text


@cache
def _host_zone() -> str:
    """The system's zone, which cron keeps whatever TZ says."""
    with suppress(OSError):
        zone = str(Path("/etc/localtime").readlink()).rpartition("zoneinfo/")[2]
        if not zone_problem(zone):
            return zone.replace("Etc/UTC", "UTC")
    click.echo("headway: this host's zone is unknown, so UTC is assumed: see --timezone", err=True)
    return "UTC"


def _headway(jobs: str) -> str:
    """With its path, since cron's PATH is short."""
    script, python = Path(sys.argv[0]).absolute(), shlex.quote(sys.executable)
    if re.search("PYTHON(PATH|HOME)", jobs):  # Those are meant for the job's own Python.
        return f"{python} -E -P -m headway"
    if script.name == "headway" and os.access(script, os.X_OK):
        return shlex.quote(str(script))
    # Without -P, a file such as select.py in the job's folder would be imported.
    return f"{python} -P -m headway"
