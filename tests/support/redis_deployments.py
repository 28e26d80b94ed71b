"""Redis as it is run in production: with TLS, behind Sentinel, and as a cluster."""

from contextlib import ExitStack, contextmanager, suppress
from urllib.parse import quote

import redis
import trustme

from tests.support.processes import free_port
from tests.support.servers import Redis, program
from tests.support.waiting import until

PASSWORD = "hunter2 @:/?#[]%41;+&é'\""


def account(client, *rules, user="headway"):
    client.execute_command("ACL", "SETUSER", user, "reset", "on", f">{PASSWORD}", *rules)


def logged_in(url, user="headway"):
    """The URL, or each in a list of Sentinels, with that account's login."""
    login = f"//{user}:{quote(PASSWORD, safe='')}@"
    return ";".join(f"{part.split('//')[0]}{login}{_host_on(part)}" for part in url.split(";"))


def _host_on(url):
    return url.split("//", 1)[1].rpartition("@")[2]


class Configured(Redis):
    def __init__(self, *options):
        super().__init__()
        self.options = options

    def command(self):
        return [*super().command(), *self.options]


class TlsRedis(Redis):
    """Its `port` is plain, for the test's own use. `tls_url` needs a certificate of our CA."""

    def prepare(self):
        authority, self.tls_port = trustme.CA(), free_port()
        authority.cert_pem.write_to_path(self.folder / "ca.pem")
        for name in ("server", "client"):
            pem = authority.issue_cert("127.0.0.1").private_key_and_cert_chain_pem
            pem.write_to_path(self.folder / f"{name}.pem")
        self.trust = f"ssl_ca_certs={self.folder}/ca.pem"
        self.identity = f"ssl_certfile={self.folder}/client.pem"
        self.tls_url = f"rediss://127.0.0.1:{self.tls_port}/0"

    def tls_options(self):
        files = {"ca-cert": "ca.pem", "cert": "server.pem", "key": "server.pem"}
        pairs = ((f"--tls-{what}-file", self.folder / name) for what, name in files.items())
        return ["--tls-port", self.tls_port, *(word for pair in pairs for word in pair)]

    def command(self):
        return [*super().command(), *self.tls_options()]


class Sentinel(Redis):
    def __init__(self, master_port, quorum=2):
        super().__init__()
        self.config = self.folder / "sentinel.conf"
        self.config.write_text(
            f"sentinel monitor shop 127.0.0.1 {master_port} {quorum}\n"
            "sentinel down-after-milliseconds shop 60000\n"
            "sentinel failover-timeout shop 3000\n"
        )

    def command(self):
        address = ["--port", self.port, "--bind", "127.0.0.1"]
        return [program("redis-server"), self.config, "--sentinel", *address]

    def ask(self, *words):
        with self.connect() as client:
            return client.execute_command("SENTINEL", *words)

    def master(self):
        with self.connect() as client:
            return client.sentinel_master("shop")

    def sees_replica(self):
        with self.connect() as client:
            return any(
                each["master-link-status"] == "ok" for each in client.sentinel_slaves("shop")
            )


class TlsSentinel(TlsRedis, Sentinel):
    """Watches a TlsRedis, and shares its certificates."""

    def __init__(self, master):
        Sentinel.__init__(self, master.tls_port)
        self.tls_port = free_port()
        self._options = ["--tls-port", self.tls_port, *master.tls_options()[2:]]

    def prepare(self):
        pass

    def tls_options(self):
        return [*self._options, "--tls-replication", "yes"]


def sentinel_url(*sentinels):
    return ";".join(f"sentinel://127.0.0.1:{sentinel.port}/0" for sentinel in sentinels)


@contextmanager
def replicated():
    """A master and its replica."""
    with (
        Configured("--repl-diskless-sync-delay", 0) as master,
        Configured("--replicaof", "127.0.0.1", master.port) as replica,
    ):
        until(lambda: replica.connect().info("replication")["master_link_status"] == "up", 60)
        yield master, replica


class Cluster:
    """Three masters."""

    def __enter__(self):
        with ExitStack() as stack:
            self.buses = [free_port() for _ in range(3)]
            self.nodes = [
                stack.enter_context(Configured("--cluster-enabled", "yes", "--cluster-port", bus))
                for bus in self.buses
            ]
            self.clients = [node.connect() for node in self.nodes]
            self._form()
            self._stack = stack.pop_all()
        self.url = self.nodes[0].url
        return self

    def __exit__(self, *_):
        self._stack.close()

    def _form(self):
        slots = [(0, 5000), (5001, 11000), (11001, 16383)]
        for epoch, (client, ends) in enumerate(zip(self.clients, slots, strict=True), 1):
            client.execute_command("CLUSTER", "SET-CONFIG-EPOCH", epoch)
            client.execute_command("CLUSTER", "ADDSLOTSRANGE", *ends)
            for node, bus in zip(self.nodes[: epoch - 1], self.buses, strict=False):
                client.execute_command("CLUSTER", "MEET", "127.0.0.1", node.port, bus)
        self.wait_until_whole()

    def wait_until_whole(self):
        def whole(client):
            with suppress(redis.ConnectionError):
                return b"cluster_state:ok" in client.execute_command("CLUSTER", "INFO")

        until(lambda: all(map(whole, self.clients)), 60)

    def connect(self):
        return redis.RedisCluster("127.0.0.1", self.nodes[0].port)

    @contextmanager
    def moving(self, key):
        """Move a key's slot to another master. Inside, the keys have gone and the slot has not."""
        with self.connect() as client:
            slot, port = client.keyslot(key), client.get_node_from_key(key).port
        at = [node.port for node in self.nodes].index(port)
        source, target = self.clients[at], self.clients[at - 1]
        ids = [each.execute_command("CLUSTER", "MYID") for each in (source, target)]
        target.execute_command("CLUSTER", "SETSLOT", slot, "IMPORTING", ids[0])
        source.execute_command("CLUSTER", "SETSLOT", slot, "MIGRATING", ids[1])
        keys = source.execute_command("CLUSTER", "GETKEYSINSLOT", slot, 10_000)
        source.migrate("127.0.0.1", self.nodes[at - 1].port, keys, 0, 20_000)
        yield
        for client in (target, source, self.clients[at - 2]):
            client.execute_command("CLUSTER", "SETSLOT", slot, "NODE", ids[1])
