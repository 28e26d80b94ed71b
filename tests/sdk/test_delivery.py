"""Reports through outages, forks, exits and kills."""

import time

import msgspec
import pytest

from headway.sdk import report_sender, state_file
from headway.sdk.client import Client, Refused, Unreachable
from headway.sdk.host import state_folder
from tests.support.processes import free_port
from tests.support.waiting import until

ONE_JOB = "with headway.job('q'): pass\n"
QUICK = "import headway.sdk.reporter; headway.sdk.reporter.INTERVAL = 0.05\n"


def test_the_token_and_the_path_prefix_are_used(run, collector):
    run(ONE_JOB, HEADWAY_URL=f"{collector.url}/headway/", HEADWAY_TOKEN="sesame\n")
    path, headers, _ = collector.requests[0]
    assert (path, headers["Authorization"]) == ("/headway/api/v1/reports", "Bearer sesame")


@pytest.mark.parametrize("status", [401, 503])
def test_reports_wait_out_an_outage_unchanged_and_in_order(script, collector, status):
    collector.status = status
    process = script(QUICK + ONE_JOB * 3 + "time.sleep(60)")
    until(lambda: len(collector.requests) > 4)
    collector.status = 204
    collector.wait_for("q", started=3, first_starts=3, succeeded=3)
    process.kill()
    assert [report.seq for report in collector.reports] == list(range(len(collector.reports)))
    assert len({msgspec.json.encode(r) for r in collector.received if r.seq == 1}) == 1
    assert process.output().count("Cannot report to Headway") == 1


def test_a_refused_batch_is_dropped(script, collector):
    collector.status = 413
    script(QUICK + ONE_JOB + "time.sleep(60)")
    until(lambda: len(collector.requests) > 2)
    assert [report.seq for report in collector.received[:3]] == [0, 1, 2]


def test_an_outage_takes_bounded_memory(collector, monkeypatch):
    monkeypatch.setenv("HEADWAY_URL", collector.url)
    monkeypatch.setattr(report_sender, "MAX_BYTES", 1000)
    box, now = report_sender.ReportSender(), time.monotonic()

    def add(seq, at):
        report = {"process": "p", "seq": seq, "since": 0, "at": 0, "worker": "w" * 150}
        box.add((at, msgspec.json.encode(report)))

    add(0, now - 301)
    add(1, now - 200)
    assert box.flush()
    for seq in range(2, 100):
        add(seq, now)
    assert box.flush()
    box.close()
    assert [report.seq for report in collector.reports] == [1, 96, 97, 98, 99]


def test_a_hanging_server_holds_up_no_exit_and_loses_no_count(run, collector):
    collector.status = None
    run(ONE_JOB * 2)
    collector.status = 204
    run(ONE_JOB)
    assert collector.total("q", "succeeded") == 3
    assert (len(collector.ends("goodbye")), collector.ends("died")) == (2, [])


@pytest.mark.parametrize("url", ["nonsense", "http://127.0.0.1:port", "http://[", "closed"])
def test_jobs_run_with_no_server(run, url):
    url = f"http://me:SECRET@127.0.0.1:{free_port()}" if url == "closed" else url
    output = run(ONE_JOB + "print('ran')", HEADWAY_URL=url)
    assert "ran" in output
    assert output.count("Cannot report to Headway") == 1
    assert "SECRET" not in output and "Traceback" not in output


def test_forks_neither_lose_nor_double_counts(run, collector):
    run("""
        import multiprocessing

        def work():
            headway.done()
            with headway.job("child"):
                pass

        with headway.job("parent"):
            children = [multiprocessing.get_context("fork").Process(target=work) for _ in range(3)]
            [child.start() for child in children]
            [child.join() for child in children]
            pid = os.fork()
        if pid:
            os.waitpid(pid, 0)
    """)
    assert collector.counts("parent") == {"started": 1, "first_starts": 1, "succeeded": 1}
    assert collector.total("child", "succeeded") == 3
    assert len({report.worker for report in collector.ends("goodbye")}) == 4
    assert collector.ends("died") == []


