"""A real `headway serve`, seen as its users see it."""

import json
import tempfile
import urllib.error
import urllib.request
from functools import cache
from pathlib import Path

from headway.store.database import Store
from tests.support.processes import HEADWAY, Process, free_port, listening
from tests.support.waiting import until


@cache
def _empty_store():
    with tempfile.TemporaryDirectory() as folder:
        Store(f"sqlite:///{folder}/store.db").close()
        return Path(folder, "store.db").read_bytes()


def new_store(path):
    """The URL of a SQLite store. A new one is copied, which spares each test the migrations."""
    if not path.exists():
        path.write_bytes(_empty_store())
    return f"sqlite:///{path}"


class Monitor:
    """`config` is TOML. The port and, unless one is given, a SQLite store are filled in."""

    def __init__(
        self,
        folder,
        config="",
        *,
        server="",
        store=None,
        args=(),
        env=None,
        port=None,
        program=HEADWAY,
    ):
        self.program = program
        self.folder, self.args, self.env = folder, args, env
        self.port = port or free_port()
        self.url = f"http://127.0.0.1:{self.port}"
        self.store = store or new_store(folder / f"store-{self.port}.db")
        self.config = folder / f"headway-{self.port}.toml"
        self.config.write_text(
            f'[server]\nlisten = "127.0.0.1:{self.port}"\nstore = "{self.store}"\n'
            f"{server}\n{config}"
        )

    def start(self):
        command = [*self.program, "serve", "-c", self.config, *self.args]
        log = self.folder / f"monitor-{self.port}.log"
        self.process = Process(command, log, self.env, cwd=self.folder)
        until(self._listens, 60, self.process.output)
        return self

    def _listens(self):
        assert self.process.popen.poll() is None, self.process.output()
        return listening(self.port)

    def kill(self):
        self.process.kill()

    def request(self, path, data=None, headers=None, method=None, timeout=20):
        """Return (status, headers, body), whatever the status."""
        request = urllib.request.Request(self.url + path, data, headers or {}, method=method)
        try:
            reply = urllib.request.urlopen(request, timeout=timeout)
        except urllib.error.HTTPError as error:
            reply = error
        with reply:
            return reply.status, reply.headers, reply.read()

    def get(self, path):
        status, _, body = self.request(path)
        assert status == 200, body
        return json.loads(body)

    def status(self):
        return self.get("/api/v1/status")

    def queue(self, queue_id):
        return next((queue for queue in self.status()["queues"] if queue["id"] == queue_id), None)
