"""headway calibrate"""

import sys
import time
from contextlib import closing
from pathlib import Path
from typing import TypeVar
from urllib.parse import urlencode

import click
import msgspec
from msgspec.structs import asdict, replace

from headway.calibration.calibrator import LAST, Calibrator, history_span
from headway.calibration.records import ReadOnlyStore, sqlite_file
from headway.calibration.report import Calibration
from headway.cli.calibrate_report import print_calibration
from headway.cli.options import config_file
from headway.config.load import DEFAULT_FILE, Config, load_config
from headway.config.queues import LimitSettings, QueueSettings
from headway.model.settings import UnusableInput
from headway.sdk.client import Client, Refused, Unreachable
from headway.store.database import StoreError

S = TypeVar("S", QueueSettings, LimitSettings)

PATIENCE_S = 1800
"""A server calibrates at a pace that leaves room for its real work."""


@click.command("calibrate")
@click.argument("pattern", default="*", metavar="[QUEUE]")
@config_file
@click.option("--server", metavar="URL", help="Ask a running `headway serve` instead.")
@click.option(
    "--try",
    "trial",
    type=click.Path(path_type=Path),
    metavar="FILE",
    help="Replay the limits in this file in place of the suggested ones.",
)
@click.option(
    "--last", default=LAST, show_default=True, metavar="TIME", help="How much history to use."
)
@click.option("--short", is_flag=True, help="Suggest limits even on too little history.")
@click.option("--toml", "as_toml", is_flag=True, help="Print only the suggested settings.")
@click.option("--json", "as_json", is_flag=True, help="Print JSON.")
def command(
    pattern: str,
    path: Path | None,
    server: str | None,
    trial: Path | None,
    last: str,
    short: bool,
    as_toml: bool,
    as_json: bool,
) -> None:
    """Suggest limits from history, and replay history against them.

    QUEUE is an id such as shop/mail, cron/NAME, or a glob. Nothing is changed.
    """
    if server and path:
        raise click.UsageError("--server asks a running monitor, so it takes no config")
    if as_toml and as_json:
        raise click.UsageError("give --toml or --json, not both")
    try:
        last_s = history_span(last)
    except ValueError as error:
        raise UnusableInput(f"--last: {error}") from None
    if config := None if server else _local_config(path):
        document = _from_store(config, pattern, trial, last_s, short)
    elif trial:
        raise UnusableInput("--try reads the store itself: name the monitor's config with -c")
    else:
        document = _from_server(server, pattern, last, short)
    if as_json:
        click.echo(msgspec.json.format(msgspec.json.encode(document)))
    elif not as_toml:
        print_calibration(document)
    elif document.toml:
        # The first line end is for a config that lacks its last one.
        click.echo(f"\n{document.toml}", nl=False)
    else:
        click.echo("headway: nothing can be suggested yet; leave out --toml to see why", err=True)


def _local_config(path: Path | None) -> Config | None:
    if path or DEFAULT_FILE.exists():
        return load_config(path)
    # `headway serve URL` has no config, and leaves its store where it runs.
    store = sqlite_file(Config().server.store)
    return Config() if store and store.exists() else None


def _from_store(
    config: Config, pattern: str, trial: Path | None, last_s: float, short: bool
) -> Calibration:
    tried = _tried(config, trial) if trial else None
    try:
        with closing(ReadOnlyStore(config.server.store)) as store:
            work = Calibrator(store, config, time.time(), last_s=last_s, short=short, tried=tried)
            targets = work.targets(pattern)
            if not (targets and sys.stderr.isatty()):
                return work.document([work.calibrate(target) for target in targets])
            with click.progressbar(
                targets, label="Replaying", show_pos=True, file=sys.stderr
            ) as bar:
                return work.document([work.calibrate(target) for target in bar])
    except StoreError as error:
        raise UnusableInput(str(error)) from None


def _tried(present: Config, path: Path) -> dict[str, QueueSettings]:
    """A whole config stands for itself. A file of limits alone is laid over the present ones."""
    trial = load_config(path)
    if trial.sources:
        return trial.queues
    if not trial.queues:
        raise UnusableInput(f"{path}: has no [queues] table, so there is nothing to try")
    entries = dict(present.queues)
    for pattern, entry in trial.queues.items():
        entries[pattern] = _overlaid(entries.get(pattern), entry)
    return entries


def _overlaid(old: S | None, new: S) -> S:
    """Key by key, and for a limit half by half."""
    if old is None:
        return new
    changes = {
        key: _overlaid(getattr(old, key), value) if isinstance(value, LimitSettings) else value
        for key, value in asdict(new).items()
        if value is not None
    }
    return replace(old, **changes)


def _from_server(server: str | None, pattern: str, last: str, short: bool) -> Calibration:
    query = urlencode({"queue": pattern, "last": last, "short": int(short)}, errors="replace")
    if sys.stderr.isatty():
        click.echo("Asking the server, which takes about a second for each queue.", err=True)
    try:
        reply = Client(server).request("GET", f"/api/v1/calibration?{query}", timeout=PATIENCE_S)
        return msgspec.convert(reply, Calibration)
    except (Unreachable, Refused, ValueError) as error:
        is_fallback = isinstance(error, Unreachable) and not server
        why = f"there is no {DEFAULT_FILE} or store here, and " if is_fallback else ""
        raise UnusableInput(f"{why}the server gave no calibration: {error}") from None
