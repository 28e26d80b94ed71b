import base64
import os

import pytest

from headway.alerts.heartbeat import Heartbeat
from tests.alerts.test_channels import failure, send


@pytest.fixture
def proxy(receivers, monkeypatch):
    """It answers for itself, and passes nothing on."""
    for name in [name for name in os.environ if name.lower().endswith("_proxy")]:
        monkeypatch.delenv(name)
    return receivers().start()


def test_every_http_channel_and_the_heartbeat_use_the_proxy(proxy, receiver, monkeypatch):
    monkeypatch.setenv("HTTP_PROXY", f"me:p%40ss@127.0.0.1:{proxy.port}")
    url = f"{receiver.url}/in"
    send("webhook", url=url.replace("//", "//ann:s3cret@"))
    send("slack", url=url)
    send("pagerduty", url=url, routing_key="k")
    Heartbeat(url, list).step()
    login = "Basic " + base64.b64encode(b"me:p@ss").decode()
    seen = [(each.path, each.headers["Proxy-Authorization"]) for each in proxy.taken]
    assert (seen, receiver.tried) == ([(url, login)] * 4, [])


def test_https_asks_its_own_proxy_for_a_tunnel(proxy, receiver, monkeypatch):
    monkeypatch.setenv("https_proxy", proxy.url.replace("//", "//me:s3cret@"))
    proxy.replies = [(403, {}, "")]
    error = failure("webhook", url=receiver.url.replace("http", "https"))
    assert [each.path for each in proxy.tried] == [f"127.0.0.1:{receiver.port}"]
    assert f"through the proxy 127.0.0.1:{proxy.port}" in str(error)
    assert ("s3cret" in str(error), error.permanent) == (False, False)
    send("webhook", url=receiver.url)
    assert len(receiver.taken) == 1


@pytest.mark.parametrize("no_proxy", ["*", "example.com, 127.0.0.1", "127.0.0.0/8"])
def test_no_proxy(proxy, receiver, monkeypatch, no_proxy):
    monkeypatch.setenv("HTTP_PROXY", proxy.url)
    monkeypatch.setenv("NO_PROXY", no_proxy)
    send("webhook", url=receiver.url)
    assert (len(receiver.taken), proxy.tried) == (1, [])
