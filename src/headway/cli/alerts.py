"""headway alerts test"""

import time
import uuid
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import click
from msgspec.structs import replace

from headway.alerts.channel import Channel, Outgoing, Undelivered
from headway.cli.options import config_file
from headway.config.load import load_config
from headway.config.tables import nearest
from headway.model.alerts import Message
from headway.model.settings import UnusableInput


@click.group("alerts")
def command() -> None:
    """Try the alert channels."""


@command.command("test")
@click.argument("name", required=False)
@config_file
def test(name: str | None, path: Path | None) -> int:
    """Send a test alert and its resolution to each channel, or to the one named.

    It sends from this host and needs no server. Exits with 1 if a channel fails.
    """
    config = load_config(path)
    if not config.alerts:
        raise UnusableInput("the config has no [alerts.NAME] table")
    if name is not None and name not in config.alerts:
        raise UnusableInput(f'there is no channel "{name}"; {nearest(name, config.alerts)}')
    names = [name] if name else list(config.alerts)
    failed = False
    with ThreadPoolExecutor(len(names)) as threads:
        errors = threads.map(lambda each: _try(config.alerts[each], config.server.link), names)
        for each, error in zip(names, errors, strict=True):
            outcome = f"failed: {error}" if error else "delivered"
            click.echo(f"{each} ({config.alerts[each].kind}): {outcome}")
            failed |= error is not None
    return int(failed)


def _try(channel: Channel, link: str) -> Undelivered | None:
    now = time.time()
    opened = Message(
        event="opened",
        incident_id=0,
        target="headway/test",
        status=channel.level,
        cause="test",
        summary="This is a test, sent by `headway alerts test`. Nothing is wrong.",
        targets=("headway/test",),
        opened_at=now,
        at=now,
        test=True,
    )
    resolved = replace(opened, event="resolved", status="ok", summary="The test is over.")
    try:
        for message in (opened, resolved):
            channel.send(Outgoing(message, str(uuid.uuid4()), link))
    except Undelivered as error:
        return error
    return None
