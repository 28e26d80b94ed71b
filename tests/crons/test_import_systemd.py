import shutil
import subprocess
import tomllib
from collections import defaultdict
from pathlib import Path

import pytest

from headway.crons.importing.jobs import Names
from headway.crons.importing.systemd import read_timers
from headway.crons.importing.unit_files import Unit, read_units
from tests.support.processes import run_headway
from tests.support.servers import program

SAMPLES = Path(__file__).with_name("samples")


def read(timer="OnCalendar=daily", service="", unit=""):
    """As `systemctl cat` prints it, with `service` as a drop-in."""
    units = defaultdict(Unit)
    text = f"# /etc/a.timer\n[Timer]\n{timer}\n# /etc/a.service\n[Unit]\n{unit}\n[Service]\n"
    text += f"ExecStart=/bin/job\n# /etc/a.service.d/more.conf\n[Service]\n{service}"
    read_units(text, "job", units)
    return read_timers(units, zone="UTC", headway="headway", names=Names())


@pytest.mark.slow
def test_a_timer_becomes_a_table_and_a_drop_in_that_systemd_accepts(tmp_path):
    for name in ("backup.timer", "backup.service"):
        shutil.copy(SAMPLES / name, tmp_path)
    command = ["cron", "import", "--timezone=Asia/Tokyo", tmp_path / "backup.timer"]
    crons = tomllib.loads(run_headway(*command).stdout)["crons"]
    assert crons["backup"] == {
        "schedule": "Mon..Fri 03:00; Sun 05:00 UTC",
        "timezone": "Asia/Tokyo",
        "grace": "92m",
        "max_runtime": "2h",
        "per_host": True,
    }
    drop_in = run_headway(*command, "--wrapped").stdout
    assert "\nExecStart=\nExecStart=-/" in drop_in
    assert drop_in.endswith('=24 --ok-status=75 -- /bin/echo --to "cold storage" --skip %L\n')
    (tmp_path / "backup.service.d").mkdir()
    (tmp_path / "backup.service.d/headway.conf").write_text(drop_in)
    verify = [program("systemd-analyze"), "verify", tmp_path / "backup.service"]
    assert subprocess.run(verify, capture_output=True).returncode == 0
    again = run_headway(*command).stdout
    assert "needs no wrapping" in again and tomllib.loads(again)["crons"] == crons


@pytest.mark.parametrize(
    ("parts", "settings"),
    [
        (
            {"timer": "OnBootSec=5min\nOnUnitActiveSec=900\nAccuracySec=1s"},
            {"every": "15m", "grace": "61s"},
        ),
        ({"timer": "OnCalendar=daily\nOnCalendar=\nOnCalendar=weekly"}, {"schedule": "weekly"}),
        ({"timer": "OnBootSec=5min"}, {"schedule": None, "every": None}),
        ({"unit": "ConditionPathExists=/srv/todo"}, {"schedule": None}),
        ({"unit": "ConditionACPower=true"}, {"schedule": "daily"}),
        ({"timer": "OnCalendar=daily\nUnit=b.service"}, {"schedule": "daily"}),
        ({"service": "RuntimeMaxSec=1w"}, {"max_runtime": "7d"}),
        ({"service": "Type=oneshot\nTimeoutStartSec=infinity"}, {"max_runtime": None}),
        ({"service": "RestrictAddressFamilies=AF_UNIX AF_INET"}, {"schedule": "daily"}),
    ],
)
def test_a_timers_settings_carry_over(parts, settings):
    (job,) = read(**parts).jobs
    assert {key: job.settings.get(key) for key in settings} == settings


def test_each_command_of_a_service_is_a_cron():
    first, second = read(service="Type=oneshot\nExecStart=+/bin/tidy").jobs
    assert first.wrapped.endswith("ExecStart=+headway run a-2 --per-host -- /bin/tidy")
    assert "schedule" in first.settings and "schedule" not in second.settings


@pytest.mark.parametrize(
    ("parts", "named"),
    [
        ({"timer": "OnCalendar=Mon 25:00"}, "OnCalendar"),
        ({"timer": "OnClockChange=yes"}, "neither OnCalendar"),
        ({"timer": "OnUnitActiveSec=soon"}, "OnUnitActiveSec"),
        ({"service": "Type=notify"}, "Type=notify"),
        ({"service": "PrivateNetwork=yes"}, "PrivateNetwork"),
        ({"service": "RestrictAddressFamilies=AF_UNIX"}, "RestrictAddressFamilies"),
        ({"service": "SystemCallFilter=~@network-io"}, "SystemCallFilter"),
        ({"service": "ExecStart=@/bin/job name"}, 'prefix "@"'),
        ({"service": "ExecStart=/bin/a ; /bin/b"}, "several commands"),
        ({"service": "ExecStart="}, "no ExecStart"),
    ],
)
def test_what_cannot_be_expressed_is_refused_by_name(parts, named):
    imported = read(**parts)
    assert not imported.jobs and named in imported.messages[0][1]
