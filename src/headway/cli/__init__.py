"""The `headway` command. The headway-sdk wheel has this file, and none of those beside it."""

import sys

_SDK_ONLY = """headway: only headway-sdk is installed, which can do this:
  headway probe [--stuck-after 5m]
  headway run NAME [OPTIONS] -- COMMAND...
The options of run:
  --per-host  --overlap allow  --unreachable run|skip
  --schedule TEXT  --every DURATION  --timezone ZONE
  --ok-status N  --log FILE  --failure-file  --not-due (with no command)
Install headway in its place for the rest."""
_NOT_RUN = (
    "headway: the job was not run. Check the options, put `--` before the command, "
    'and use only letters, digits, ".", "_" and "-" in the name.'
)


def main() -> None:
    # Cron jobs and healthchecks pay for every import each time, and these forms need no parser.
    match sys.argv[1:]:
        case ["run", *words]:
            from headway.sdk.cron.options import read_words
            from headway.sdk.cron.wrapper import run_command

            if plain := read_words(words):
                name, command, options = plain
                sys.exit(run_command(name, command, **options))
        case ["probe"]:
            from headway.sdk.probe import probe

            sys.exit(probe(None))
        case ["probe", "--stuck-after", text]:
            _probe(text)
        case ["probe", option] if option.startswith("--stuck-after="):
            _probe(option.partition("=")[2])

    from importlib.util import find_spec

    if not find_spec("headway.cli.group"):
        sys.exit(_answer_as_sdk(sys.argv[1:]))

    from headway.cli.group import run_cli

    run_cli()


def _answer_as_sdk(words: list[str]) -> int:
    """For the words that main() could not use by itself. Returns the exit status."""
    if words == ["--version"]:
        from importlib.metadata import version

        print(f"headway-sdk, version {version('headway-sdk')}")
        return 0
    wants_help = words[-1:] in (["-h"], ["--help"]) and len(words) <= 2
    if words[:1] == ["run"] and not wants_help:
        print(_NOT_RUN, file=sys.stderr)
    print(_SDK_ONLY, file=sys.stderr)
    return 0 if wants_help else 3


def _probe(stuck_after: str) -> None:
    """Returns only if that is no duration."""
    from headway.model.durations import parse_duration
    from headway.sdk.probe import probe

    try:
        seconds = parse_duration(stuck_after)
    except ValueError:
        return
    sys.exit(probe(seconds))
