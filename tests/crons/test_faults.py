"""Crashes, freezes and outages, with real processes, a real Redis and both stores."""

import signal
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import pytest

from tests.crons.harness import DEAD_AFTER, FAST, alive, at
from tests.support.waiting import throughout, until

pytestmark = pytest.mark.slow

CRONS = "".join(f"[crons.{name}]\n{FAST}" for name in ("job", "doomed", "direct"))


@pytest.fixture
def full(site, store_url, redis_server):
    return site(CRONS, store=store_url, server=f'redis = "{redis_server.url}"')


def crash_and_recover(site):
    run = site.hold("first")
    until(lambda: site.runs()[0]["last_beat_at"] != site.runs()[0]["started_at"])
    run.kill()
    site.reaches("killed")
    (killed,) = site.runs()
    assert DEAD_AFTER <= at(killed["finished_at"]) - at(killed["last_beat_at"]) < DEAD_AFTER + 1
    assert site.monitor.request("/health/crons/job")[0] == 503
    assert site.run().returncode == 0
    site.reaches("killed", "succeeded")
    assert site.monitor.request("/health/crons/job")[0] == 200


def test_a_crashed_run_is_killed_at_its_deadline_and_the_next_succeeds(full):
    crash_and_recover(full)


def test_the_same_without_redis(site):
    crash_and_recover(site(CRONS))


def test_a_frozen_run_that_wakes_after_a_newer_one_began_is_stopped(full):
    old = full.hold("old")
    old.signal_all(signal.SIGSTOP)
    full.reaches("killed")
    new = full.hold("new")
    old.signal_all(signal.SIGCONT)
    assert old.popen.wait(20) == 125
    assert not alive(old.child) and not (full.folder / "old.worked").exists()
    assert full.states() == ["killed", "running"]
    full.release("new")
    assert new.popen.wait(20) == 0
    full.reaches("killed", "succeeded")


def test_a_frozen_run_with_no_successor_holds_its_cron_again_and_may_finish(site):
    site = site(CRONS)
    run = site.hold("only")
    run.signal_all(signal.SIGSTOP)
    site.reaches("killed")
    run.signal_all(signal.SIGCONT)
    until(lambda: site.cron()["running"])
    assert "skipped" in site.run("touch doubled", env=site.env(host="b")).stderr
    assert alive(run.child) and not (site.folder / "doubled").exists()
    site.release("only")
    assert run.popen.wait(20) == 0
    assert site.states() == ["killed", "skipped"]
    assert site.runs()[0]["late_result"]["state"] == "succeeded"


def test_a_retry_from_another_host_does_the_work_of_a_run_killed_with_9(site):
    site = site('[crons.job]\nbeat = "1s"\ndead_after = "4s"\n')
    site.hold("first").kill()
    retry = site.run("echo worked", env=site.env(host="b"))
    assert (retry.returncode, retry.stdout, retry.stderr) == (0, "worked\n", "")
    assert (site.states(), site.cron()["status"]) == (["killed", "succeeded"], "ok")


def test_an_overlap_from_a_host_that_is_cut_off_is_recorded_afterwards(site):
    site = site(CRONS, env={"HEADWAY_TOKEN": "right"})
    holder = site.hold("first", env=site.env(HEADWAY_TOKEN="right"))
    assert site.run("sleep 0.5; echo ran", env=site.env("b", HEADWAY_TOKEN="wrong")).stdout
    site.release("first")
    assert holder.popen.wait(20) == 0
    site.run(name="other", env=site.env("b", HEADWAY_TOKEN="right"))
    history = site.headway("cron", "history", "job", env=site.env(HEADWAY_TOKEN="right"))
    assert history.stdout.count("overlapped another run") == 2


def outlast_dead_after(check=lambda: None):
    throughout(check, DEAD_AFTER + 0.5, every=0.25)


def test_an_outage_kills_no_live_run_and_hides_no_dead_one(full, redis_server):
    live = full.hold("live")
    direct = full.hold("direct", "direct", full.env(HEADWAY_REDIS_URL=redis_server.url))

    def flush():
        with closing(redis_server.connect()) as client:
            client.flushall()

    def cannot_tell():
        assert full.states("doomed")[-1] == "running"

    # What begins each outage, what goes on during it, and what ends it.
    outages = [
        (redis_server.kill, cannot_tell, redis_server.start),
        (redis_server.freeze, cannot_tell, redis_server.thaw),
        (flush, flush, flush),
        (full.monitor.kill, lambda: None, full.monitor.start),
    ]
    for number, (begin, during, end) in enumerate(outages, 1):
        doomed = full.hold(f"doomed-{number}", "doomed")
        begin()
        doomed.kill()
        outlast_dead_after(during)
        if number == 1:
            assert (full.cron("doomed")["status"], full.cron()["status"]) == ("unknown", "ok")
        over = time.time()
        end()
        full.reaches(*["killed"] * number, name="doomed")
        assert at(full.runs("doomed")[-1]["finished_at"]) >= over + DEAD_AFTER - 0.01
        assert full.states() == full.states("direct") == ["running"]
    full.release("live")
    full.release("direct")
    assert live.popen.wait(20) == direct.popen.wait(20) == 0
    assert full.states() == full.states("direct") == ["succeeded"]


