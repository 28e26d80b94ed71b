"""Each imported line, run as cron would, beside the original."""

import os
import re
import shlex
import subprocess
from concurrent.futures import ThreadPoolExecutor

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from headway.crons.crontab import read_crontab
from tests.support.processes import HEADWAY

pytestmark = pytest.mark.slow

PROGRAMS = {
    "good": 'echo "all done $*"',
    "bad": "echo out; echo disk full >&2; exit 3",
    "copy": "cat",
    "lib.sh": "own() { good own; bad; }; X=set",
}
OK, FAILED, NOT_DUE = "succeeded", "failed", None
LINES = {
    'good | grep -v "all done" >> log': OK,
    'bad 2>&1 | grep -v "all done" >> log': FAILED,
    "bad >> log 2>&1": FAILED,
    "cd sub && A=$HOME bad 2>> log > data": FAILED,
    "good >> log 2>&1 && bad >> log 2>&1": FAILED,
    "good && bad >> log 2>&1": FAILED,
    "bad | copy > data": FAILED,
    "good | stdbuf -oL grep -v done | copy; good": OK,
    "bad; good": FAILED,
    "bad || echo sorry $?": FAILED,
    "bad; rm -f lock": FAILED,
    "yes | head -1": OK,
    "grep absent /dev/null | cat": OK,
    r'[ "$(date +\%u)" = 8 ] && good': NOT_DUE,
    r'[ "$(date +\%u)" != 8 ] && bad > data': FAILED,
    "test -d sub || { cd / && good; }": NOT_DUE,
    "[ -d absent ] || exit 0; good > data": NOT_DUE,
    "if [ -d absent ]; then good; fi": NOT_DUE,
    "good && [ -d absent ] && bad": OK,
    "Y='a  b'; good $Y \"$Y\"": OK,
    ". ../bin/lib.sh; own >> log 2>&1": FAILED,
    "sh -c 'cd sub && bad 2>&1 | grep -v done'": FAILED,
    "flock -n lock bad": FAILED,
    "flock lock flock -n other good": OK,
    "copy > data%first%second": OK,
}


def as_cron(command, folder, env):
    """Return all that the line leaves behind."""
    (folder / "sub").mkdir(parents=True)
    head, *lines = (part.replace(r"\%", "%") for part in re.split(r"(?<!\\)%", command))
    env = {"PATH": f"{folder.parent}/bin:/usr/bin:/bin", "HOME": "/", **env}
    done = subprocess.run(
        ["/bin/sh", "-c", head],
        input="".join(f"{line}\n" for line in lines),
        cwd=folder,
        env=env,
        capture_output=True,
        text=True,
        timeout=60,
    )
    files = {p.relative_to(folder): p.read_text() for p in folder.rglob("*") if p.is_file()}
    return done.returncode, done.stdout, done.stderr, files


def install(folder, **programs):
    (folder / "bin").mkdir()
    for name, script in (PROGRAMS | programs).items():
        (folder / "bin" / name).write_text(f"#!/bin/sh\n{script}\n")
        (folder / "bin" / name).chmod(0o755)


def imported(lines, headway):
    text = "".join(f"* * * * * {line}\n" for line in lines)
    return read_crontab(text, system=False, zone="UTC", headway=headway).jobs


def test_a_wrapped_line_does_the_same_and_reports_the_jobs_result(site, tmp_path):
    site = site()
    install(tmp_path)

    def compare(line, job):
        plain = as_cron(line, tmp_path / f"{job.name}.plain", {})
        assert as_cron(job.wrapped[10:], tmp_path / job.name, site.env()) == plain, line
        runs = site.runs(job.name)
        assert [run["state"] for run in runs] == list(filter(None, [LINES[line]])), line
        if LINES[line] == FAILED:
            assert runs[0]["exit_code"] == 3 and "disk full" in runs[0]["output"], line
        assert site.cron(job.name)["status"] == ("critical" if LINES[line] == FAILED else "ok")

    jobs = imported(LINES, shlex.join(HEADWAY))
    assert len(jobs) == len(LINES)
    with ThreadPoolExecutor(2) as pool:
        list(pool.map(compare, LINES, jobs))


def test_one_crontab_runs_on_every_host_and_beside_itself(site, tmp_path):
    if os.geteuid() or subprocess.run(["unshare", "--uts", "true"]).returncode:
        pytest.skip("a host name of its own needs root")
    site = site()
    install(tmp_path, meet="echo >> ../met; until [ $(wc -l < ../met) = 3 ]; do sleep 0.1; done")
    (job,) = imported(["meet"], shlex.join(HEADWAY))

    def on(number, host):
        script = shlex.quote(f"hostname {host}; {job.wrapped[10:]}")
        return as_cron(f"unshare --uts sh -c {script}", tmp_path / str(number), site.env(host))[0]

    with ThreadPoolExecutor(3) as pool:
        assert list(pool.map(on, range(3), "aab")) == [0, 0, 0]
    assert sorted((run["host"], run["state"]) for run in site.runs("meet")) == [
        (host, OK) for host in "aab"
    ]


STEPS = st.sampled_from(
    [
        *["good", "bad", "good $X >> log", "bad 2> log", "[ -d sub ]", "[ -d absent ]", "X=1"],
        *["cd sub", "echo $?", "true", "exit", "bad | copy", "good | grep -v done", "set -e"],
        *["(cd sub; bad)", "{ good; bad; } > data", "if [ -d absent ]; then good; else bad; fi"],
        *["sh -c 'bad; good'", "flock -n lock good", ". ../bin/lib.sh", "! [ -d sub ]"],
    ]
)
# It stands in for the wrapper, which would take a hundred times as long.
STAND_IN = """for word; do shift; case $word in --not-due) exit;; --) break;; esac; done
HEADWAY_FAILURE=/dev/null exec "$@" """


@settings(derandomize=True, deadline=None, database=None, max_examples=150)
@given(st.lists(st.tuples(st.sampled_from([" && ", " || ", "; "]), STEPS), min_size=2, max_size=5))
def test_no_way_to_combine_steps_changes_what_a_line_does(tmp_path_factory, steps):
    line = "".join(word for step in steps for word in step).lstrip(" &|;")
    for job in imported([line], "headway"):
        folder = tmp_path_factory.mktemp("line")
        install(folder, headway=STAND_IN)
        plain, wrapped = (
            as_cron(line, folder / "a", {}),
            as_cron(job.wrapped[10:], folder / "b", {}),
        )
        # The shell's own complaints name it, and its line.
        assert (wrapped[:2], wrapped[3]) == (plain[:2], plain[3]), job.wrapped
        assert wrapped[2].count("disk full") == plain[2].count("disk full")
