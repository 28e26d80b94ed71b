"""The status document for a terminal: a table, with the sentences beneath."""

import os
import shutil
import sys
import textwrap
from collections.abc import Iterator
from datetime import datetime
from unicodedata import combining, east_asian_width

import click

from headway.cli.unseen import may_be_busy
from headway.model.cron_status import CronStatus
from headway.model.levels import RANK, Status
from headway.model.schedulers import SchedulerStatus
from headway.model.status import QueueStatus, StatusDocument
from headway.model.wording import printable, say_count, say_marked_rate, say_oldest, say_relative

_Paragraph = tuple[str, Status, list[str]]

COLOURS = {
    "ok": "green",
    "warning": "yellow",
    "critical": "red",
    "unknown": "magenta",
}
_HEADINGS = "QUEUE STATUS CAUSE PENDING OLDEST RUNNING RETRYING DEAD IN/MIN DONE/MIN WORKERS"


def print_report(document: StatusDocument) -> None:
    text = "\n".join([*table_lines(document), *sentence_lines(document)]).lstrip("\n")
    click.echo(coloured(text))


def coloured(text: str) -> str:
    """The text, without its styles under NO_COLOR. For a pipe, click.echo removes them."""
    return click.unstyle(text) if os.environ.get("NO_COLOR") else text


def table_lines(document: StatusDocument, most: int | None = None) -> Iterator[str]:
    """Each table is worst first, and is cut after `most` rows."""
    if document.queues:
        yield from _table(_HEADINGS.split(), [_row(queue) for queue in document.queues], most)
    if document.schedulers:
        rows = [
            [s.name, s.status, s.kind, f"{s.entries:,}", _from_now(s.last_beat_at, document.at)]
            for s in document.schedulers
        ]
        yield from [""] * bool(document.queues)
        yield from _table(["SCHEDULER", "STATUS", "KIND", "ENTRIES", "LAST BEAT"], rows, most)
    if document.crons:
        now = document.at
        rows = [
            [c.name, c.status, "running" if c.running else c.last_state or "-"]
            + [_from_now(moment, now) for moment in (c.last_success_at, c.next_at)]
            for c in document.crons
        ]
        yield from [""] * bool(document.queues or document.schedulers)
        yield from _table(["CRON", "STATUS", "LAST RUN", "LAST SUCCESS", "NEXT"], rows, most)


def sentence_lines(document: StatusDocument) -> Iterator[str]:
    paragraphs = [
        *_of_queues(document.queues),
        *_of_schedulers(document.schedulers),
        *_of_crons(document.crons),
    ]
    for name, status, texts in sorted(paragraphs, key=lambda each: -RANK[each[1]]):
        yield ""
        yield click.style(f"{printable(name)}: {status}.", fg=COLOURS[status], bold=True)
        for text in texts:
            yield from wrapped(text)
    notes = [(source.name, note) for source in document.sources for note in source.notes]
    notes += _notes_on(document.queues)
    notes += [(f"cron/{cron.name}", note) for cron in document.crons for note in cron.notes]
    notes += [(f"scheduler/{s.name}", note) for s in document.schedulers for note in s.notes]
    yield from [""] * bool(notes)
    for name, note in notes:
        yield from wrapped(f"Note on {name}: {note}", first="")
    if not (document.queues or document.crons or document.schedulers or notes):
        yield "Nothing is being watched yet."


def _notes_on(queues: list[QueueStatus]) -> Iterator[tuple[str, str]]:
    """Each once for a source, since all of its queues may have the same."""
    ids: dict[tuple[str, str], list[str]] = {}
    for queue in queues:
        for note in queue.notes:
            ids.setdefault((queue.id.partition("/")[0], note), []).append(queue.id)
    for (_, note), (first, *others) in ids.items():
        yield f"{first} and {len(others):,} more" if others else first, note


def _of_queues(queues: list[QueueStatus]) -> Iterator[_Paragraph]:
    unread: dict[str, list[QueueStatus]] = {}
    for queue in queues:
        if queue.cause == "unreadable":
            unread.setdefault(queue.id.partition("/")[0], []).append(queue)
        # A healthy queue is worth a sentence only while a backlog could worry somebody.
        elif queue.status != "ok" or queue.pending.count:
            also = [f"Also: {finding.summary} {finding.advice}" for finding in queue.findings[1:]]
            if queue.findings and all(finding.basis.quiet for finding in queue.findings):
                also.append("This is only shown. It is sent if it lasts or gets worse.")
            yield queue.id, queue.status, [queue.summary, *also]
    for first, *rest in unread.values():
        name = f"{first.id} and {len(rest):,} more" if rest else first.id
        yield name, first.status, [first.summary]


def _of_schedulers(schedulers: list[SchedulerStatus]) -> Iterator[_Paragraph]:
    for each in schedulers:
        if each.status != "ok":
            yield f"scheduler/{each.name}", each.status, [f"{each.summary} {each.advice or ''}"]


def _of_crons(crons: list[CronStatus]) -> Iterator[_Paragraph]:
    for cron in crons:
        if cron.status != "ok" and cron.cause != "scheduler_silent":
            yield f"cron/{cron.name}", cron.status, [f"{cron.summary} {cron.advice or ''}"]


def _from_now(moment: datetime | None, now: datetime) -> str:
    return say_relative((moment - now).total_seconds()) if moment else "-"


def _row(queue: QueueStatus) -> list[str]:
    return [
        queue.id,
        queue.status,
        "nothing waits" if may_be_busy(queue) else queue.cause,
        say_count(queue.pending),
        say_oldest(queue.pending),
        *map(say_count, (queue.running, queue.retrying, queue.dead)),
        say_marked_rate(queue.arrivals_per_min, queue.arrivals_is),
        say_marked_rate(queue.completions_per_min, queue.completions_is),
        "?" if queue.consumers is None else str(queue.consumers),
    ]


def _table(headings: list[str], rows: list[list[str]], most: int | None) -> Iterator[str]:
    """The first three columns are words, the second being the status; the rest are numbers."""
    table = [[printable(cell) for cell in row] for row in (headings, *rows[:most])]
    widths = [max(map(_width, column)) for column in zip(*table, strict=True)]
    # A number that is cut or wrapped would mislead, so a narrow terminal loses whole columns.
    while len(widths) > 3 and sum(widths) + 2 * (len(widths) - 1) > _columns():
        widths.pop()
    for number, row in enumerate(row[: len(widths)] for row in table):
        gaps = [" " * (width - _width(cell)) for cell, width in zip(row, widths, strict=True)]
        if number:
            row[1] = click.style(row[1], fg=COLOURS[row[1]], bold=row[1] != "ok")
        cells = [cell + gaps[i] if i < 3 else gaps[i] + cell for i, cell in enumerate(row)]
        yield "  ".join(cells) if number else click.style("  ".join(cells), dim=True)
    if most and len(rows) > most:
        yield click.style(f"and {len(rows) - most:,} more", dim=True)


def _width(text: str) -> int:
    """In a terminal's cells: an accent takes none, and an East Asian character two."""
    return sum(1 + (east_asian_width(c) in "WF") - bool(combining(c)) for c in text)


def _columns() -> int:
    return shutil.get_terminal_size().columns if sys.stdout.isatty() else 100_000


def wrapped(text: str, first: str = "  ") -> list[str]:
    """Piped output keeps a sentence on one line, for grep."""
    width = min(_columns(), 100) if sys.stdout.isatty() else _columns()
    return textwrap.wrap(
        printable(text), width, initial_indent=first, subsequent_indent="  ", break_on_hyphens=False
    )
