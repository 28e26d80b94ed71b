"""URLs, logins, TLS, and what each mistake is answered with."""

import json
import tomllib
from contextlib import closing

import pytest

from headway.sources import Unreadable, discover
from headway.sources.rabbitmq.settings import RabbitSettings
from tests.sources.drivers import Watch
from tests.support.processes import run_headway
from tests.support.rabbitmq import ON_RABBITMQ, PASSWORD, Vhost
from tests.support.waiting import until

pytestmark = ON_RABBITMQ


def refusal(url, **options):
    with pytest.raises(Unreadable) as caught:
        Watch(RabbitSettings(kind="rabbitmq", url=url, **options)).all()
    assert "p%40ss" not in str(caught.value)
    assert PASSWORD not in str(caught.value)
    return str(caught.value)


def test_a_bare_url_gives_a_source_for_each_vhost_whose_name_stays(rabbit):
    name = f"rabbitmq-{rabbit.vhost.name}"
    assert discover(rabbit.url, 20) == {}
    rabbit.enqueue("mail")
    assert list(discover(rabbit.url, 20)) == [name]
    with closing(Vhost(rabbit.vhost.broker)) as other:
        other.permit(rabbit.vhost.user)
        other.broker.api("PUT", f"queues/{other.name}/mail", {})
        found = discover(f"{rabbit.url}/#/queues", 20)
        assert found.keys() == {name, f"rabbitmq-{other.name}"}
        assert "set vhost to one of t" in refusal(rabbit.url)
    rabbit.settle()
    assert Watch(found[name])().pending.count == 1
    written = tomllib.loads(run_headway("init", rabbit.url).stdout)
    assert written["sources"][name]["vhost"] == rabbit.vhost.name


def test_a_refused_login_names_what_is_missing(rabbit):
    vhost, broker = rabbit.vhost, rabbit.vhost.broker
    assert "login refused for user" in refusal(vhost.url.replace(":p%40", ":x"))
    assert 'no virtual host "nope"' in refusal(vhost.url, vhost="nope")
    broker.api("DELETE", f"permissions/{vhost.name}/{vhost.user}")
    for tags in ("management", "monitoring"):  # Both get an empty 200 from /api/queues.
        broker.api("PUT", f"users/{vhost.user}", {"password": PASSWORD, "tags": tags})
        assert "no permission on" in refusal(vhost.url)
        with pytest.raises(Unreadable, match="set_permissions"):
            discover(vhost.url, 20)
    assert f"set_permissions -p {vhost.name} {vhost.user}" in refusal(vhost.url, vhost=vhost.name)
    broker.api("PUT", f"users/{vhost.user}", {"password": PASSWORD, "tags": ""})
    assert "needs the management tag" in refusal(vhost.url)


def test_https_needs_the_private_ca(rabbit, tmp_path):
    broker = rabbit.vhost.broker
    rabbit.enqueue("mail", 2)
    rabbit.settle()
    url = f"https://{rabbit.vhost.login}@127.0.0.1:{broker.https_port}"
    watch = Watch(RabbitSettings(kind="rabbitmq", url=url, ca_file=str(broker.ca_file)))
    assert watch().pending.count == 2
    pasted = f"{url.replace('https', 'http')}?cacertfile={broker.ca_file}&heartbeat=5"
    assert Watch(RabbitSettings(kind="rabbitmq", url=pasted))().pending.count == 2
    assert "TLS failed" in refusal(url)
    assert "set ca_file" in refusal(url)
    assert "there is no ca_file" in refusal(url, ca_file=str(tmp_path / "none.pem"))
    done = run_headway("check", url, "--json", "--for", "1s", env={"SSL_CERT_FILE": broker.ca_file})
    assert json.loads(done.stdout)["queues"][0]["pending"]["count"] == 2, done.stdout


def test_what_is_not_the_management_api_is_unrecognised(rabbit):
    assert "unrecognised layout or version" in refusal(f"{rabbit.url}/elsewhere")


def test_a_server_that_is_gone_is_unreadable_and_reading_resumes(rabbit):
    rabbit.enqueue("mail")
    watch = rabbit.watch()
    watch()
    rabbit.server.kill()
    with pytest.raises(Unreadable, match="connection refused"):
        watch()
    nodes = f"{rabbit.url};{rabbit.vhost.url}"
    assert Watch(RabbitSettings(kind="rabbitmq", url=nodes))().pending.count == 1
    done = run_headway("check", rabbit.url, "--json")
    assert (done.returncode, json.loads(done.stdout)["status"]) == (3, "unknown")
    rabbit.server.start()
    # For a moment after its start, the broker has no counts for a queue.
    first = until(lambda: (queue := watch()).error is None and queue)
    assert (first.arrivals, first.pending.count) == (None, 1)
    assert until(lambda: (queue := watch()).arrivals is not None and queue).arrivals == 0
