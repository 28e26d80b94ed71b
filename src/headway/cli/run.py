"""`headway run`. Its plain form does not come here: see `main`."""

from typing import Any

import click

from headway.model.settings import UnusableInput
from headway.sdk.cron.protocol import NAME_RULE, is_name
from headway.sdk.cron.wrapper import run_command


@click.command("run")
@click.argument("name")
@click.argument("words", metavar="-- COMMAND...", nargs=-1)
@click.option(
    "--unreachable",
    type=click.Choice(["run", "skip"]),
    help="What to do if Headway cannot be reached.  [default: the cron's setting, or run]",
)
@click.option(
    "--schedule", metavar="CRON", help="When the job is due. A schedule in the config wins."
)
@click.option("--every", metavar="DURATION", help='In place of --schedule, such as "10m".')
@click.option("--timezone", metavar="ZONE", help="The zone of --schedule.  [default: UTC]")
@click.option("--per-host", is_flag=True, help="Give this host its own runs, lock and slots.")
@click.option(
    "--overlap", type=click.Choice(["allow"]), help="Run even while another run is going."
)
@click.option(
    "--ok-status",
    type=click.IntRange(1, 255),
    multiple=True,
    metavar="N",
    help="Count this exit status as a success. May be repeated.",
)
@click.option(
    "--log",
    multiple=True,
    metavar="FILE",
    help="Keep what the command appends to this file, as its output. May be repeated.",
)
@click.option(
    "--failure-file",
    is_flag=True,
    help="Also fail the run if the command writes a status to the file $HEADWAY_FAILURE.",
)
@click.option(
    "--not-due",
    is_flag=True,
    help="In place of a command: there is nothing to do, so this slot is not missed.",
)
@click.option("--slot", type=float, hidden=True)  # For `headway scheduler`.
def command(name: str, words: tuple[str, ...], **options: Any) -> int:
    """Run a cron job, report it to Headway, and exit with its status.

    The job is skipped, with status 0, while another run of NAME is going on any host. The status
    is 124 if it timed out, and 125 if it was stopped because a newer run had taken its place.
    """
    if not is_name(name):
        raise UnusableInput(f'"{name[:100]}" will not do: {NAME_RULE}')
    if bool(words) == options["not_due"]:
        raise UnusableInput("give either a command after --, or --not-due")
    return run_command(name, words, **options)
