import pytest

from headway.model.incidents import SilenceRequest
from headway.store.incidents import restarts as incident_restarts
from tests.incidents.bench import CALM, LIMITS, MAIL_API, STALLED, finding, on_both_stores
from tests.support.waiting import until

RUNNING = "Running the restart command."


def start(bench, command="true", settings="", more=""):
    restart = f"restart = {{ command = '''{command}''', idempotent = true {settings} }}\n"
    bench.start(limits=LIMITS + restart + more)


def ended(bench, incident_id=1):
    """Wait for every command to end, and return how many there were."""
    lines = lambda: bench.timeline("restart", incident_id)  # noqa: E731
    until(lambda: lines().count(RUNNING) == sum(t.startswith("The restart") for t in lines()))
    return lines().count(RUNNING)


def test_details_come_through_the_environment_and_stay_text(bench, tmp_path):
    start(
        bench,
        f'cd {tmp_path}; printf "%s\\n" "$HEADWAY_QUEUE" "$HEADWAY_CAUSE" "$HEADWAY_WORKER" >out',
    )
    bench.poll(5, **{"$(touch made)": finding("bad_worker", "warning", "w1; touch made")})
    assert ended(bench) == 1
    lines = (tmp_path / "out").read_text().splitlines()
    assert lines == ["shop/$(touch made)", "bad_worker", "w1; touch made"]
    assert not (tmp_path / "made").exists()
    assert bench.timeline("restart") == [RUNNING, "The restart command succeeded."]


@pytest.mark.parametrize(
    ("findings", "more", "said"),
    [
        ([MAIL_API], "", None),
        ([finding("overloaded")], "", None),
        ([finding("poison", "warning")], "", None),
        ([finding("no_consumer")], "", None),
        ([finding("stalled", busy_with="sms")], "", "busy with the queue sms"),
        ([finding("hung"), finding("dependency", "warning", "db")], "", "db is failing"),
        ([STALLED], 'mode = "observe"', "would have restarted"),
    ],
)
def test_no_restart_where_it_cannot_help(bench, findings, more, said):
    start(bench, more=more)
    bench.poll(CALM, mail=findings)
    assert [said in line for line in bench.timeline("restart")] == ([True] if said else [])


def test_no_restart_during_maintenance(bench):
    start(bench)
    bench.actions.silence(SilenceRequest("1h", target="*"), bench.now)
    bench.poll(CALM, mail=STALLED)
    assert bench.timeline("restart") == ["Not restarted: the queue is silenced."]


@on_both_stores
def test_cooldown_and_cap_survive_the_monitor(bench):
    for skip, runs in [(0, 1), (500, 1), (100, 2), (700, 2), (86400, 3)]:
        bench.now += skip
        start(bench, settings=", max_per_day = 2")
        bench.poll(6, mail=STALLED)
        assert ended(bench) == runs
    assert "Not restarted: the cap of 2 restarts a day is used up." in bench.timeline("restart")


@on_both_stores
def test_only_one_server_gets_a_restart(store):
    with store.write() as db:
        claims = [incident_restarts.claim(store, db, "shop/mail", 1, 0, 1.0) for _ in range(2)]
    assert claims == [True, False]


def test_queues_with_one_command_do_not_restart_their_workers_twice(bench):
    start(bench)
    bench.poll(6, mail=STALLED, sms=STALLED)
    bench.poll(CALM, mail=None, sms=None)
    assert (ended(bench, 1), ended(bench, 2)) == (1, 0)


def test_a_failure_is_recorded_without_its_password(bench):
    start(bench, "echo cannot reach redis://u:hunter2@cache; exit 4")
    bench.poll(5, mail=STALLED)
    ended(bench)
    assert bench.timeline("restart")[1] == (
        "The restart command failed with exit status 4: 'cannot reach redis://u:***@cache'."
    )


@pytest.mark.slow
def test_a_command_that_hangs_delays_nothing_and_is_ended(bench):
    start(bench, "sleep 600", ', timeout = "3s", cooldown = "1s"')
    bench.poll(6, mail=STALLED)
    bench.poll(2, mail=STALLED, sms=MAIL_API)
    assert (bench.events(), bench.timeline("restart")) == (["opened", "opened"], [RUNNING])
    ended(bench)
    assert bench.timeline("restart")[1] == "The restart command was ended after 3 s."
