"""headway deploy"""

import click

from headway.cli.options import json_flag, server_url
from headway.cli.output import local_time, print_json
from headway.model.deploys import DeployMark
from headway.plumbing.remote import call


@click.command("deploy")
@click.argument("label")
@click.option("--queue", metavar="ID", help="Name it only for this queue, or for a glob of queues.")
@server_url
@json_flag
def command(label: str, queue: str | None, server: str | None, as_json: bool) -> None:
    """Mark a deploy, so that charts show it and verdicts name it.

    Workers that have HEADWAY_RELEASE mark their own deploys.
    """
    mark = call(server, "POST", "deploys", DeployMark, {"label": label, "queue": queue})
    if as_json:
        print_json(mark)
    else:
        click.echo(f"The deploy of {mark.label} is marked at {local_time(mark.at)}.")
