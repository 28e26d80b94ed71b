"""headway cron list, history and import"""

from datetime import datetime
from typing import Any, get_args
from urllib.parse import urlencode

import click

from headway.cli.check import ask
from headway.cli.cron_import import import_crontab
from headway.cli.options import json_flag, server_url
from headway.cli.output import local_time, plain_table, print_json, print_table
from headway.model.cron_runs import State
from headway.model.durations import say_duration
from headway.model.settings import UnusableInput
from headway.model.wording import printable
from headway.plumbing.remote import call
from headway.sdk.cron.protocol import NAME_RULE, is_name


@click.group("cron", commands=[import_crontab])
def command() -> None:
    """Show crons and their runs, or import scheduled jobs."""


@command.command("list")
@server_url
@json_flag
def list_crons(server: str | None, as_json: bool) -> None:
    """Show how each cron stands."""
    crons = ask(server).crons
    if as_json:
        print_json({"crons": crons})
        return
    if not crons:
        click.echo("No crons yet. Start one with: headway run NAME -- COMMAND")
        return
    rows = [
        [
            cron.name,
            cron.status,
            "running" if cron.running else _waiting(cron.stage) or cron.last_state,
            local_time(cron.last_run_at),
            local_time(cron.next_at),
            cron.schedule,
        ]
        for cron in crons
    ]
    print_table(["CRON", "STATUS", "STATE", "LAST RUN", "NEXT", "SCHEDULE"], rows)
    for cron in crons:
        if cron.status != "ok" or cron.notes:
            click.echo(f"\n{cron.name}: {cron.status}. {printable(cron.summary)}")
            for sentence in filter(None, (cron.advice, *cron.notes)):
                click.echo(f"  {printable(sentence)}")


@command.command("history")
@click.argument("name")
@click.option("--limit", "-n", type=click.IntRange(1, 1000), default=20, show_default=True)
@click.option("--state", type=click.Choice(get_args(State)), help="Only runs in this state.")
@click.option("--host", help="Only runs on this host.")
@click.option("--output", is_flag=True, help="Also print the tail of each run's output.")
@server_url
@json_flag
def history(
    name: str, limit: int, output: bool, server: str | None, as_json: bool, **only: str | None
) -> None:
    """Show a cron's runs, newest first."""
    if not is_name(name):
        raise UnusableInput(f'"{name[:100]}" will not do: {NAME_RULE}')
    only = {key: value for key, value in only.items() if value}
    reply = call(
        server, "GET", f"crons/{name}/runs?{urlencode({'limit': limit, **only})}", dict[str, Any]
    )
    if as_json:
        print_json(reply)
        return
    runs = reply["runs"]
    headings = ["STARTED", "STATE", "TOOK", "EXIT", "HOST", "DETAILS"]
    heading, *lines = plain_table(headings, [_run_row(run) for run in runs])
    click.echo(heading if runs else f"{name} has {'no such run' if only else 'not run yet'}.")
    for line, run in zip(lines, runs, strict=True):
        click.echo(line)
        if output:
            _print_indented(run["output"] or "")
    if output and reply["log"]:
        click.echo(f"Logged at {local_time(datetime.fromisoformat(reply['log']['at']))}")
        _print_indented(reply["log"]["text"])


@command.command("forget")
@click.argument("target", metavar="NAME")
@click.argument("host", required=False)
@server_url
def forget(target: str, host: str | None, server: str | None) -> None:
    """Stop expecting a cron that has been retired, or stop expecting it on one HOST.

    NAME may also be scheduler/NAME, which forgets that scheduler with its entries. Whatever
    reports again is watched again.
    """
    kind, _, name = target.rpartition("/")
    if kind not in ("", "cron", "scheduler") or not is_name(name):
        raise UnusableInput(f'"{target[:100]}" will not do: {NAME_RULE}')
    if host and kind == "scheduler":
        raise UnusableInput("a scheduler is forgotten as a whole, so leave the host out")
    query = f"?{urlencode({'host': host})}" if host else ""
    reply = call(server, "DELETE", f"{kind or 'cron'}s/{name}{query}", dict[str, str])
    click.echo(f"Forgot {printable(reply['forgotten'])}.")


def _waiting(stage: str | None) -> str | None:
    return stage if stage in ("waiting", "retrying") else None


def _run_row(run: dict[str, Any]) -> list[object]:
    started = datetime.fromisoformat(run["started_at"])
    took = None if run["took_s"] is None else say_duration(run["took_s"])
    details = [run["reason"]]
    if run["last_beat_at"] and run["state"] in ("running", "killed"):
        details.append(f"last beat {datetime.fromisoformat(run['last_beat_at']).astimezone():%X}")
    if run["late_result"]:
        details.append(f"later reported {run['late_result']['state']}")
    if run["overlapped"]:
        details.append("overlapped another run")
    details += [f"{key} {run[key]}" for key in ("progress", "on_killed") if run[key]]
    told = "; ".join(filter(None, details))
    state = _waiting(run.get("stage")) or run["state"]
    return [local_time(started), state, took, run["exit_code"], run["host"], told]


def _print_indented(text: str) -> None:
    for line in text.splitlines():
        click.echo(f"    {printable(line.expandtabs())}")
