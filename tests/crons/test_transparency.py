"""The same job, with Headway and without, must find and leave everything the same."""

import os
import pty
import re
import shlex
import signal
import subprocess
import sys
from contextlib import suppress

import pytest

from tests.crons.harness import PATCHES
from tests.support.processes import HEADWAY, environment
from tests.support.waiting import until

pytestmark = pytest.mark.slow

WRAPPER = [*HEADWAY, "run", "job", "--"]
OURS = re.compile(rb"(?m)^(HEADWAY_(CRON|RUN_ID|FENCE|PROGRESS)|_)=.*\n")

# No shell and no Python stands between the start of these and what they show.
SIGNALS = "$RUN grep -E '^(Sig(Ign|Blk|Pnd)|Umask)' /proc/self/status; echo $?"
ENVIRONMENT = "$RUN env; echo $?"
DESCRIPTORS = "$RUN sh -c 'ls /proc/$$/fd >&7'"
WORK = "$RUN sh -c 'cat; echo warning >&2; echo 1 > ${HEADWAY_PROGRESS:-/dev/null} && exit 7'"
WORK += " <<< data; echo $?"
WRITER = "$RUN sh -c 'for i in $(seq 300); do printf %100s x || e=$((e+1)); done; echo $e >&7'"


def starting(setup):
    """Shell words that exec the rest after some Python, as a service manager might."""
    code = f"import os, sys, signal as s; s.signal(13, 0); s.signal(25, 0); {setup}; "
    code = code.replace(", 0)", ", s.SIG_DFL)") + "os.execvp(sys.argv[1], sys.argv[1:])"
    return f"{sys.executable} -c {shlex.quote(code)} "


ORDINARY = {
    "environment": f"export ODD=$'\\xff\\n=' EMPTY=; env a.b=1 {ENVIRONMENT}",
    "no locale or home": f"unset LANG LC_ALL LC_CTYPE HOME; {ENVIRONMENT}",
    "the C locale": f"unset LC_ALL; export LC_CTYPE=C; {ENVIRONMENT}",
    "Latin-1 rows": "unset LANG LC_ALL LC_CTYPE; printf 'caf\\xe9\\ntea\\n' | $RUN grep .",
    "odd arguments": "$RUN printf '[%s]' '' --help $'\\xff' -- '$HOME'",
    "plain signals": f"umask 027; {SIGNALS}",
    "ignored signals": f"trap '' HUP INT QUIT PIPE XFSZ TSTP TERM; {SIGNALS}",
    "ignored children": starting("s.signal(s.SIGCHLD, s.SIG_IGN)") + SIGNALS,
    "blocked signals": starting("s.pthread_sigmask(s.SIG_BLOCK, [1, 15, 17])") + SIGNALS,
    "more descriptors": f"{DESCRIPTORS} 3</dev/null 9>lock",
    "closed streams": f"{DESCRIPTORS} <&- >&- 2>&-; $RUN sh -c 'echo lost' >&- 2>&-; echo $?",
    "files stay files": "$RUN stat -L -c %F /dev/fd/{0,1,2} </dev/null >log 2>&1; cat log",
    "a log in order": "rm -f log; $RUN sh -c 'echo 1; echo 2 >>log; echo 3' >>log 2>&1; cat log",
    "a full device": f"{WRITER} >/dev/full 2>&1; echo $?",
    "a limit on files": f"(trap '' XFSZ; ulimit -f 8; {WRITER} >log 2>&1; echo $?); wc -c log",
    "a reader that leaves": "$RUN yes 2>&1 | head -1; echo ${PIPESTATUS[0]}",
    "an early close": "rm -f seen; $RUN sh -c 'exec >&-; until [ -e seen ]; do sleep 0.1; done' "
    "| { cat; touch seen; }; echo $?",
    "setsid": "$RUN setsid sh -c 'sleep 0.2; exit 7'; echo $?",
    "a group's leader": "setsid -w $RUN sh -c 'kill -0 -$$; echo $?'",
    "no #!": "echo 'echo script' > script; chmod +x script; env $RUN ./script; echo $?",
    "death by a signal": "{ $RUN sh -c 'kill -USR1 $$'; echo $?; } 2>/dev/null",
    "a removed folder": f"mkdir gone; cd gone; rmdir ../gone; {WORK}",
}

