"""The list of commands, and the exit status for input that cannot be used."""

import gc
import io
import sys
from importlib import import_module

import click

from headway.model.redaction import redact
from headway.model.settings import UnusableInput

UNUSABLE = 3
GC_THRESHOLDS = (50_000, 20, 20)
"""Imports and windows are many objects that all stay. Looking through them is what costs."""

# Each is the `command` of the module with its name, imported only when it is called for.
COMMANDS = [
    "alerts",
    "calibrate",
    "check",
    "cron",
    "dead",
    "demo",
    "deploy",
    "drill",
    "failures",
    "incidents",
    "init",
    "probe",
    "run",
    "scheduler",
    "serve",
    "tasks",
    "top",
]


class _Commands(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return COMMANDS

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in COMMANDS:
            return None
        command: click.Command = import_module(f"headway.cli.{cmd_name}").command
        return command


@click.group(cls=_Commands, context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(package_name="headway")
def headway() -> None:
    """Tells whether background work is really getting done, and if not, why."""


def run_cli() -> None:
    gc.set_threshold(*GC_THRESHOLDS)
    try:
        sys.exit(headway.main(prog_name="headway", standalone_mode=False))
    except click.ClickException as error:
        # click would exit with 2, which here means "critical".
        text = io.StringIO()
        error.show(text)
        click.echo(redact(text.getvalue()), err=True, nl=False)
        sys.exit(UNUSABLE)
    except UnusableInput as error:
        for message in error.args:
            click.echo(f"headway: {redact(message)}", err=True)
        sys.exit(UNUSABLE)
    except click.Abort:
        sys.exit(130)
