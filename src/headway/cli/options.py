"""Options that several commands take."""

from pathlib import Path

import click

from headway.model.durations import parse_duration


def duration(text: str) -> float:
    try:
        return parse_duration(text)
    except ValueError as error:
        raise click.BadParameter(str(error)) from None


config_file = click.option(
    "-c",
    "--config",
    "path",
    type=click.Path(path_type=Path),
    metavar="FILE",
    help="The config file. Where one is needed, the default is headway.toml.",
)

listen_address = click.option(
    "--listen", metavar="HOST:PORT", help="Where to serve. The default is 127.0.0.1:8460."
)

server_url = click.option(
    "--server", metavar="URL", help="The server to ask, instead of the one in HEADWAY_URL."
)
json_flag = click.option("--json", "as_json", is_flag=True, help="Print JSON.")
