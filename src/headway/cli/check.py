"""headway check"""

from pathlib import Path

import click
from msgspec.structs import replace

from headway.cli.options import config_file, duration
from headway.cli.output import print_json
from headway.cli.report import print_report
from headway.cli.unseen import with_unseen
from headway.model.settings import UnusableInput
from headway.model.status import StatusDocument
from headway.plumbing.remote import call

EXIT_STATUS = {"ok": 0, "warning": 1, "critical": 2, "unknown": 3}
POLLS = 5
"""The fewest polls that a watch is divided into: a trend takes a few to show."""


@click.command("check")
@click.argument("urls", nargs=-1, metavar="[URL]...")
@config_file
@click.option("--server", metavar="URL", help="Ask a running `headway serve` instead.")
@click.option(
    "--for", "seconds", type=duration, default="5s", show_default=True, help="How long to watch."
)
@click.option("--json", "as_json", is_flag=True, help="Print the status document.")
def command(
    urls: tuple[str, ...], path: Path | None, server: str | None, seconds: float, as_json: bool
) -> int:
    """Watch briefly and print verdicts.

    Exits with 0 for ok, 1 for warning, 2 for critical, and 3 for unknown or unusable input.
    """
    if server and (urls or path):
        raise click.UsageError("--server asks a running monitor, so it takes no URL or config")
    document = ask(server) if server else with_unseen(_watch(path, urls, seconds))
    if as_json:
        print_json(document)
    else:
        print_report(document)
    return EXIT_STATUS[document.status]


def ask(server: str | None) -> StatusDocument:
    return call(server, "GET", "status", StatusDocument)


def _watch(path: Path | None, urls: tuple[str, ...], seconds: float) -> StatusDocument:
    # Asking a server needs none of these, and they are slow to import.
    from headway.config.load import load_config
    from headway.config.server import FASTEST_POLL
    from headway.monitor.once import watch_once

    config = load_config(path, urls)
    if not (config.sources or config.urls):
        raise UnusableInput(
            "the config has no [sources] to watch. For crons, ask the monitor: "
            "headway check --server http://127.0.0.1:8460"
        )
    poll = max(FASTEST_POLL, min(config.server.poll, seconds / POLLS))
    return watch_once(replace(config, server=replace(config.server, poll=poll)), seconds)
