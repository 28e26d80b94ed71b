"""headway top"""

import os
import select
import shutil
import signal
import sys
import termios
import tty
from collections.abc import Iterator
from contextlib import contextmanager, suppress

import click

from headway.cli.check import ask
from headway.cli.report import COLOURS, coloured, sentence_lines, table_lines
from headway.model.redaction import redact
from headway.model.settings import UnusableInput
from headway.model.status import StatusDocument
from headway.model.wording import printable

EVERY_S = 2.0

# A screen of its own with no cursor, on which a long line is cut and not wrapped.
_ENTER, _LEAVE = "\x1b[?1049h\x1b[?25l\x1b[?7l", "\x1b[?7h\x1b[?25h\x1b[?1049l"
_HOME, _CLEAR_LINE, _CLEAR_BELOW = "\x1b[H", "\x1b[2K", "\x1b[J"


@click.command("top")
@click.option("--server", metavar="URL", help="The running monitor. The default is HEADWAY_URL.")
def command(server: str | None) -> None:
    """Show a running monitor's verdicts, live, until q is pressed."""
    if not (sys.stdin.isatty() and sys.stdout.isatty()):
        raise UnusableInput("top needs a terminal; in a script, use headway check --server URL")
    document, fault = ask(server), None
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    with suppress(KeyboardInterrupt), _whole_screen():
        while True:
            _draw(screen(document, fault, shutil.get_terminal_size().lines))
            if _told_to_quit():
                return
            try:
                document, fault = ask(server), None
            except UnusableInput as error:
                fault = redact(str(error))


def screen(document: StatusDocument, fault: str | None, height: int) -> list[str]:
    """The tables give way to the sentences, which say more."""
    status = click.style(document.status, fg=COLOURS[document.status], bold=True)
    top = [f"Headway: {status} as of {document.at.astimezone():%H:%M:%S}. Press q to quit."]
    if fault:
        top.insert(0, click.style(f"STALE: {printable(fault)}", reverse=True, bold=True))
    sentences = list(sentence_lines(document))
    room = max(height - len(top) - 1 - len(sentences), height // 3)
    most = next((n for n in range(room, 1, -1) if _table_height(document, n) <= room), 1)
    lines = [*top, "", *table_lines(document, most), *sentences]
    if len(lines) > height:
        lines[height - 1 :] = [click.style("There is more: headway check shows all.", dim=True)]
    return lines


def _table_height(document: StatusDocument, most: int) -> int:
    sizes = [len(rows) for rows in (document.queues, document.crons) if rows]
    return sum(2 + min(size, most + 1) for size in sizes) - 1


def _draw(lines: list[str]) -> None:
    # Each line is written over the old one; clearing the screen first would flicker.
    text = "\n".join(_CLEAR_LINE + coloured(line) for line in lines)
    print(_HOME + text + _CLEAR_BELOW, end="", flush=True)


def _told_to_quit() -> bool:
    ready, _, _ = select.select([sys.stdin], [], [], EVERY_S)
    return bool(ready) and os.read(sys.stdin.fileno(), 64).lower()[:1] in (b"q", b"")


@contextmanager
def _whole_screen() -> Iterator[None]:
    settings = termios.tcgetattr(sys.stdin)
    tty.setcbreak(sys.stdin)
    print(_ENTER, end="", flush=True)
    try:
        yield
    finally:
        print(_LEAVE, end="", flush=True)
        termios.tcsetattr(sys.stdin, termios.TCSADRAIN, settings)
