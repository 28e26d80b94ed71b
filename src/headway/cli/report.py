"""The status document for a terminal: a table, with the sentences beneath."""

import os
import shutil
import sys
import textwrap
from collections.abc import Iterator

import click

from headway.model.levels import Status
from headway.model.status import QueueStatus, StatusDocument
from headway.model.wording import say_count, say_oldest, say_rate

COLOURS: dict[Status, str] = {
    "ok": "green",
    "warning": "yellow",
    "critical": "red",
    "unknown": "magenta",
}
_HEADINGS = "QUEUE STATUS CAUSE PENDING OLDEST RUNNING RETRYING DEAD IN/MIN DONE/MIN WORKERS"


def print_report(document: StatusDocument) -> None:
    click.echo(
        "\n".join(report_lines(document)), color=False if os.environ.get("NO_COLOR") else None
    )


def report_lines(document: StatusDocument) -> Iterator[str]:
    if document.queues:
        rows = [_row(queue) for queue in document.queues]
        yield from _table(_HEADINGS.split(), rows, [q.status for q in document.queues])
    if document.crons:
        rows = [[cron.name, cron.status, cron.last_state or "-"] for cron in document.crons]
        yield from [""] * bool(document.queues)
        yield from _table(["CRON", "STATUS", "LAST RUN"], rows, [c.status for c in document.crons])
    for queue in document.queues:
        # A healthy queue is worth a sentence only while a backlog could worry somebody.
        if queue.status != "ok" or queue.pending.count:
            yield from _paragraph(queue.id, queue.status, queue.summary)
            for finding in queue.findings[1:]:
                yield from _wrapped(f"Also: {finding.summary} {finding.advice}")
    for cron in document.crons:
        if cron.status != "ok":
            yield from _paragraph(f"cron/{cron.name}", cron.status, cron.summary)
    notes = [(source.name, note) for source in document.sources for note in source.notes]
    notes += [(queue.id, note) for queue in document.queues for note in queue.notes]
    yield from [""] * bool(notes and document.queues)
    for name, note in notes:
        yield from _wrapped(f"Note on {name}: {note}", first="")
    if not (document.queues or document.crons or notes):
        yield "Nothing is being watched yet."


def _row(queue: QueueStatus) -> list[str]:
    rates = (queue.arrivals_per_min, queue.completions_per_min)
    return [
        queue.id,
        queue.status,
        queue.cause,
        say_count(queue.pending),
        say_oldest(queue.pending),
        *map(say_count, (queue.running, queue.retrying, queue.dead)),
        *("?" if rate is None else say_rate(rate) for rate in rates),
        "?" if queue.consumers is None else str(queue.consumers),
    ]


def _table(headings: list[str], rows: list[list[str]], statuses: list[Status]) -> Iterator[str]:
    """The first three columns are words, the second being the status; the rest are numbers."""
    table = [[printable(cell) for cell in row] for row in (headings, *rows)]
    widths = [max(map(len, column)) for column in zip(*table, strict=True)]
    for row, status in zip(table, [None, *statuses], strict=True):
        cells = [(str.ljust if i < 3 else str.rjust)(cell, widths[i]) for i, cell in enumerate(row)]
        if status:
            cells[1] = click.style(cells[1], fg=COLOURS[status], bold=status != "ok")
        line = "  ".join(cells).rstrip()
        yield line if status else click.style(line, dim=True)


def _paragraph(name: str, status: Status, text: str) -> Iterator[str]:
    yield ""
    yield click.style(f"{printable(name)}: {status}.", fg=COLOURS[status], bold=True)
    yield from _wrapped(text)


def _wrapped(text: str, first: str = "  ") -> list[str]:
    """Piped output keeps a sentence on one line, for grep."""
    terminal = sys.stdout.isatty()
    width = min(shutil.get_terminal_size().columns, 100) if terminal else 100_000
    return textwrap.wrap(
        printable(text), width, initial_indent=first, subsequent_indent="  ", break_on_hyphens=False
    )


def printable(text: str) -> str:
    """Names and errors come from a broker, and must not be able to steer the terminal."""
    return "".join(c if c.isprintable() else c.encode("unicode_escape").decode() for c in text)
