"""Throw-away Redis, PostgreSQL, PgBouncer and MariaDB servers on free loopback ports."""

import os
import pwd
import shutil
import signal
import subprocess
import tempfile
import uuid
from pathlib import Path

import psycopg
import pymysql
import pytest
import redis

from tests.support.newest import NEWEST
from tests.support.processes import Process, free_port
from tests.support.waiting import until


def program(name, *folders):
    """The path of an installed program; without it the test skips."""
    path = os.pathsep.join([os.environ["PATH"], "/usr/sbin", *map(str, folders)])
    if found := shutil.which(name, path=path):
        return found
    return pytest.skip(f"{name} is not installed: run `make servers`")


class Server:
    """Can be killed, frozen and started again on the same port."""

    stop_signal = signal.SIGKILL
    refuses_root = True

    def __init__(self):
        self.port = free_port()
        self.folder = Path(tempfile.mkdtemp(prefix="headway-test-"))
        self.account = {"cwd": self.folder}
        if self.refuses_root and os.geteuid() == 0:
            nobody = pwd.getpwnam("nobody")
            os.chown(self.folder, nobody.pw_uid, nobody.pw_gid)
            self.account |= {"user": nobody.pw_uid, "group": nobody.pw_gid, "extra_groups": []}

    def __enter__(self):
        try:
            self.prepare()
            self.start()
        except BaseException:
            shutil.rmtree(self.folder)
            raise
        return self

    def __exit__(self, *_):
        self.kill()
        shutil.rmtree(self.folder, ignore_errors=True)

    def prepare(self):
        """Create the data directory."""

    def start(self):
        self.process = Process(self.command(), self.folder / "log", **self.account)
        until(self._answers, 90, self.process.output)

    def kill(self):
        self.thaw()
        self.process.stop(self.stop_signal)
        self.process.kill()

    def freeze(self):
        self.process.signal_all(signal.SIGSTOP)

    def thaw(self):
        self.process.signal_all(signal.SIGCONT)

    def _answers(self):
        assert self.process.popen.poll() is None, self.process.output()
        try:
            self.connect().close()
        except (redis.ConnectionError, psycopg.OperationalError, pymysql.OperationalError):
            return False
        return True

    def _run(self, *command):
        subprocess.run(command, check=True, capture_output=True, **self.account)


class Redis(Server):
    refuses_root = False

    @property
    def url(self):
        return f"redis://127.0.0.1:{self.port}/0"

    def command(self):
        return [program("redis-server"), "--port", self.port, "--bind", "127.0.0.1", "--save", ""]

    def connect(self):
        client = redis.Redis.from_url(self.url)
        client.ping()
        return client


class Postgres(Server):
    stop_signal = signal.SIGQUIT

    def _program(self, name):
        if NEWEST:
            return str(NEWEST / "postgresql" / "bin" / name)
        return program(name, *sorted(Path("/usr/lib/postgresql").glob("*/bin"), reverse=True))

    def prepare(self):
        options = ["-U", "postgres", "-A", "trust", "--no-sync", "-E", "UTF8", "--locale=C"]
        self._run(self._program("initdb"), "-D", "data", *options)

    def command(self):
        address = ["-p", self.port, "-h", "127.0.0.1", "-k", self.folder]
        return [self._program("postgres"), "-D", "data", *address, "-c", "fsync=off"]

    def connect(self):
        return psycopg.connect(host="127.0.0.1", port=self.port, user="postgres", autocommit=True)

    def new_database(self):
        name = f"test_{uuid.uuid4().hex[:12]}"
        with self.connect() as connection:
            connection.execute(f"CREATE DATABASE {name}")
        return f"postgresql://postgres@127.0.0.1:{self.port}/{name}"


class PgBouncer(Server):
    """In transaction mode. Each transaction gets another of the server's sessions than the last."""

    def __init__(self, postgres):
        super().__init__()
        self.postgres = postgres

    def prepare(self):
        (self.folder / "users").write_text('"postgres" ""\n')
        (self.folder / "pgbouncer.ini").write_text(
            f"[databases]\n* = host=127.0.0.1 port={self.postgres.port}\n"
            f"[pgbouncer]\nlisten_addr = 127.0.0.1\nlisten_port = {self.port}\nunix_socket_dir =\n"
            "auth_type = trust\nauth_file = users\npool_mode = transaction\n"
            "server_round_robin = 1\n"
        )

    def command(self):
        return [program("pgbouncer"), "pgbouncer.ini"]

    def connect(self):
        return psycopg.connect(host="127.0.0.1", port=self.port, user="postgres", autocommit=True)

    def new_database(self):
        return self.postgres.new_database().replace(f":{self.postgres.port}/", f":{self.port}/")


class MariaDB(Server):
    """Under `make newest`, MySQL takes its place."""

    def _options(self):
        # As it starts, a server deletes the temporary tables that it finds, whoever's they are.
        folders = [f"--datadir={self.folder}/data", f"--tmpdir={self.folder}"]
        own = ["--mysqlx=OFF", "--skip-log-bin"] if NEWEST else ["--innodb-log-file-size=8M"]
        return ["--no-defaults", *folders, *own]

    def _program(self):
        return str(NEWEST / "mysql-server" / "bin" / "mysqld") if NEWEST else program("mariadbd")

    def prepare(self):
        if NEWEST:
            self._run(self._program(), *self._options(), "--initialize-insecure")
            return
        login = "--auth-root-authentication-method=normal"
        self._run(program("mariadb-install-db"), *self._options(), login, "--skip-test-db")

    def command(self):
        return [
            self._program(),
            *self._options(),
            f"--port={self.port}",
            "--bind-address=127.0.0.1",
            f"--socket={self.folder}/socket",
            "--innodb-flush-log-at-trx-commit=0",
        ]

    def connect(self):
        return pymysql.connect(host="127.0.0.1", port=self.port, user="root", autocommit=True)

    def new_database(self):
        name = f"test_{uuid.uuid4().hex[:12]}"
        with self.connect() as connection:
            connection.cursor().execute(f"CREATE DATABASE {name}")
        return f"mysql://root@127.0.0.1:{self.port}/{name}"
