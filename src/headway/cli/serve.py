"""headway serve"""

import logging
import os
import signal
import sys
from pathlib import Path

import click
from msgspec.structs import replace

from headway.cli.options import config_file
from headway.config.load import load_config
from headway.model.settings import UnusableInput
from headway.monitor.service import Service
from headway.web.app import address_of, bind, http_server


@click.command("serve")
@click.argument("urls", nargs=-1, metavar="[URL]...")
@config_file
@click.option("--listen", metavar="HOST:PORT", help="Instead of server.listen (127.0.0.1:8460).")
def command(urls: tuple[str, ...], path: Path | None, listen: str | None) -> None:
    """Run the monitor, its API and its pages."""
    config = load_config(path, urls)
    settings = replace(
        config.server,
        listen=listen or config.server.listen,
        token=config.server.token or os.environ.get("HEADWAY_TOKEN") or None,
    )
    if problems := [f"{key}: {message}" for key, message in settings.problems()]:
        raise UnusableInput(*problems)
    logging.basicConfig(format="%(asctime)s %(levelname)s %(message)s")
    logging.getLogger("headway").setLevel(logging.INFO)
    # uvicorn raises the signal again once it has stopped, and the loops must still be ended.
    for number in (signal.SIGTERM, signal.SIGINT):
        signal.signal(number, lambda *_: sys.exit(0))
    with bind(settings) as listener, Service(replace(config, server=settings)) as service:
        logging.getLogger("headway").info("serving on %s", address_of(listener))
        http_server(service).run([listener])
