"""headway drill"""

import os
import signal
import threading
from pathlib import Path

import click

from headway.cli.options import config_file, duration, json_flag, server_url
from headway.cli.output import print_json
from headway.config.load import load_config
from headway.drills.monitor import Monitor
from headway.drills.scorecard import Scorecard
from headway.drills.scripts import SCRIPTS
from headway.drills.series import run_drills
from headway.drills.stage import Interrupted
from headway.model.durations import say_duration
from headway.model.wording import printable


@click.command("drill")
@click.argument("queue")
@click.option(
    "--only",
    type=click.Choice(list(SCRIPTS)),
    multiple=True,
    help="Run only this drill. May be repeated.",
)
@click.option("--notify", is_flag=True, help="Send the alerts, marked as a drill.")
@click.option(
    "--within",
    type=duration,
    default="15m",
    show_default=True,
    help="Fail at once if the queue's limits allow a later alert than this.",
)
@config_file
@server_url
@json_flag
def command(
    queue: str,
    only: tuple[str, ...],
    notify: bool,
    within: float,
    path: Path | None,
    server: str | None,
    as_json: bool,
) -> int:
    """Cause failures on a staging queue, and check that Headway notices them.

    The workers need the SDK and HEADWAY_DRILLS=1. Exits with 1 if the monitor misses anything.
    """
    config = load_config(path)
    url = server or os.environ.get("HEADWAY_URL") or config.server.link
    monitor = Monitor(url, os.environ.get("HEADWAY_TOKEN") or config.server.token, queue, notify)
    # A signal only raises a flag, so that it can cut short neither `start` nor the clearing up.
    interrupted = threading.Event()
    for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
        signal.signal(number, lambda *_: interrupted.set())
    try:
        names = [name for name in SCRIPTS if name in only or not only]
        card = run_drills(config, monitor, names, within, _say, interrupted)
    except Interrupted:
        _say("Interrupted. The workers are free again, and the drill's jobs are gone.")
        return 130
    print_json(card) if as_json else _print(card)
    return int(not card.passed)


def _say(line: str) -> None:
    click.echo(printable(line), err=True)


def _print(card: Scorecard) -> None:
    for score in card.drills:
        times = {"detected": score.detect_s, "recovered": score.recover_s}
        said = ", ".join(f"{k} in {say_duration(s)}" for k, s in times.items() if s is not None)
        click.echo(f"\n{_mark(score.passed)}  {score.name:<12}{said}".rstrip())
        for check in score.checks:
            click.echo(f"      {_mark(check.passed)}  expected: {printable(check.expected)}")
            click.echo(f"            seen:     {printable(check.seen)}")
            if check.advice:
                click.echo(f"            to do:    {check.advice}")
    passed = sum(score.passed for score in card.drills)
    click.echo(f"\n{printable(card.queue)}: {passed} of {len(card.drills)} passed.")


def _mark(passed: bool) -> str:
    word = "pass" if passed else "MISS"
    return word if os.environ.get("NO_COLOR") else click.style(word, "green" if passed else "red")
