"""headway probe. Its usual forms skip this module: see cli/__init__.py."""

import click

from headway.cli.options import duration
from headway.sdk.probe import probe


@click.command("probe")
@click.option(
    "--stuck-after",
    type=duration,
    help="How long a worker may hold work and start none (5m). Given, it limits running jobs too.",
)
def command(stuck_after: float | None) -> int:
    """Healthcheck: exit with 1 if a worker on this host is stuck."""
    return probe(stuck_after)
