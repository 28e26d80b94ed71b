"""The `headway` command."""

import sys


def main() -> None:
    # A cron job pays for every import each time it runs, and this form needs no parser.
    match sys.argv[1:]:
        case ["run", name, "--", *command] if command:
            from headway.sdk.cron.protocol import is_name
            from headway.sdk.cron.wrapper import run_command

            if is_name(name):
                sys.exit(run_command(name, command))

    from headway.cli.group import run_cli

    run_cli()
