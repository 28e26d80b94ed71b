"""headway probe. Its usual forms skip this module: see cli/__init__.py."""

import click

from headway.cli.options import duration
from headway.sdk.probe import probe


@click.command("probe")
@click.option(
    "--stuck-after",
    type=duration,
    help="How long a worker may hold a job without starting it. The default is 5m. "
    "If you give this option, a job that runs for longer also fails the probe.",
)
def command(stuck_after: float | None) -> int:
    """Check the workers on this host, and exit with 1 if one is stuck."""
    return probe(stuck_after)
