"""`headway run` as a shell sees it."""

import os
import pty
import signal
import stat
import subprocess
from pathlib import Path

import pytest

from tests.crons.harness import FAST, alive
from tests.support.processes import HEADWAY, environment, free_port
from tests.support.waiting import until

pytestmark = pytest.mark.slow


def shell(site, line, **options):
    """Run a shell line in which `run` is `headway run job --`."""
    script = f'run() {{ {" ".join(HEADWAY)} run job -- "$@"; }}; {line}'
    env = environment(**site.env())
    return subprocess.run(
        ["bash", "-c", script], cwd=site.folder, env=env, capture_output=True, timeout=60, **options
    )


def test_streams_and_status_pass_through(site):
    site = site()
    data = bytes(range(256)) * 8000
    done = shell(site, "run sh -c 'cat; echo last >&2; exit 42'", input=data)
    assert (done.returncode, done.stdout, done.stderr) == (42, data, b"last\n")
    (run,) = site.runs()
    assert (run["state"], run["exit_code"], run["output"]) == ("failed", 42, "last\n")
    assert (site.cron()["status"], site.cron()["cause"]) == ("critical", "failed")

    mixed = shell(site, "run sh -c 'for i in 1 2 3; do echo o$i; echo e$i >&2; done' 2>&1")
    assert mixed.stdout.split() == [b"o1", b"e1", b"o2", b"e2", b"o3", b"e3"]
    assert shell(site, "run yes | head -1; echo ${PIPESTATUS[0]}").stdout == b"y\n141\n"
    assert shell(site, "run sh -c 'echo extra >&3' 3>&1").stdout == b"extra\n"
    assert shell(site, "run echo --help -- '$HOME'").stdout == b"--help -- $HOME\n"
    assert shell(site, "run sh -c 'echo $HEADWAY_CRON $HEADWAY_FENCE'").stdout == b"job 6\n"

    assert shell(site, f"trap '' CHLD; exec {' '.join(HEADWAY)} run job -- false").returncode == 1

    missing = shell(site, "run no-such-program")
    assert missing.returncode == 127 and b"cannot run no-such-program" in missing.stderr
    assert shell(site, "run /").returncode == 126
    assert site.states()[-2:] == ["failed", "failed"]

    ours, theirs = pty.openpty()
    os.write(ours, b"typed\n")
    assert shell(site, "run head -1", stdin=theirs).stdout == b"typed\n"
    os.close(ours), os.close(theirs)


def test_signals_pass_through_and_a_death_is_reported_at_once(site):
    site = site()
    trapping = site.begin("trap 'exit 9' TERM; echo up > up; while :; do sleep 0.1; done")
    site.written("up")
    assert trapping.stop(signal.SIGTERM) == 9

    doomed = site.begin("sleep 300 & echo $$ $! > pids; wait")
    child, grandchild = map(int, site.written("pids").split())
    os.kill(child, signal.SIGKILL)
    assert doomed.popen.wait(20) == 137
    assert site.states() == ["failed", "killed"]
    assert "signal 9" in site.runs()[1]["reason"]
    until(lambda: not alive(grandchild))


@pytest.mark.parametrize("caller", ['exec "$@"', '"$@"; sleep 300'], ids=["leads", "shares"])
def test_nothing_outlives_a_wrapper_killed_with_9_but_its_caller(site, caller):
    site = site()
    job = "(sleep 300 & echo $! > orphan); env -i timeout 300 sleep 300 & "
    job += "echo $PPID $$ $! $(cat orphan) $HEADWAY_PROGRESS > pids; wait"
    command = [*HEADWAY, "run", "job", "--", "sh", "-c", job]
    process = site.spawn("sh", "-c", caller, "-", *command, env=site.env())
    wrapper, *pids, progress = site.written("pids").split()
    os.kill(int(wrapper), signal.SIGKILL)
    until(lambda: not any(map(alive, pids)) and not Path(progress).parent.exists())
    assert alive(process.pid) == (process.pid != int(wrapper))


def test_output_says_what_is_kept(site):
    site = site('[crons.all]\noutput = "all"\n[crons.none]\noutput = "none"\n')
    job = "sh -c 'echo rows; echo note >&2'"
    for name, redirection, kept in [
        ("job", "> dump", "note\n"),
        ("job", "> dump 2> log", "note\n"),
        ("job", ">> log 2>&1", "rows\nnote\n"),
        ("job", "> /dev/null 2>&1", "rows\nnote\n"),
        ("all", "> dump", "rows\nnote\n"),
        ("none", "2>&1", None),
    ]:
        shell(site, f"{' '.join(HEADWAY)} run {name} -- {job} {redirection}")
        assert site.runs(name)[-1]["output"] == kept, (name, redirection)
    assert (site.folder / "dump").read_text() == "rows\n"
    # Standard output is the caller's own pipe, not one of ours.
    assert len(set(shell(site, "(readlink /dev/fd/1; run readlink /dev/fd/1)").stdout.split())) == 1