# Each runs in a mount namespace of its own, and "bind" keeps a remount inside it.
READ_ONLY = "for m in /dev/shm /tmp /var/tmp $PWD; do mount --rbind $m $m; "
READ_ONLY += "mount -o remount,bind,ro $m; done; cd $PWD; touch file 2>&- && exit"
FULL = "mkdir -p full; mount -t tmpfs -o size=8k none full; head -c 8192 /dev/zero > full/filler"
NOBODY = "setpriv --reuid 65534 --regid 65534 --clear-groups"
IN_PYTHON = "import contextlib, sys, headway\n"
IN_PYTHON += "with headway.cron('job') if sys.argv[1:] else contextlib.nullcontext(): print('done')"
AS_ROOT = {
    "a read-only block": f"{READ_ONLY}; {sys.executable} -c {shlex.quote(IN_PYTHON)} $RUN",
    "read-only": f"{READ_ONLY}; {WORK.replace(' <<< data', ' </dev/null')}",
    "a full log": f"{FULL}; {WRITER} >>full/log 2>&1; echo $?",
    "a full state folder": f"{FULL}; export HEADWAY_STATE_DIR=$PWD/full; {WORK}; "
    "find full -name '*.draft'",
    "a dropped user": WORK.replace("$RUN", f"$RUN {NOBODY}"),
    "reopened by that user": f"$RUN {NOBODY} sh -c 'echo > /dev/stderr; echo $?' 2>/dev/null",
    "no /proc": f"mount -t tmpfs none /proc; unset LANG LC_ALL LC_CTYPE; {ENVIRONMENT}; {WORK}",
    "a container's first process": f"unshare -pf --mount-proc {WORK}",
}


def outcome(site, script, run, before=()):
    done = subprocess.run(
        [*before, "bash", "-c", f"exec 7>&1; RUN='{' '.join(run)}'; {script}"],
        cwd=site.folder,
        env=environment(**site.env()),
        stdin=subprocess.DEVNULL,
        capture_output=True,
        timeout=60,
    )
    return done.returncode, OURS.sub(b"", done.stdout), done.stderr


def compare(site, scripts, before=()):
    plain = {name: outcome(site, script, [], before) for name, script in scripts.items()}
    assert all(stdout for _, stdout, _ in plain.values())
    assert {
        name: outcome(site, script, WRAPPER, before) for name, script in scripts.items()
    } == plain
    assert len(site.runs()) >= len(scripts) and "running" not in site.states()


def test_a_wrapped_job_finds_and_leaves_the_same(site):
    site = site()
    compare(site, ORDINARY)
    with_option = [*HEADWAY, "run", "job", "--unreachable=run", "--"]
    for script in (ORDINARY[name] for name in ("no locale or home", "closed streams")):
        assert outcome(site, script, with_option) == outcome(site, script, [])


def test_the_same_on_hostile_hosts(site):
    if os.geteuid() or subprocess.run(["unshare", "-mpf", "true"]).returncode:
        pytest.skip("mounts and changes of user need root")
    site = site()
    compare(site, AS_ROOT, before=["unshare", "--mount", "--propagation", "private"])
    outcome(site, AS_ROOT["a dropped user"], WRAPPER)
    assert site.runs()[-1]["progress"] == "1"


# It and its child count the signals that they get until the file "over" appears.
COUNTER = """
import os, signal, sys, time
child = os.fork()
me = "job" if child else "child"
for number in (signal.SIGTERM, signal.SIGHUP):
    signal.signal(number, lambda number, _: os.write(2, f"{me} {number}\\n".encode()))
open(me, "w").write(str(os.getpid()))
while not os.path.exists("over"):
    time.sleep(0.02)
if child:
    os.wait()
    sys.exit(9)
"""


