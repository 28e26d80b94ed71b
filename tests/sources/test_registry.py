import socket
import subprocess
import sys
import threading

import pytest

from headway.model import databases
from headway.sources import KINDS, Unreadable, discover, source_type, url_problem
from headway.sources.sql.settings import States
from tests.support.processes import free_port


def test_no_driver_is_imported_until_it_is_needed():
    code = "import sys, headway.sources; print({'redis', 'sqlalchemy'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "set()\n"


@pytest.mark.parametrize(
    ("url", "words"),
    [
        ("sqs://user:hunter2@host", "must start with one of redis://"),
        ("localhost:6379", "must start with one of"),
        ("redis://:hunter2@host:port/0", "bad port"),
        ("redis://:hunter2@host:99999/0", "bad port"),
        ("redis://user:12#hunter2@host/0", "%23"),
        ("redis://:hunter2/x@host/0", "%2F"),
        ("redis://host/jobs", "must be a number"),
        ("redis://host/0?tls_colour=red", "TLS parameter"),
        ("redis://[host/0", "bad port"),
        ("postgresql://user:hunter2@host:port/app", "is not a URL"),
        ("postgresql://user:hunter2@host:99999/app", "port"),
        ("postgresql://user:a@hunter2@host/app", "%40"),
        ("mysql://user:hunter2@host", "needs a database"),
        ("sqlite://", "needs a file"),
        ("sqlite://jobs.db", "sqlite:///jobs.db"),
    ],
)
def test_a_url_that_can_never_work(url, words):
    assert words in url_problem(url)
    assert "hunter2" not in url_problem(url)


@pytest.mark.parametrize(
    "url",
    [
        "redis://host",
        "rediss://user:p%2Fw@host:6380/2?ssl_cert_reqs=CERT_REQUIRED",
        "unix:///run/redis.sock?db=1",
        "postgres://user@host/app",
        "postgresql+asyncpg://user@host/app",
        "mariadb://user@host/app",
        "sqlite:///jobs.db",
    ],
)
def test_a_url_that_can_work(url):
    assert url_problem(url) is None


def test_a_missing_driver_names_its_extra(monkeypatch):
    monkeypatch.setattr(databases, "find_spec", lambda _: None)
    assert "[postgres] extra" in url_problem("postgresql://host/app")
    assert "[mysql] extra" in url_problem("mysql://host/app")


@pytest.mark.parametrize(
    ("kind", "options", "key"),
    [
        ("celery", {"url": "sqlite:///jobs.db"}, "url"),
        ("celery", {"sep": ""}, "sep"),
        ("celery", {"priority_steps": (-1,)}, "priority_steps"),
        ("rq", {"queues": ("",)}, "queues"),
        ("sql", {"url": "redis://host"}, "url"),
        ("sql", {"timezone": "Europe/Nowhere"}, "timezone"),
        ("sql", {"timezone": "../etc"}, "timezone"),
    ],
)
def test_bad_settings_name_their_key(kind, options, key):
    url = f"{KINDS[kind].schemes[0]}:///0"
    settings = source_type(kind).settings_type(**{"kind": kind, "url": url, **options})
    assert [found for found, _ in settings.problems()] == [key]


def test_a_value_means_one_state_and_a_set_one_wins_over_a_default():
    assert list(States(retrying="failed", dead=("failed",)).problems()) == [
        ("dead", '"failed" already means retrying')
    ]
    states = States(pending=("pending", "Retrying"))
    assert (list(states.problems()), states.by_value()["retrying"]) == ([], "pending")


def test_an_empty_redis_holds_nothing(redis_server):
    assert discover(redis_server.url, 20) == {}


@pytest.mark.parametrize("scheme", ["redis", "postgresql", "mysql"])
def test_a_name_lookup_that_fails_or_hangs(scheme, monkeypatch):
    url, over = f"{scheme}://user:hunter2@localhost:{free_port()}/0", threading.Event()

    def look_up(*_, **__):
        over.wait(60)
        raise socket.gaierror(socket.EAI_NONAME, "Name or service not known")

    monkeypatch.setattr(socket, "getaddrinfo", look_up)
    with pytest.raises(Unreadable, match=r"timed out after 0\.2 s"):
        discover(url, 0.2)
    over.set()
    with pytest.raises(Unreadable, match="name lookup failed") as failure:
        discover(url, 20)
    assert "hunter2" not in str(failure.value)
