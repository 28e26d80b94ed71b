"""headway scheduler"""

import logging
from pathlib import Path

import click

from headway.cli.options import config_file
from headway.config.load import load_config
from headway.config.server import parse_address
from headway.crons.scheduler import Scheduler
from headway.model.settings import UnusableInput


@click.command("scheduler")
@config_file
def command(path: Path | None) -> None:
    """Start the crons that have a command, on schedule.

    You can run it on several hosts, and only one of them starts each run. It reports to
    HEADWAY_URL or, without that, to the address in server.listen.
    """
    config = load_config(path)
    crons = {name: cron for name, cron in config.crons.items() if cron.command}
    if not crons:
        raise UnusableInput("no cron has a command, so there is nothing to start")
    if untimed := [name for name, cron in crons.items() if not (cron.schedule or cron.every)]:
        raise UnusableInput(
            *(f"crons.{name}: a command needs schedule or every" for name in untimed)
        )
    host, port = parse_address(config.server.listen)
    host = {"0.0.0.0": "127.0.0.1", "::": "::1"}.get(host, host)
    env = {"HEADWAY_URL": f"http://[{host}]:{port}" if ":" in host else f"http://{host}:{port}"}
    if config.server.token:
        env["HEADWAY_TOKEN"] = config.server.token
    logging.basicConfig(format="%(asctime)s %(levelname)s %(message)s", level=logging.INFO)
    Scheduler(crons, env).run()