def test_secrets_are_masked_at_the_cuts_and_state_is_private(site):
    site = site()
    job = "echo Bearer hunter2hunter2 >&2; printf '%9990s' done >&2; "
    job += "printf 'at%186s://app:hunter2hunter2@db' pg > $HEADWAY_PROGRESS"
    site.run(job, umask=0)
    (run,) = site.runs()
    assert run["output"].endswith("done") and "ter2" not in run["output"]
    assert run["progress"].endswith("pg://app:***@d")
    site.monitor.kill()
    site.run(job, umask=0)
    state = list((site.folder / "hosts" / "a").rglob("*"))
    assert {".lock", ".terms", ".result"} <= {path.suffix for path in state}
    assert {stat.S_IMODE(path.stat().st_mode) & 0o077 for path in state} == {0}


def test_what_a_command_leaves_in_the_background_lives_on_and_is_not_waited_for(site):
    site = site()
    wrapper = site.begin("(until [ -e over ]; do sleep 0.1; done; echo from the background) &")
    assert wrapper.popen.wait(20) == 0
    (site.folder / "over").touch()
    until(lambda: wrapper.output() == "from the background\n")


def test_timeouts_end_the_whole_group(site):
    site = site(
        f'[crons.job]\nmax_runtime = "1s"\n[crons.deaf]\nmax_runtime = "1s"\n'
        f'[crons.stuck]\n{FAST}progress_timeout = "2s"\n'
    )
    slow = site.begin("echo begun; sleep 300 & echo $! > pid; wait")
    deaf = site.begin("trap '' TERM; sleep 300 & echo $! > deaf; wait", "deaf")
    steps = 'for i in $(seq 12); do echo "$i of 20" > "$HEADWAY_PROGRESS"; sleep 0.25; done'
    stuck = site.begin(f"echo $HEADWAY_PROGRESS > file; {steps}; sleep 300", "stuck")
    assert [run.popen.wait(30) for run in (slow, deaf, stuck)] == [124] * 3
    until(lambda: not alive(int(site.written("pid"))) and not alive(int(site.written("deaf"))))
    assert [(r["state"], r["output"]) for r in site.runs()] == [("timed_out", "begun\n")]
    assert [(r["state"], r["progress"]) for r in site.runs("stuck")] == [("timed_out", "12 of 20")]
    assert not Path(site.written("file").strip()).parent.exists()


def test_a_wrong_token_is_loud_and_loses_nothing(site):
    site = site(env={"HEADWAY_TOKEN": "right"})
    wrong = site.env(HEADWAY_TOKEN="wrong")
    done = site.run("echo worked", env=wrong)
    assert (done.returncode, done.stdout) == (0, "worked\n")
    assert "refused the start (a token is needed" in done.stderr
    careful = site.headway("run", "job", "--unreachable", "skip", "--", "echo", "no", env=wrong)
    assert (careful.returncode, careful.stdout) == (3, "")
    right = site.env(HEADWAY_TOKEN="right")
    site.run(env=right)
    history = site.headway("cron", "history", "job", env=right).stdout.splitlines()[1:]
    assert [line.split()[3] for line in history] == ["succeeded", "skipped", "succeeded"]


def test_settings_and_the_lock_hold_while_headway_is_down(site):
    site = site('[crons.careful]\nunreachable = "skip"\n[crons.short]\nmax_runtime = "0.5s"\n')
    for name in ("careful", "short"):
        site.run(name=name)
    site.hold("first")
    site.monitor.kill()
    skipped = site.run("echo ran", name="careful")
    assert (skipped.returncode, skipped.stdout) == (0, "") and "skipped" in skipped.stderr
    assert site.run("sleep 300", name="short").returncode == 124
    elsewhere = site.env(HEADWAY_URL=f"http://127.0.0.1:{free_port()}")
    assert site.run("echo ran", env=elsewhere).stdout == ""


def test_a_job_runs_with_no_server_and_no_state_folder(site):
    site = site()
    site.monitor.kill()
    (site.folder / "file").touch()
    done = site.run("echo worked", env=site.env(HEADWAY_STATE_DIR=site.folder / "file"))
    assert (done.returncode, done.stdout) == (0, "worked\n")
    assert "no local lock" in done.stderr and "could not be kept" in done.stderr

    for words in (["bad name", "--", "true"], ["job"], ["job", "--"]):
        refused = site.headway("run", *words)
        assert refused.returncode == 3 and "Traceback" not in refused.stderr
    imports = site.run(env=site.env(PYTHONPROFILEIMPORTTIME=1)).stderr
    assert "wrapper" in imports and not any(
        f" {n}\n" in imports for n in ("click", "redis", "msgspec")
    )
