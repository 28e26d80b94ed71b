"""From a URL to the management API. Nothing here connects."""

import pytest

from headway.config.load import load_config
from headway.model.settings import UnusableInput
from headway.sources import open_source
from headway.sources.rabbitmq.settings import address, addresses, tls_of
from headway.sources.rabbitmq.source import RabbitSource


@pytest.mark.parametrize(
    ("url", "expected"),
    [
        ("amqp://mq", ("http://mq:15672", "guest", "guest", "/")),
        ("pyamqp://u:p@mq:5672//", ("http://mq:15672", "u", "p", "/")),
        ("amqp://u:p%2F%23@mq/%2F?heartbeat=5", ("http://mq:15672", "u", "p/#", "/")),
        ("amqps://u:p@ss@[::1]/shop", ("https://[::1]:15671", "u", "p@ss", "shop")),
        ("librabbitmq://mq?frame_max=9&ssl=false", ("http://mq:15672", "guest", "guest", "/")),
        (" AMQP://u:p@mq/shop?ssl=1\r\n", ("https://mq:15671", "u", "p", "shop")),
        ("'amqp://u:p@mq/shop'", ("http://mq:15672", "u", "p", "shop")),
        ("amqp://u:p@mq:5671//", ("https://mq:15671", "u", "p", "/")),
        ("amqp://u:p@mq?cacertfile=ca.pem", ("https://mq:15671", "u", "p", "/")),
        ("https://u:p@mq/rabbit/api/", ("https://mq/rabbit", "u", "p", None)),
        ("http://u:p@mq:15672/#/queues", ("http://mq:15672", "u", "p", None)),
    ],
)
def test_any_url_leads_to_the_api(url, expected):
    assert address(url) == expected


def test_tls_parameters_are_honoured_and_each_node_of_a_list_is_known():
    url = "amqps://u:p@a/shop?certfile=c.pem&keyfile=k.pem&verify=verify_peer;amqps://u:p@b/shop;"
    assert tls_of(url) == {"cert_file": "c.pem", "key_file": "k.pem", "cert_reqs": "CERT_REQUIRED"}
    assert [each.base for each in addresses(url)] == ["https://a:15671", "https://b:15671"]


def test_the_api_may_be_elsewhere_and_share_the_login():
    assert address("amqp://u:p@mq:7000/shop", "https://ui") == ("https://ui", "u", "p", "shop")


@pytest.mark.parametrize(
    ("url", "words"),
    [
        ("amqp://u:hunter2@mq:7000/", "http://USER:PASSWORD@mq:15672"),
        ("amqp://u:hunter2/x@mq/", "write / ? # as %2F"),
        ("http://u:12#hunter2@mq/", "write / ? # as %2F"),
        ("http://u:hunter2@mq:5672", "the management API's is 15672"),
        ("amqps://u:hunter2@mq?ssl_options=x", "TLS parameter that Headway does not know"),
        ("amqps://u:p@mq?verify=hunter2", "verify=verify_peer"),
        ("redis://u:hunter2@mq/", "must start with http://"),
    ],
)
def test_a_url_that_cannot_work_says_what_to_write(url, words):
    with pytest.raises(ValueError) as caught:
        address(url)
    assert words in str(caught.value)
    assert "hunter2" not in str(caught.value)


@pytest.mark.parametrize("kind", ["celery", "dramatiq", "rabbitmq"])
def test_celery_and_dramatiq_at_an_amqp_url_are_read_through_rabbitmq(kind, tmp_path):
    path = tmp_path / "headway.toml"
    path.write_text(f'[sources.shop]\nkind = "{kind}"\nurl = "${{MQ}}"\nlag = "3s"\n')
    settings = load_config(path, environ={"MQ": "amqp://u:p@mq/shop"}).sources["shop"]
    assert (type(open_source(settings, 1)), settings.lag) == (RabbitSource, 3)
    with pytest.raises(UnusableInput, match="management_url"):
        load_config(path, environ={"MQ": "amqp://u:p@mq:7000/shop"})
