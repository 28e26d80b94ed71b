"""Plain tables, times and JSON for the commands that list things."""

from collections.abc import Iterator, Sequence
from datetime import datetime

import click
import msgspec

from headway.model.wording import printable


def local_time(moment: datetime | None) -> str | None:
    return f"{moment.astimezone():%Y-%m-%d %H:%M:%S %Z}" if moment else None


def plain_table(headings: Sequence[str], rows: Sequence[Sequence[object]]) -> Iterator[str]:
    table = [["-" if c is None else printable(str(c)) for c in row] for row in (headings, *rows)]
    widths = [max(map(len, column)) for column in zip(*table, strict=True)]
    return ("  ".join(map(str.ljust, row, widths)).rstrip() for row in table)


def print_table(headings: Sequence[str], rows: Sequence[Sequence[object]]) -> None:
    click.echo("\n".join(plain_table(headings, rows)))


def print_json(value: object) -> None:
    click.echo(msgspec.json.format(msgspec.json.encode(value)))
