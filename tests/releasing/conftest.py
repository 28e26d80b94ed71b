from contextlib import closing

import pytest

from tests.support.rabbitmq import Vhost, shared_broker


@pytest.fixture
def vhost(request):
    with closing(Vhost(shared_broker(request))) as vhost:
        yield vhost


@pytest.fixture
def new_shop(request, tmp_path, spawn):
    def make(shop, kind, broker, more=""):
        if broker == "redis":
            url = request.getfixturevalue("redis_server").url
            return shop(tmp_path, spawn, f'kind = "{kind}"\nurl = "{url}"\n{more}', url)
        vhost = request.getfixturevalue("vhost")
        # With the least privilege that the docs give.
        user, own = f"{vhost.user}-release", r"^headway\."
        vhost.broker.api("PUT", f"users/{user}", {"password": "release", "tags": "management"})
        vhost.permit(user, own, rf"{own}|^amq\.default$", rf"{own}|\.XQ$")
        where = f"127.0.0.1:{vhost.broker.port}/{vhost.name}"
        source = (
            f'kind = "{kind}"\nurl = "amqp://{vhost.login}@{where}"\n'
            f'write_url = "amqp://{user}:release@{where}"\n'
            f'management_url = "http://127.0.0.1:{vhost.broker.http_port}"'
        )
        return shop(tmp_path, spawn, source, vhost.amqp_url)

    return make
