"""One throw-away RabbitMQ for a whole test run, and a virtual host of it for each test."""

import json
import select
import socket
import threading
import uuid
from contextlib import suppress
from urllib.parse import quote

import pytest
import trustme
import urllib3

from tests.support.newest import NEWEST
from tests.support.processes import Process, free_port, listening
from tests.support.servers import Server, program
from tests.support.waiting import until

STATISTICS_MS = 200
LAG_S = 2.0
"""How far this broker's figures trail: a second for collection, and room for a busy machine."""
ON_RABBITMQ = [pytest.mark.xdist_group("rabbitmq"), pytest.mark.slow]
PASSWORD = "p@ss/w:rd#?% é"
_ERLANG = (
    "+S 1:1 +sbwt none +sbwtdcpu none +sbwtdio none -start_epmd false "
    "-kernel inet_dist_use_interface {127,0,0,1}"
)


class RabbitMQ(Server):
    refuses_root = False

    def prepare(self):
        self.http_port, self.https_port, self._epmd_port = (free_port() for _ in range(3))
        self.ca_file, pem = self.folder / "ca.pem", self.folder / "server.pem"
        authority = trustme.CA()
        authority.cert_pem.write_to_path(self.ca_file)
        authority.issue_cert("127.0.0.1").private_key_and_cert_chain_pem.write_to_path(pem)
        self.amqps_port = free_port()
        settings = {
            "listeners.tcp.1": f"127.0.0.1:{self.port}",
            "listeners.ssl.1": f"127.0.0.1:{self.amqps_port}",
            "ssl_options.certfile": pem,
            "ssl_options.keyfile": pem,
            "distribution.listener.interface": "127.0.0.1",
            "management.tcp.ip": "127.0.0.1",
            "management.tcp.port": self.http_port,
            "management.ssl.ip": "127.0.0.1",
            "management.ssl.port": self.https_port,
            "management.ssl.certfile": pem,
            "management.ssl.keyfile": pem,
            "collect_statistics_interval": STATISTICS_MS,
            # The plugin collects as often as the finest of these samples.
            "management.sample_retention_policies.global.60": 1,
            "management.sample_retention_policies.basic.60": 1,
            "management.sample_retention_policies.detailed.60": 1,
        }
        lines = (f"{key} = {value}\n" for key, value in settings.items())
        (self.folder / "rabbitmq.conf").write_text("".join(lines))
        (self.folder / "advanced.config").write_text(
            f"[{{rabbit, [{{quorum_tick_interval, {STATISTICS_MS}}}]}}]."
        )
        (self.folder / "plugins").write_text("[rabbitmq_management].")
        (self.folder / "env.conf").touch()
        self._pool = urllib3.PoolManager(retries=False, timeout=60)

    def start(self):
        # Debian's wrapper on the PATH would switch to the rabbitmq account.
        server = program("rabbitmq-server" if NEWEST else "/usr/lib/rabbitmq/bin/rabbitmq-server")
        epmd = [program("epmd"), "-port", self._epmd_port, "-address", "127.0.0.1"]
        self._epmd = Process(epmd, self.folder / "epmd.log")
        until(lambda: listening(self._epmd_port))
        self.process = Process([server], self.folder / "log", self._environment(), **self.account)
        try:
            until(self._answers, 200, self.process.output, every=0.25)
        except BaseException:
            self.kill()
            raise

    def kill(self):
        self.process.kill()
        self._epmd.kill()

    def api(self, method, path, body=None):
        """Call the management API as its administrator."""
        headers = urllib3.make_headers(basic_auth="guest:guest")
        url = f"http://127.0.0.1:{self.http_port}/api/{path}"
        reply = self._pool.request(method, url, json=body, headers=headers)
        assert reply.status < 300, reply.data
        return json.loads(reply.data or "null")

    def _answers(self):
        assert self.process.popen.poll() is None, self.process.output()
        return listening(self.port) and listening(self.http_port) and listening(self.https_port)

    def _environment(self):
        return {
            "HOME": self.folder,
            "RABBITMQ_CONF_ENV_FILE": self.folder / "env.conf",
            "RABBITMQ_CONFIG_FILE": self.folder / "rabbitmq.conf",
            "RABBITMQ_ADVANCED_CONFIG_FILE": self.folder / "advanced.config",
            "RABBITMQ_ENABLED_PLUGINS_FILE": self.folder / "plugins",
            "RABBITMQ_MNESIA_BASE": self.folder / "data",
            "RABBITMQ_LOG_BASE": self.folder / "logs",
            "RABBITMQ_PID_FILE": self.folder / "pid",
            "RABBITMQ_NODENAME": f"test{self.port}@localhost",
            "RABBITMQ_DIST_PORT": free_port(),
            "RABBITMQ_SERVER_ADDITIONAL_ERL_ARGS": _ERLANG,
            "ERL_EPMD_PORT": self._epmd_port,
            "ERL_EPMD_ADDRESS": "127.0.0.1",
        }


