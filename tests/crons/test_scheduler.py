import signal

import pytest

from tests.support.processes import HEADWAY
from tests.support.waiting import until

pytestmark = pytest.mark.slow


def scheduler(site, host, **env):
    # It finds the server through the config.
    env |= {"HEADWAY_STATE_DIR": site.env(host)["HEADWAY_STATE_DIR"]}
    return site.spawn(*HEADWAY, "scheduler", "-c", site.monitor.config, env=env)


def test_each_slot_runs_once_however_many_hosts_schedule_it(site, postgres):
    site = site(
        '[crons.job]\nevery = "1s"\noverlap = "allow"\nunreachable = "skip"\n'
        # The wrapper's own command line says which slot this is.
        """command = "grep -ao 'slot=[0-9][0-9.]*' /proc/$PPID/cmdline >> ran"\n""",
        store=postgres.new_database(),
    )
    hosts = [scheduler(site, host) for host in "abc"]
    until(lambda: sum(host.output().count("another scheduler") for host in hosts) >= 6, 60)
    for host in hosts:
        host.popen.terminate()
    assert [host.popen.wait(20) for host in hosts] == [0, 0, 0]
    slots = (site.folder / "ran").read_text().split()
    assert len(slots) == len(set(slots)) == site.states().count("succeeded") >= 3


def test_stopping_waits_for_a_run_and_a_second_signal_ends_it(site):
    site = site('[crons.job]\nevery = "1s"\ncommand = "echo $LC_CTYPE > up; sleep 300"\n')
    host = scheduler(site, "a", LC_ALL="", LC_CTYPE="C")
    assert site.written("up", host) == "C\n"
    host.popen.terminate()
    until(lambda: "waiting for the runs" in host.output())
    assert site.cron()["running"]
    assert host.stop(signal.SIGINT) == 0
    assert "killed" in site.states()


def test_a_cron_that_nothing_starts_is_missed_on_time(site):
    site = site('[crons.job]\nevery = "1s"\ngrace = "0.5s"\n')
    until(lambda: site.cron()["cause"] == "missed")
    assert "job: critical. The run due" in site.headway("cron", "list").stdout
    refused = site.headway("scheduler", "-c", site.monitor.config)
    assert refused.returncode == 3 and "no cron has a command" in refused.stderr
