"""Real clients against services that refuse, hang, hang up or answer with an error."""

import asyncio
import http.client
import smtplib
import socket
import threading
import urllib.request
from contextlib import contextmanager, suppress

import httpx
import psycopg
import pytest
import redis

from headway.sdk import services, stacks
from tests.support import old_versions
from tests.support.waiting import until

REQUESTS = ("requests==2.32.3", "urllib3==2.2.3", "charset-normalizer==3.4.0")
HOST = "localhost"


def with_urllib(port, timeout):
    with urllib.request.urlopen(f"http://{HOST}:{port}/path?key=1", timeout=timeout) as reply:
        reply.read()


def with_http_client(port, timeout):
    connection = http.client.HTTPConnection(HOST, port, timeout=timeout)
    connection.request("GET", "/")
    connection.getresponse()


def with_requests(port, timeout):
    import requests

    requests.get(f"http://me:pw@{HOST}:{port}/path", timeout=timeout).raise_for_status()


def with_urllib3(port, timeout):
    import urllib3

    urllib3.request("GET", f"http://{HOST}:{port}/", timeout=timeout, retries=0)


def with_httpx(port, timeout):
    httpx.get(f"http://{HOST}:{port}/", timeout=timeout, verify=False).raise_for_status()


def with_async_httpx(port, timeout):
    async def get():
        async with httpx.AsyncClient(timeout=timeout, verify=False) as client:
            await client.get(f"http://{HOST}:{port}/")

    asyncio.run(get())


def with_smtplib(port, timeout):
    with smtplib.SMTP(HOST, port, "here", timeout) as client:
        client.noop()


def with_redis(port, timeout):
    redis.Connection(host=HOST, port=port, socket_timeout=timeout).connect()


def with_psycopg(port, timeout):
    psycopg.connect(f"postgresql://me:pw@{HOST}:{port}/db", connect_timeout=2 + int(timeout))


def with_socket(port, timeout):
    connection = socket.create_connection(("127.0.0.1", port), timeout)
    connection.recv(1)


HTTP = [with_urllib, with_http_client, with_requests, with_urllib3, with_httpx]
KINDS = {
    **dict.fromkeys(HTTP, "http"),
    with_smtplib: "smtp",
    with_redis: "redis",
    with_psycopg: "postgres",
}


@pytest.fixture(autouse=True)
def _requests(monkeypatch):
    monkeypatch.syspath_prepend(old_versions.install(REQUESTS))
    monkeypatch.setenv("no_proxy", "*")


@contextmanager
def service(reply=None):
    """Its port. It sends `reply` and then nothing more; given b"" it hangs up."""
    held = []

    def answer():
        with suppress(OSError):
            while True:
                held.append(listener.accept()[0])
                if reply and reply.startswith(b"HTTP"):
                    held[-1].recv(9999)
                held[-1].sendall(reply or b"")
                if reply == b"":
                    held[-1].shutdown(socket.SHUT_RDWR)

    with socket.create_server(("127.0.0.1", 0)) as listener:
        threading.Thread(target=answer, daemon=True).start()
        yield listener.getsockname()[1]
        listener.shutdown(socket.SHUT_RDWR)
    for connection in held:
        connection.close()


@pytest.fixture
def closed_port():
    with socket.socket() as unheard:
        unheard.bind(("127.0.0.1", 0))
        yield unheard.getsockname()[1]


def blamed(call, *arguments):
    try:
        call(*arguments)
    except Exception as error:
        return services.from_exceptions(services.chain(error))
    pytest.fail("the call did not fail")


@pytest.mark.parametrize("call", [*KINDS, with_async_httpx])
def test_a_service_that_refuses_or_hangs_up(call, closed_port):
    kind = KINDS.get(call, "http")
    assert blamed(call, closed_port, 9) == f"{kind} {HOST}:{closed_port}"
    with service(b"") as port:
        assert blamed(call, port, 9) == f"{kind} {HOST}:{port}"


@pytest.mark.parametrize("call", [*HTTP, with_async_httpx, with_smtplib, with_redis])
def test_a_call_that_times_out(call):
    with service() as port:
        assert blamed(call, port, 0.05) == f"{KINDS.get(call, 'http')} {HOST}:{port}"


@pytest.mark.parametrize("call", [with_urllib, with_requests, with_urllib3, with_httpx])
def test_a_body_that_never_comes(call):
    with service(b"HTTP/1.1 200 OK\r\nContent-Length: 9\r\n\r\n") as port:
        assert blamed(call, port, 0.1) == f"http {HOST}:{port}"


@pytest.mark.parametrize("call", [with_urllib, with_requests, with_httpx])
@pytest.mark.parametrize(("status", "named"), [(503, True), (429, True), (404, False)])
def test_only_some_statuses_blame_the_service(call, status, named):
    with service(b"HTTP/1.1 %d No\r\nContent-Length: 0\r\n\r\n" % status) as port:
        assert blamed(call, port, 9) == (f"http {HOST}:{port}" if named else None)


@pytest.mark.parametrize("call", KINDS)
def test_a_call_that_hangs_is_named_from_its_stack(call):
    seen = []

    def job():
        seen.append(stacks.LiveStack())
        with suppress(Exception):
            call(port, 30)

    with service() as port:
        thread = threading.Thread(target=job, daemon=True)
        thread.start()
        expected = f"{KINDS[call]} {HOST}:{port}"
        until(lambda: seen and services.from_stack(seen[0].frames()) == expected)


def test_a_closed_mail_connection_has_its_port_once_that_has_been_seen(monkeypatch):
    def wait_for_second_reply():
        client = smtplib.SMTP(HOST, port, "here", 9)
        client.sock.settimeout(0.05)
        client.noop()
        client.noop()

    monkeypatch.setattr(services, "_smtp_ports", {})
    with service(b"220 hello\r\n451 later\r\n") as port:
        assert blamed(wait_for_second_reply) == f"smtp {HOST}"
        assert blamed(smtplib.SMTP(HOST, port, "here", 9).data, "") == f"smtp {HOST}:{port}"
        assert blamed(wait_for_second_reply) == f"smtp {HOST}:{port}"


def test_raw_sockets(closed_port):
    assert blamed(with_socket, closed_port, 9) == f"connection 127.0.0.1:{closed_port}"
    with service() as port:
        assert blamed(with_socket, port, 0.05) == f"connection 127.0.0.1:{port}"
    with socket.socket() as bare:
        assert blamed(bare.connect, ("127.0.0.1", closed_port)) == "ConnectionRefusedError"


@pytest.mark.slow
def test_postgres_is_blamed_for_a_lost_connection_and_not_for_a_bad_query(postgres):
    with postgres.connect() as connection:
        assert blamed(connection.execute, "SELECT 1 / 0") is None
        hang_up = "SELECT pg_terminate_backend(pg_backend_pid())"
        assert blamed(connection.execute, hang_up) == f"postgres 127.0.0.1:{postgres.port}"


def test_other_errors_blame_nobody(tmp_path):
    assert blamed(open, tmp_path / "missing") is None
    assert blamed(urllib.request.urlopen, "nonsense") is None


def test_a_chain_that_loops_ends():
    first, second = ValueError(), TimeoutError()
    first.__cause__, second.__cause__ = second, first
    assert services.from_exceptions(services.chain(first)) == "TimeoutError"