def test_a_frozen_monitor_or_store_kills_no_live_run(site, postgres):
    site = site(CRONS, store=postgres.new_database())
    live = site.hold("live")
    for frozen in (site.monitor.process, postgres.process):
        frozen.signal_all(signal.SIGSTOP)
        try:
            outlast_dead_after()
        finally:
            frozen.signal_all(signal.SIGCONT)
        thawed = time.time()
        until(lambda thawed=thawed: at(site.runs()[0]["last_beat_at"]) > thawed + 0.5)
    site.release("live")
    assert live.popen.wait(20) == 0
    site.reaches("succeeded")


def test_of_twenty_simultaneous_starts_on_two_servers_one_runs(full, site, redis_server):
    config = {"store": full.monitor.store, "server": f'redis = "{redis_server.url}"'}
    servers = [full, site(CRONS, **config)]
    with ThreadPoolExecutor(20) as threads:
        replies = threads.map(lambda n: servers[n % 2].post("new/runs", {"id": f"r{n}"}), range(20))
    assert sorted(terms["state"] for _, terms in replies) == ["running"] + ["skipped"] * 19


def test_of_twenty_simultaneous_wrappers_one_runs(full):
    script = "echo ran >> ran; until [ -e over ]; do sleep 0.1; done"
    wrappers = [full.begin(script) for _ in range(20)]
    until(lambda: sum(wrapper.popen.poll() == 0 for wrapper in wrappers) == 19, 60)
    (full.folder / "over").touch()
    assert [wrapper.popen.wait(20) for wrapper in wrappers] == [0] * 20
    assert (full.folder / "ran").read_text() == "ran\n"
    until(lambda: sorted(full.states()) == ["skipped"] * 19 + ["succeeded"])


def test_while_headway_is_down_jobs_run_and_report_later(full):
    before = full.hold("before", "doomed")
    full.monitor.kill()
    full.release("before")
    assert before.popen.wait(20) == 0
    failed = full.run("echo oops >&2; exit 7")
    assert failed.returncode == 7
    assert "cannot be reached" in failed.stderr
    going = full.hold("going")
    assert "another run is going on this host" in full.run("touch doubled").stderr
    full.monitor.start()
    full.reaches("succeeded", name="doomed")
    full.reaches("failed", "running", "skipped")
    assert (full.runs()[0]["exit_code"], full.runs()[0]["output"]) == (7, "oops\n")
    assert "has been going" in full.run("touch doubled", env=full.env(host="b")).stderr
    full.release("going")
    assert going.popen.wait(20) == 0
    assert full.states()[1] == "succeeded" and not (full.folder / "doubled").exists()


def test_a_server_that_hangs_is_given_up_on_and_its_late_reply_does_no_harm(full):
    full.monitor.process.signal_all(signal.SIGSTOP)
    done = full.run("echo worked", name="new")
    full.monitor.process.signal_all(signal.SIGCONT)
    assert done.stdout == "worked\n"
    assert "1.5 s" in done.stderr or "timed out" in done.stderr
    full.reaches("succeeded", name="new")


def test_beats_straight_to_redis_go_on_without_the_server_and_bring_the_fence(site, redis_server):
    site = site(CRONS, server=f'redis = "{redis_server.url}"')
    old = site.hold("old", env=site.env(HEADWAY_REDIS_URL=redis_server.url))
    old.signal_all(signal.SIGSTOP)
    site.reaches("killed")
    site.hold("new", env=site.env(HEADWAY_REDIS_URL=redis_server.url))
    field = f"job/{site.runs()[1]['id']}"
    site.monitor.kill()
    old.signal_all(signal.SIGCONT)
    assert old.popen.wait(20) == 125
    with closing(redis_server.connect()) as client:
        down = client.time()[0]
        until(lambda: float(client.hget("headway:cron:beats", field)) > down + 1)


def test_any_language_can_beat_through_the_documented_key(site, redis_server):
    site = site(CRONS, server=f'redis = "{redis_server.url}"')
    _, terms = site.post("job/runs", {"id": "mine"})
    site.post("doomed/runs", {"id": "mine"})
    with closing(redis_server.connect()) as client:

        def beat():
            seconds, micros = client.time()
            client.hset("headway:cron:beats", "job/mine", f"{seconds}.{micros:06}")
            # Milliseconds by mistake: a time in the far future must not keep a run alive.
            client.hset("headway:cron:beats", "doomed/mine", seconds * 1000)
            return site.states("doomed") == ["killed"]

        until(beat, every=0.2)
        outlast_dead_after(beat)
        assert int(client.hget("headway:cron:fences", "job")) == terms["fence"]
        assert site.states() == ["running"]

        site.reaches("killed")
        beat()
        assert site.post("job/runs", {"id": "next"})[1]["state"] == "skipped"
