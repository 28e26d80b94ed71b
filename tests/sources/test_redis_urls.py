"""Redis URLs as people paste them from the settings of other programs."""

import pytest
import redis

from headway.sources import discover, url_problem
from headway.sources.redis.address import parse
from tests.sources.drivers import CeleryDriver, Watch
from tests.support.redis_deployments import Configured


def test_a_pasted_url_gives_the_same_figures_as_the_plain_one(tmp_path):
    with Configured("--unixsocket", socket := "redis.sock") as server:
        app, socket = CeleryDriver(server), server.folder / socket
        app.enqueue("mail")
        app.redis.swapdb(0, 2)
        app.close()
        host = f"127.0.0.1:{server.port}"
        for url in (
            f"redis+socket://{socket}?virtual_host=2",
            f"socket://{socket}?virtual_host=/2",
            f"unix://{socket}?db=2",
            f'\ufeff "redis://{host}/2"',
            f"valkey://{host}/2",
            f"REDIS://{host}/2/ \r\n",
            f"redis://{host}?database=2&ssl=false",
            f"redis://{host}/2?family=0&pool=5&max_connections=9&visibility_timeout=60&timeout=3",
            f"redis://{host}/2?protocol=3&decode_responses=True&client_name=web&master_name=x",
            f"redis://{host}/2?retry_on_timeout=true&socket_keepalive=true&encoding=utf-16",
        ):
            watch = Watch(discover(url, 20)["celery"])
            assert watch().pending.count == 1, url
            watch.source.close()


@pytest.mark.parametrize(
    ("url", "verifies"),
    [
        ("redis://host?ssl=true", "required"),
        ("redis://host?tls=1&ssl_cert_reqs=CERT_NONE", "none"),
        ("rediss://host?ssl=false&pool=5", "required"),
        ("valkeys://host?ssl_cert_reqs=ssl.CERT_OPTIONAL", "optional"),
        ("rediss://host?ssl_cert_reqs=2", "required"),
    ],
)
def test_tls_is_honoured(url, verifies):
    connection = parse(url, 1).connection()
    assert isinstance(connection, redis.SSLConnection)
    assert connection.cert_reqs == redis.SSLConnection(ssl_cert_reqs=verifies).cert_reqs


@pytest.mark.parametrize(
    ("url", "words"),
    [
        ("redis://:hunter2@host?ssl_cert_reqs=required", "must start with rediss://"),
        ("rediss://:hunter2@host?verifyPeer=FULL", "TLS parameter verifyPeer"),
        ("rediss://:hunter2@host?ssl_params[ca_file]=ca.pem", "it takes ssl_ca_certs"),
        ("rediss://:hunter2@host?ssl_cert_reqs=hunter2", "does not accept"),
        ("redis://host?ssl=hunter2", "neither true nor false"),
        ("redis+socket:///run/redis.sock?virtual_host=hunter2", "must be a number"),
        ("redis://:hunter2@a/0;redis://b/0", "several servers"),
    ],
)
def test_what_cannot_be_honoured_is_refused_and_never_left_out(url, words):
    assert words in url_problem(url)
    assert "hunter2" not in url_problem(url)
