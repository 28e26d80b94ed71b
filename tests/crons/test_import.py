import re
import shlex
import subprocess
import tomllib
from dataclasses import replace
from pathlib import Path

import pytest

from headway.config.load import load_config
from headway.crons.crontab import read_crontab
from tests.support.processes import HEADWAY, run_headway

SAMPLES = Path(__file__).with_name("samples")
PING = "https://ping.example.com/3f2b8c1e-0000-4000-8000-000000000000"


def imported(path, *options):
    return run_headway("cron", "import", path, "--timezone", "Europe/Prague", *options)


def read(text, system=False):
    return read_crontab(text, system=system, zone="UTC", headway="headway")


@pytest.mark.parametrize(
    ("command", "name"),
    [
        ("docker exec -t -u app web python manage.py reindex", "reindex"),
        ("docker compose -f /srv/c.yml run --rm web ./backup.sh", "backup"),
        ("docker system prune -af", "docker"),
        ("wget -qO- https://example.com/wp-cron.php?key=s3cret", "wp-cron"),
        ("curl https://example.com/cron/s3cret", "curl"),
        ("sudo -u www-data php /var/www/nextcloud/cron.php", "nextcloud-cron"),
    ],
)
def test_a_job_is_named_for_what_it_does_and_not_for_what_starts_it(command, name):
    assert [job.name for job in read(f"@daily {command}").jobs] == [name]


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
    assert (crons["backup"].per_host, crons["backup"].overlap) == (True, "allow")
    assert crons["sync"].grace == 3600
    assert crons["sync"].ping_id == "3f2b8c1e-0000-4000-8000-000000000000"
    assert "allow -- /bin/bash -c '/opt/shop/backup.sh --full' >/dev/null 2>&1" in done.stdout
    assert re.findall(r"line (\d+)", done.stderr) == ["11", "12", "12", "13"]
    assert "hunter2" not in done.stdout + done.stderr


def test_secrets_in_commands_stay_out_of_the_config(tmp_path):
    (tmp_path / "crontab").write_text(
        "@daily PGPASSWORD=s3cret pg_dump shop\n@daily mysqldump -u ann -ps3cret shop\n"
        "@daily curl https://example.com/cron?token=s3cret\n"
    )
    config = imported(tmp_path / "crontab").stdout
    assert ("s3cret" in config, config.count("--wrapped prints it whole")) == (False, 3)
    assert imported(tmp_path / "crontab", "--wrapped").stdout.count("s3cret") == 3


def test_a_system_crontab_keeps_its_users():
    done = imported(SAMPLES / "system.crontab")
    assert list(tomllib.loads(done.stdout)["crons"]) == ["cron-hourly", "feed"]
    assert re.search(r"^# @daily www-data .* headway run feed .*-- php /srv", done.stdout, re.M)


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
    assert [place[5:] for place, _ in crontab.messages] == list("13456789")
    assert "secret" not in str(crontab.messages)
    assert not read("0 3 * * * /bin/job", system=True).jobs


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
    line, *rest = re.split(r"(?<!\\)%", job.wrapped, maxsplit=1)
    assert shlex.split(line.replace(r"\%", "%"))[-3:] == ["/bin/sh", "-c", for_the_shell]
    assert "".join(rest) == as_input


def test_importing_again_wraps_nothing_twice():
    first = read("CRON_TZ=Asia/Tokyo\n0 3 * * * [ -e x ] && sleep 90 && /bin/backup")
    again = read(first.whole)
    assert again.jobs == [replace(first.jobs[0], wrapped=None)] and again.whole == first.whole
    assert (again.jobs[0].name, again.jobs[0].settings["timezone"]) == ("backup", "Asia/Tokyo")


@pytest.mark.parametrize(
    ("line", "settings"),
    [
        (r"@daily sleep $((RANDOM \% 600)); job", {"grace": "11m"}),
        (r"@daily sleep $[RANDOM\%60]m && job", {"grace": "61m"}),
        ("@daily perl -e 'sleep int(rand(3600))' && job", {"grace": "61m"}),
        ("@daily sleep $SPLAY; job", {"grace": "61m"}),
        ("@daily job; sleep 600; other", {"grace": None}),
        ("RANDOM_DELAY=30\n@daily job", {"grace": "31m"}),
        ("@every 90s job", {"every": "90s", "schedule": None}),
        ("*/5 * * * * ? * job", {"schedule": "*/5 * * * * ? *"}),
        (f"@daily job && curl {PING}", {"grace": "1h", "per_host": None}),
        (f"@daily [ -e x ] && job && curl {PING}", {"schedule": None}),
    ],
)
def test_a_line_gets_the_timing_that_it_needs(line, settings):
    (job,) = read(line).jobs
    assert {key: job.settings.get(key) for key in settings} == settings


@pytest.mark.parametrize(
    "command",
    [
        "check || repair",
        "job | grep -q OK",
        "! job",
        'out=$(job 2>&1) || echo "$out"',
        'out=$(job); [ -n "$out" ] && notify',
        'echo "$(job)" | mail root',
        "[ -f x ] && . ./job.sh",
        "a & b",
        "su app -c 'job | grep -v ok'",
        "if check; then job; fi",
        "for d in *; do [ -d $d ] && job $d; done",
        "job " + "x" * 980,
    ],
    ids=lambda command: command[:30],
)
def test_a_line_whose_result_is_in_doubt_is_left_alone_and_gets_no_table(command):
    crontab = read(f"@daily {command}\n")
    assert (crontab.jobs, crontab.whole) == ([], f"@daily {command}\n")
    assert "left unwrapped" in crontab.messages[0][1]


def test_the_wrapped_crontab_keeps_every_other_line(tmp_path):
    (tmp_path / "tab").write_bytes(b"# caf\xe9\nA=1\n\n@daily job\n61 * * * * bad")
    command = [*HEADWAY, "cron", "import", "--wrapped", tmp_path / "tab"]
    lines = subprocess.run(command, capture_output=True).stdout.split(b"\n")
    assert b" run job " in lines.pop(3)
    assert lines == [b"# caf\xe9", b"A=1", b"", b"61 * * * * bad", b""]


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
