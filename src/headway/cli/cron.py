"""headway cron list, history and import"""

from collections.abc import Iterator, Sequence
from datetime import datetime
from typing import Any

import click
import msgspec

from headway.cli.check import ask
from headway.cli.cron_import import import_crontab
from headway.cli.report import printable
from headway.model.durations import say_duration
from headway.model.settings import UnusableInput
from headway.sdk.client import Client, Refused, Unreachable
from headway.sdk.cron.protocol import NAME_RULE, is_name, runs_path

_server = click.option("--server", metavar="URL", help="Instead of HEADWAY_URL.")
_json = click.option("--json", "as_json", is_flag=True, help="Print JSON.")


@click.group("cron", commands=[import_crontab])
def command() -> None:
    """Show crons and their runs, or import a crontab."""


@command.command("list")
@_server
@_json
def list_crons(server: str | None, as_json: bool) -> None:
    """Show how each cron stands."""
    crons = ask(server).crons
    if as_json:
        _print_json({"crons": crons})
        return
    if not crons:
        click.echo("No crons yet. Start one with: headway run NAME -- COMMAND")
        return
    rows = [
        [
            cron.name,
            cron.status,
            "running" if cron.running else cron.last_state,
            _local(cron.last_run_at),
            _local(cron.next_at),
            cron.schedule,
        ]
        for cron in crons
    ]
    click.echo("\n".join(_table(["CRON", "STATUS", "STATE", "LAST RUN", "NEXT", "SCHEDULE"], rows)))
    for cron in crons:
        if cron.status != "ok" or cron.notes:
            click.echo(f"\n{cron.name}: {cron.status}. {printable(cron.summary)}")
            for sentence in filter(None, (cron.advice, *cron.notes)):
                click.echo(f"  {printable(sentence)}")


@command.command("history")
@click.argument("name")
@click.option("--limit", "-n", type=click.IntRange(1, 1000), default=20, show_default=True)
@click.option("--output", is_flag=True, help="Also print the tail of each run's output.")
@_server
@_json
def history(name: str, limit: int, output: bool, server: str | None, as_json: bool) -> None:
    """Show a cron's runs, newest first."""
    if not is_name(name):
        raise UnusableInput(f'"{name[:100]}" will not do: {NAME_RULE}')
    try:
        reply = Client(server).request("GET", f"{runs_path(name)}?limit={limit}", timeout=10)
    except (Unreachable, Refused) as error:
        raise UnusableInput(f"cannot get the history from the server: {error}") from None
    if as_json:
        _print_json(reply)
        return
    runs = reply["runs"]
    headings = ["STARTED", "STATE", "TOOK", "EXIT", "HOST", "DETAILS"]
    heading, *lines = _table(headings, [_run_row(run) for run in runs])
    click.echo(heading if runs else f"{name} has not run yet.")
    for line, run in zip(lines, runs, strict=True):
        click.echo(line)
        if output:
            _print_indented(run["output"] or "")
    if output and reply["log"]:
        click.echo(f"Logged at {_local(datetime.fromisoformat(reply['log']['at']))}")
        _print_indented(reply["log"]["text"])


def _run_row(run: dict[str, Any]) -> list[object]:
    started = datetime.fromisoformat(run["started_at"])
    took = None
    if run["finished_at"] and run["state"] not in ("missed", "skipped"):
        took = say_duration((datetime.fromisoformat(run["finished_at"]) - started).total_seconds())
    details = [run["reason"]]
    if run["last_beat_at"] and run["state"] in ("running", "killed"):
        details.append(f"last beat {datetime.fromisoformat(run['last_beat_at']).astimezone():%X}")
    if run["late_result"]:
        details.append(f"later reported {run['late_result']['state']}")
    details += [f"{key} {run[key]}" for key in ("progress", "on_killed") if run[key]]
    told = "; ".join(filter(None, details))
    return [_local(started), run["state"], took, run["exit_code"], run["host"], told]


def _local(moment: datetime | None) -> str | None:
    return f"{moment.astimezone():%Y-%m-%d %H:%M:%S %Z}" if moment else None


def _table(headings: Sequence[str], rows: Sequence[Sequence[object]]) -> Iterator[str]:
    table = [["-" if c is None else printable(str(c)) for c in row] for row in (headings, *rows)]
    widths = [max(map(len, column)) for column in zip(*table, strict=True)]
    return ("  ".join(map(str.ljust, row, widths)).rstrip() for row in table)


def _print_indented(text: str) -> None:
    for line in text.splitlines():
        click.echo(f"    {printable(line.expandtabs())}")


def _print_json(value: object) -> None:
    click.echo(msgspec.json.format(msgspec.json.encode(value)))
