import pytest

from headway.sdk import timeouts
from headway.sdk.timeouts import Hold, Overholding, Timeout

HOUR = Timeout("visibility", 3600)
ASSUMED = Timeout("acknowledgement", 1800, is_assumed=True)


def told(timeout, held_s, due_in_s=0, overholding=None):
    hold = Hold("mail", timeout, "send", "7", held_s, due_in_s)
    return [(e["held_s"], e["is_running"]) for e in (overholding or Overholding()).worst([hold])]


@pytest.mark.parametrize(
    ("timeout", "held_s", "due_in_s", "expected"),
    [
        (HOUR, 0, 7200, [(7200, False)]),
        (HOUR, 3000, 500, []),
        (HOUR, 2000, 0, []),
        (HOUR, 3000, 0, [(3000, True)]),
        (HOUR, 9000, 0, [(9000, True)]),
        (ASSUMED, 0, 7200, []),
        (ASSUMED, 1500, 5700, [(1500, True)]),
        (ASSUMED, 1500, 100, []),
        (ASSUMED, 1850, 0, []),
    ],
)
def test_what_is_worth_a_warning(timeout, held_s, due_in_s, expected):
    assert told(timeout, held_s, due_in_s) == expected


def test_a_job_that_outlasts_the_assumed_timeout_disproves_it():
    overholding = Overholding()
    assert told(ASSUMED, 1500, overholding=overholding)
    assert not told(ASSUMED, 2000, overholding=overholding)
    assert not told(ASSUMED, 1500, overholding=overholding)


def test_the_longest_hold_of_each_task_is_told():
    holds = [Hold("mail", HOUR, n % 2, n, 0, 4000 + n) for n in range(500)]
    assert [each["id"] for each in Overholding().worst(holds)] == ["498", "499"]


@pytest.mark.parametrize(
    ("text", "expected"),
    [("", ASSUMED), ("soon", ASSUMED), (" 7200\n", Timeout("acknowledgement", 7200)), ("0", None)],
)
def test_rabbitmqs_timeout_can_be_stated(monkeypatch, text, expected):
    monkeypatch.setenv("HEADWAY_CONSUMER_TIMEOUT", text)
    assert timeouts.of_rabbitmq() == expected
    assert timeouts.of_rabbitmq({"x-consumer-timeout": 60_000}).seconds == 60
