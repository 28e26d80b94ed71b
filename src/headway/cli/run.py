"""`headway run`. Its plain form does not come here: see `main`."""

import click

from headway.model.settings import UnusableInput
from headway.sdk.cron.protocol import NAME_RULE, is_name
from headway.sdk.cron.wrapper import run_command


@click.command("run")
@click.argument("name")
@click.argument("words", metavar="-- COMMAND...", nargs=-1, required=True)
@click.option(
    "--unreachable",
    type=click.Choice(["run", "skip"]),
    help="What to do if Headway cannot be reached.  [default: the cron's setting, or run]",
)
@click.option("--slot", type=float, hidden=True)  # For `headway scheduler`.
def command(name: str, words: tuple[str, ...], unreachable: str | None, slot: float | None) -> int:
    """Run a cron job under heartbeat, and exit with its status.

    The job is skipped, with status 0, while another run of NAME is going on any host. The status
    is 124 if it timed out, and 125 if it was stopped because a newer run had taken its place.
    """
    if not is_name(name):
        raise UnusableInput(f'"{name[:100]}" will not do: {NAME_RULE}')
    return run_command(name, words, unreachable=unreachable, slot=slot)