def test_a_signal_reaches_those_that_it_would_have_and_each_once(site):
    site = site()

    def shut_down(run, leads, send):
        for name in ("job", "child", "over"):
            (site.folder / name).unlink(missing_ok=True)
        # As under nohup, which does not keep a job from setting a handler.
        line = "trap '' HUP; " + ('exec "$@"' if leads else 'trap : TERM; "$@"; exit $?')
        process = site.spawn(
            "sh", "-c", line, "-", *run, sys.executable, "-c", COUNTER, env=site.env()
        )
        site.written("job", process), site.written("child", process)
        target = process.pid if leads else process.family()[0]
        # Stopped meanwhile, as on a busy machine a test cannot send as quickly as systemd does.
        os.kill(target, signal.SIGSTOP)
        send(process, target)
        os.kill(target, signal.SIGCONT)
        until(lambda: "job 15" in process.output(), what=process.output)
        # The wrapper passes signals on in order, so any second SIGTERM comes before this.
        os.kill(target, signal.SIGHUP)
        until(lambda: "job 1\n" in process.output(), what=process.output)
        (site.folder / "over").touch()
        return process.popen.wait(20), sorted(re.findall(r"(job|child) (\d+)", process.output()))

    def to_all(process, _):
        for pid in [process.pid, *process.family()]:
            with suppress(ProcessLookupError):
                os.kill(pid, signal.SIGTERM)

    senders = [
        lambda _, target: os.kill(target, signal.SIGTERM),
        lambda process, _: os.killpg(process.pid, signal.SIGTERM),
        to_all,
    ]
    for leads in (True, False):
        for send in senders:
            assert shut_down(WRAPPER, leads, send) == shut_down([], leads, send)


def test_a_job_keeps_its_terminal(site):
    site = site()
    job = "read line </dev/tty; [ -t 1 -a -t 2 ] && echo got $line; stty size <&2; exit 3"

    def on_terminal(run):
        ours, theirs = pty.openpty()
        os.write(ours, b"typed\n")
        status = subprocess.call(
            ["setsid", "--ctty", "--wait", *run, "sh", "-c", job],
            env=environment(**site.env()),
            timeout=60,
            **dict.fromkeys(("stdin", "stdout", "stderr"), theirs),
        )
        os.close(theirs)
        shown = b""
        with suppress(OSError):
            while data := os.read(ours, 1000):
                shown += data
        os.close(ours)
        return status, shown

    assert on_terminal(WRAPPER) == on_terminal([]) == (3, b"typed\r\ngot typed\r\n0 0\r\n")
    assert site.runs()[0]["output"] == "got typed\n0 0\n"


BLOCK = """
{patch}
import contextlib, os, signal, subprocess, sys, threading, headway
with headway.cron("job") if sys.argv[1:] else contextlib.nullcontext():
    subprocess.run("env; ls /proc/$$/fd; grep -E '^Sig(Ign|Blk)' /proc/self/status", shell=True)
    print(signal.pthread_sigmask(signal.SIG_BLOCK, []), threading.active_count(), flush=True)
    print(open(f"/proc/self/task/{{os.getpid()}}/children").read(), flush=True)
    if not os.fork():
        sys.exit(1)
    os.wait()
    # A thread of ours that took this signal would end the process.
    signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGUSR1])
    os.kill(os.getpid(), signal.SIGUSR1)
    print(signal.sigwait([signal.SIGUSR1]), signal.getsignal(signal.SIGTERM))
    sys.exit(7)
"""


def test_a_block_finds_and_leaves_the_same(site):
    site = site()
    for patch in PATCHES.values():
        (site.folder / "block.py").write_text(BLOCK.format(patch=patch))
        script = f"unset LANG LC_ALL HOME; {sys.executable} block.py $RUN <&-"
        plain = outcome(site, script, [])
        assert plain[0] == 7 and outcome(site, script, ["supervised"]) == plain
    assert [(run["state"], run["exit_code"]) for run in site.runs()] == [("failed", 7)] * 3
