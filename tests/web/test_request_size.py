import socket
from contextlib import closing, suppress
from http.client import HTTPConnection

import pytest

from headway.web.protocol import MAX_HEAD

GET = b"GET /api/v1/status HTTP/1.1\r\nHost: localhost\r\n"
CHUNKED = b"POST /api/v1/reports HTTP/1.1\r\nHost: localhost\r\nTransfer-Encoding: chunked\r\n\r\n"
ENDLESS = {
    "header": (GET + b"X-Long: ", b"a"),
    "headers": (GET, b"X: y\r\n"),
    "url": (b"GET /", b"a"),
    "blank lines": (b"", b"\r\n"),
    "chunk extension": (CHUNKED + b"1;x=", b"a"),
    "chunk extensions": (CHUNKED, b"1;x=" + b"a" * 500 + b"\r\n \r\n"),
    "trailer": (CHUNKED + b"0\r\nX-Long: ", b"a"),
}


@pytest.mark.parametrize(("start", "piece"), ENDLESS.values(), ids=ENDLESS)
def test_a_request_is_refused_at_the_limit_without_waiting_for_its_end(stage, start, piece):
    with socket.create_connection(("127.0.0.1", stage.port), timeout=30) as connection:
        with suppress(ConnectionError):
            connection.sendall(start + piece * (2 * MAX_HEAD // len(piece)))
        assert connection.recv(12) == b"HTTP/1.1 431"
    assert stage.get("/api/v1/status").status == 200


def test_the_refusal_states_the_limit(stage):
    reply = stage.get("/api/v1/status", X_Long="a" * 1_000_000)
    assert (reply.status, "65,536 bytes" in reply.json()["error"]) == (431, True)


def test_the_limit_is_for_each_request_and_not_for_its_body(stage):
    headers = {"X-Long": "a" * (MAX_HEAD - 1000)}
    with closing(HTTPConnection("127.0.0.1", stage.port, timeout=30)) as connection:
        for padding in ([b" " * 900_000], [b" " * 40] * 15_000):
            body = iter([*padding, b'{"sent_at": 0, "reports": []}'])
            connection.request("POST", "/api/v1/reports", body, headers)
            with connection.getresponse() as reply:
                assert reply.status == 200, reply.read()
                reply.read()
