import re
import shlex
import tomllib
from pathlib import Path

import pytest

from headway.config.load import load_config
from headway.crons.crontab import read_crontab
from tests.support.processes import run_headway

SAMPLES = Path(__file__).with_name("samples")


def imported(path, *options):
    return run_headway("cron", "import", path, "--timezone", "Europe/Prague", *options)


def read(text, system=False):
    return read_crontab(text, system=system, zone="UTC", headway="headway")


def test_a_users_crontab_becomes_a_config_that_loads(tmp_path):
    done = imported(SAMPLES / "user.crontab")
    (tmp_path / "headway.toml").write_text(done.stdout)
    crons = load_config(tmp_path / "headway.toml").crons
    assert {name: cron.schedule for name, cron in crons.items()} == {
        "backup": "0 3 * * *",
        "send_reminders": "*/10 8-18 * * mon-fri",
        "rotate-the-caf-s-logs": "@weekly",
        "backup-2": "30 4 1 * *",
        "sync": "5 * * * *",
        "warm-cache": None,
    }
    assert crons["backup"].timezone == "Europe/Prague"
    assert crons["sync"].ping_id == "3f2b8c1e-0000-4000-8000-000000000000"
    assert "run backup -- /bin/bash -c '/opt/shop/backup.sh --full >/dev/null 2>&1'" in done.stdout
    assert re.findall(r"line (\d+)", done.stderr) == ["11", "12", "13"]
    assert "hunter2" not in done.stdout + done.stderr


def test_a_system_crontab_keeps_its_users():
    done = imported(SAMPLES / "system.crontab")
    assert list(tomllib.loads(done.stdout)["crons"]) == ["cron-hourly", "feed"]
    assert re.search(r"^# @daily www-data \S+ -m headway run feed -- /bin/sh", done.stdout, re.M)


def test_a_file_saved_on_windows_reads_the_same(tmp_path):
    text = (SAMPLES / "user.crontab").read_text().replace(" * ", "\t*  ").rstrip()
    (tmp_path / "saved").write_text(text, encoding="utf-8-sig", newline="\r\n")
    assert imported(tmp_path / "saved").stdout == imported(SAMPLES / "user.crontab").stdout


def test_bad_lines_are_reported_by_number_and_the_rest_is_imported():
    crontab = read(
        "61 * * * * a\n0 3 * * * good\n0 3 * * *\nexport A=1\n0 0 3 * * * six\n"
        f"CRON_TZ=Mars/Base\n0 3 * * * caf\ufffd\n@daily {'x' * 20_000}\n0 3 * * token=secret a\n"
    )
    assert [job.name for job in crontab.jobs] == ["good"]
    assert [number for number, _ in crontab.faults] == [1, 3, 4, 5, 6, 7, 8, 9]
    assert "secret" not in str(crontab.faults)
    assert read("0 3 * * * /bin/job", system=True).faults


@pytest.mark.parametrize(
    ("command", "for_the_shell", "as_input"),
    [
        ("""echo 'a  b' "$X" # not a comment""", """echo 'a  b' "$X" # not a comment""", ""),
        (r"date +\%F", "date +%F", ""),
        ("mail ops%Hello,%bye", "mail ops", "Hello,%bye"),
        ("A=1 job", "A=1 job", ""),
    ],
)
def test_a_wrapped_line_runs_the_same_command(command, for_the_shell, as_input):
    (job,) = read(f"@daily {command}").jobs
    line, *rest = re.split(r"(?<!\\)%", job.line, maxsplit=1)
    assert shlex.split(line.replace(r"\%", "%"))[-3:] == ["/bin/sh", "-c", for_the_shell]
    assert "".join(rest) == as_input


def test_importing_again_wraps_nothing_twice():
    first = read("CRON_TZ=Asia/Tokyo\n0 3 * * * /bin/backup")
    (again,) = read(f"CRON_TZ=Asia/Tokyo\n{first.jobs[0].line}").jobs
    assert (again.name, again.settings["timezone"], again.line) == ("backup", "Asia/Tokyo", None)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (None, "cannot be read"),
        (b"# nothing\n", "no job"),
        ("@daily job\n".encode("utf-16"), "save it as UTF-8"),
        (b"#" * 1_000_001, "limit of 1 MB"),
    ],
    ids=["absent", "empty", "utf-16", "huge"],
)
def test_an_unusable_file_is_refused(tmp_path, content, message):
    if content:
        (tmp_path / "crontab").write_bytes(content)
    done = imported(tmp_path / "crontab")
    assert (done.returncode, done.stdout) == (3, "") and message in done.stderr
