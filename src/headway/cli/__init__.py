"""The `headway` command."""

import sys
from contextlib import suppress


def main() -> None:
    # Cron jobs and healthchecks pay for every import each time, and these forms need no parser.
    match sys.argv[1:]:
        case ["run", name, "--", *command] if command:
            from headway.sdk.cron.protocol import is_name
            from headway.sdk.cron.wrapper import run_command

            if is_name(name):
                sys.exit(run_command(name, command))
        case ["probe"]:
            sys.exit(_probe(None))
        case ["probe", "--stuck-after", text]:
            from headway.model.durations import parse_duration

            with suppress(ValueError):
                sys.exit(_probe(parse_duration(text)))

    from headway.cli.group import run_cli

    run_cli()


def _probe(stuck_after: float | None) -> int:
    from headway.sdk.probe import probe

    return probe(stuck_after)
