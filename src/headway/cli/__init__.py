"""The `headway` command."""


def main() -> None:
    from headway.cli.group import run_cli

    run_cli()