def test_a_job_that_kills_every_worker_at_once_is_named_by_the_next(run, collector, tmp_path):
    killer = """
        for _ in range(2000):
            with headway.job("q"):
                pass
        with headway.job("q", id="killer"), headway.dependency("pdf"):
            os.kill(os.getpid(), 9)
    """
    for _ in range(3):
        run(killer, status=-9)
    died = [[(job.id, job.dependency) for job in r.running] for r in collector.ends("died")]
    assert died == [[("killer", "pdf")]] * 2
    run(ONE_JOB)
    assert collector.total("q", "succeeded") == 6001
    assert list((tmp_path / "state").glob("*/*")) == []


def test_a_live_neighbour_reports_a_kill_at_any_instant(script, collector):
    script(QUICK + ONE_JOB + "time.sleep(60)")
    until(lambda: collector.reports)
    victim = script(QUICK + "while True:\n    with headway.job('busy'): pass")
    until(lambda: len(collector.tallies("busy")) > 2)
    victim.kill()
    (died,) = until(lambda: collector.ends("died"))
    own = sorted(report.seq for report in collector.reports if report.process == died.process)
    assert own == list(range(died.seq + 1))
    left = collector.total("busy", "started") - collector.total("busy", "succeeded")
    assert left == len(died.running)


@pytest.mark.parametrize(
    ("ending", "status", "end", "running"),
    [("sys.exit(3)", 3, "goodbye", ["last"]), ("1 / 0", 1, "died", [])],
)
def test_an_exit_from_inside_a_job(run, collector, ending, status, end, running):
    run(f"with headway.job('q', id='last'): {ending}", status=status)
    last = collector.reports[-1]
    assert (last.end, [job.id for job in last.running]) == (end, running)


def test_a_live_process_can_be_read_from_its_file(script, collector, tmp_path):
    script("with headway.job('q', id='slow'), headway.dependency('api'): time.sleep(60)")
    (path,) = until(lambda: list((tmp_path / "state").glob("*/*")))
    until(lambda: (draft := state_file.read(path)) and draft.running.get(1, {}).get("dependency"))
    assert state_file.in_use(path)
    assert state_file.read(path).moved_at <= time.monotonic()


def test_damaged_files_are_cleared_away(run, collector, tmp_path):
    run(ONE_JOB)
    (folder,) = (tmp_path / "state").iterdir()
    (folder / f"cut{state_file.SUFFIX}").write_bytes(b"\x08\0\0\0\xff\0\0\0{")
    run(ONE_JOB)
    assert (collector.total("q", "succeeded"), list(folder.iterdir())) == (2, [])


def test_everything_else_works_without_fcntl(run, collector):
    run("sys.modules['fcntl'] = None\n" + ONE_JOB)
    assert collector.total("q", "succeeded") == 1


def test_the_state_folder_is_private_and_apart_for_each_server(monkeypatch, tmp_path):
    monkeypatch.setenv("HEADWAY_STATE_DIR", str(tmp_path))
    monkeypatch.setenv("HEADWAY_URL", "http://127.0.0.1:1")
    first = state_folder()
    monkeypatch.setenv("HEADWAY_URL", "http://127.0.0.1:2")
    assert state_folder() != first
    state_folder().chmod(0o777)
    with pytest.raises(PermissionError):
        state_folder()


def test_the_client_tells_refusal_from_outage(collector):
    client, body = Client(collector.url), {"sent_at": 0, "reports": []}
    assert client.request("POST", "/", body) is None
    collector.status = 409
    with pytest.raises(Refused) as refusal:
        client.request("POST", "/", body)
    assert refusal.value.status == 409
    for collector.status in (502, None):
        with pytest.raises(Unreachable):
            client.request("POST", "/", body, timeout=0.1)
    client.close()