_BROKER = pytest.StashKey()


def shared_broker(request):
    config = request.config
    if _BROKER not in config.stash:
        broker = config.stash[_BROKER] = RabbitMQ().__enter__()
        config.add_cleanup(broker.__exit__)
    return config.stash[_BROKER]


class Vhost:
    """A virtual host, and an account for it with the least privilege that the docs give."""

    def __init__(self, broker):
        self.broker = broker
        self.name = self.user = f"t{uuid.uuid4().hex[:8]}"
        broker.api("PUT", f"vhosts/{self.name}")
        broker.api("PUT", f"users/{self.user}", {"password": PASSWORD, "tags": "management"})
        self.permit("guest", ".*", ".*", ".*")
        self.permit(self.user)
        self.amqp_url = f"amqp://guest:guest@127.0.0.1:{broker.port}/{self.name}"
        self.login = f"{self.user}:{quote(PASSWORD, safe='')}"
        self.url = f"http://{self.login}@127.0.0.1:{broker.http_port}"

    def permit(self, user, configure="^$", write="^$", read="^$"):
        rights = {"configure": configure, "write": write, "read": read}
        self.broker.api("PUT", f"permissions/{self.name}/{user}", rights)

    def canary_login(self):
        """A second account, with the least privilege that the docs give for canaries."""
        user, own = f"{self.user}-canary", r"^headway\.canary\."
        self.broker.api("PUT", f"users/{user}", {"password": "canary", "tags": "management"})
        self.permit(user, own, rf"{own}|^amq\.default$", rf"{own}|^amq\.direct$")
        return f"{user}:canary"

    def queues(self):
        return {row["name"]: row for row in self.broker.api("GET", f"queues/{self.name}")}

    def close(self):
        self.broker.api("DELETE", f"vhosts/{self.name}")


class Gate:
    """A way to a port that can be frozen and killed, as the shared broker itself must not be."""

    def __init__(self, target):
        self.port, self._target = free_port(), target
        self._open = threading.Event()
        self.start()

    def start(self):
        self._listener = socket.create_server(("127.0.0.1", self.port))
        self._open.set()
        threading.Thread(target=self._accept, args=[self._listener], daemon=True).start()

    def kill(self):
        self.thaw()
        with suppress(OSError):
            self._listener.shutdown(socket.SHUT_RDWR)
        self._listener.close()

    def freeze(self):
        self._open.clear()

    def thaw(self):
        self._open.set()

    def _accept(self, listener):
        with suppress(OSError):
            while True:
                client, _ = listener.accept()
                threading.Thread(target=self._relay, args=[client], daemon=True).start()

    def _relay(self, client):
        self._open.wait()
        with (
            suppress(OSError),
            client,
            socket.create_connection(("127.0.0.1", self._target)) as far,
        ):
            other = {client: far, far: client}
            while data := (end := select.select(list(other), [], [])[0][0]).recv(65536):
                other[end].sendall(data)
