"""headway serve"""

import gc
import logging
import os
import signal
import sys
from pathlib import Path

import click
from msgspec.structs import replace

from headway.cli.options import config_file, listen_address
from headway.config.load import Config, load_config
from headway.config.server import ServerSettings
from headway.model.redaction import redact
from headway.model.settings import UnusableInput
from headway.web.app import address_of, bind
from headway.web.reloading import Reloading
from headway.web.server import HttpServer


class _MaskingFormatter(logging.Formatter):
    """A traceback, or a library's own message, may quote a URL or a header."""

    def format(self, record: logging.LogRecord) -> str:
        return redact(super().format(record))


@click.command("serve")
@click.argument("urls", nargs=-1, metavar="[URL]...")
@config_file
@listen_address
def command(urls: tuple[str, ...], path: Path | None, listen: str | None) -> None:
    """Run the monitor, its API and its pages. SIGHUP reloads the config."""

    def load() -> Config:
        config = load_config(path, urls)
        return replace(config, server=settings_in_force(config.server, listen))

    config = load()
    handler = logging.StreamHandler()
    handler.setFormatter(_MaskingFormatter("%(asctime)s %(levelname)s %(message)s"))
    logging.basicConfig(handlers=[handler])
    logging.getLogger("headway").setLevel(logging.INFO)
    exit_on_signals()
    gc.freeze()  # A full collection holds up every thread, and what is loaded by now stays anyway.
    with bind(config.server) as listener:
        app = Reloading(config, load)
        signal.signal(signal.SIGHUP, lambda *_: app.reload_soon())
        with app:
            logging.getLogger("headway").info("serving on %s", address_of(listener))
            HttpServer(app).run([listener])


def settings_in_force(settings: ServerSettings, listen: str | None) -> ServerSettings:
    """The [server] table with --listen and HEADWAY_TOKEN applied."""
    token = settings.token or os.environ.get("HEADWAY_TOKEN") or None
    settings = replace(settings, listen=listen or settings.listen, token=token)
    if problems := [f"{key}: {message}" for key, message in settings.problems()]:
        raise UnusableInput(*problems)
    return settings


def exit_on_signals() -> None:
    """Unwind, so that loops and children are ended. uvicorn passes the signal on once it stops."""
    for number in (signal.SIGTERM, signal.SIGINT):
        signal.signal(number, lambda *_: sys.exit(0))
