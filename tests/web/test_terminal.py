import os
import pty
import select
import subprocess
import termios
import time
from contextlib import contextmanager

import click
import pytest

from headway.cli.report import sentence_lines, table_lines
from headway.cli.top import screen
from headway.engine.verdict import unreadable
from headway.model.cron_status import CronStatus
from headway.model.status import Verdicts
from headway.monitor.document import status_document
from tests.support.processes import HEADWAY, environment, run_headway
from tests.support.waiting import until
from tests.web.stage import SHOP, broken, healthy

RED = "\x1b[31m"


def document_of(*queues, crons=()):
    return status_document([Verdicts(SHOP, queues, time.time() + 60)], list(crons), time.time())


def plain(lines):
    return [click.unstyle(line) for line in lines]


@contextmanager
def terminal(*args, **env):
    """Yields the process, the terminal's end, and a function that waits for some output."""
    ours, theirs = pty.openpty()
    streams = dict.fromkeys(("stdin", "stdout", "stderr"), theirs)
    process = subprocess.Popen(
        [*HEADWAY, *args], env=environment(**{"NO_COLOR": "", **env}), **streams
    )
    output = bytearray()

    def shows(text):
        def has_come():
            while select.select([ours], [], [], 0)[0]:
                output.extend(os.read(ours, 65536))
            return text.encode() in output

        until(has_come, 30, output.decode)
        return output.decode()

    try:
        yield process, ours, shows
    finally:
        process.kill()
        process.wait()
        os.close(ours)
        os.close(theirs)


def test_columns_line_up_and_a_name_cannot_steer_the_terminal():
    rates = {"arrivals_per_min": 120, "arrivals_is": "estimate"}
    lines = plain(table_lines(document_of(broken("mail", **rates), healthy("郵便\x1b[2J"))))
    assert lines == [
        "QUEUE             STATUS    CAUSE    PENDING  OLDEST  RUNNING  RETRYING  DEAD  IN/MIN  "
        "DONE/MIN  WORKERS",
        "shop/mail         critical  stalled      120  40 min        0         0     0    ~120  "
        "       ?        ?",
        "shop/郵便\\x1b[2J  ok        idle           0       -        0         0     0       ?  "
        "       ?        ?",
    ]


def test_sentences_come_worst_first_with_advice_and_once_for_a_source():
    cron = CronStatus(name="nightly", status="critical", summary="It failed.", advice="Read it.")
    unread = [unreadable(f"shop/u{n}", "refused") for n in range(3)]
    document = document_of(broken("sms", "warning"), healthy("ok"), *unread, crons=[cron])
    assert list(filter(None, plain(sentence_lines(document)))) == [
        "cron/nightly: critical.",
        "  It failed. Read it.",
        "shop/sms: warning.",
        "  Nothing starts on sms. Restart the workers.",
        "shop/u0 and 2 more: unknown.",
        "  Headway cannot read this queue: refused.",
    ]


@pytest.mark.parametrize("height", [3, 12, 24, 60])
def test_top_fits_a_thousand_queues_and_keeps_the_sentence(height):
    lines = plain(screen(document_of(*map(healthy, range(999)), broken("mail")), None, height))
    assert len(lines) == height
    assert height == 3 or lines[-1] == "  Nothing starts on mail. Restart the workers."


@pytest.mark.slow
def test_check_is_coloured_only_on_a_terminal_that_wants_it(stage):
    stage.show(broken("mail"))
    check = "check", "--server", stage.url
    assert "\x1b" not in run_headway(*check).stdout
    with terminal(*check) as (_, _, shows):
        assert RED in shows("Restart the workers.")
    with terminal(*check, NO_COLOR="1", COLUMNS=50) as (_, _, shows):
        output = shows("workers.")
    assert "\x1b" not in output
    assert output.splitlines()[1] == "shop/mail  critical  stalled      120  40 min"


@pytest.mark.slow
def test_top_follows_the_server_owns_up_when_stale_and_restores_the_terminal(stage):
    stage.show(healthy("mail"))
    assert "needs a terminal" in run_headway("top", "--server", stage.url).stderr
    with terminal("top", HEADWAY_URL=stage.url) as (process, keyboard, shows):
        assert RED not in shows("idle")
        stage.show(broken("mail"))
        assert RED in shows("Restart the workers.")
        stage.stop()
        shows("STALE")
        os.write(keyboard, b"q")
        assert shows("\x1b[?1049l").endswith("\x1b[?25h\x1b[?1049l")
        assert process.wait(20) == 0
        assert termios.tcgetattr(keyboard)[3] & termios.ECHO
