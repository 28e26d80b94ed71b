"""Database URLs as people paste them."""

from contextlib import closing

import pytest
import trustme

from headway.plumbing.database_urls import parse_database_url
from headway.sources import Unreadable, discover, url_problem
from tests.sources.drivers import SqlDriver, Watch
from tests.support.servers import MariaDB, Postgres

PASTED = {
    "postgresql": [
        "postgresql://{at}?schema=public&connection_limit=5&pool_timeout=0&pgbouncer=true",
        "postgres://{at}?encoding=unicode&pool=5&prepared_statements=false&sslmode=prefer",
        "postgis://{at}?conn_max_age=600&currentSchema=public",
        "ecto://{at}?ssl=false&pool_size=10",
        "db+postgresql+psycopg2://{at}",
        "jdbc:postgresql://{host}:{port}/{name}?user={user}&ApplicationName=shop",
        "postgresql://{user}@{host}:{port},{host}:{port}/{name}?target_session_attrs=any",
        "postgres://{user}@{encoded_folder}:{port}/{name}",
        '\ufeff "postgresql://{at}"\r\n',
    ],
    "mysql": [
        "mysql2://{at}?encoding=utf8mb4&pool=5&reconnect=true",
        "trilogy://{at}",
        "mysql://{at}?connection_limit=5&socket_timeout=3&serverVersion=8.0&charset=utf8mb4,utf8",
        "mysql+mysqldb://{at}?ssl-mode=PREFERRED",
        "jdbc:mysql://{host}:{port}/{name}?user={user}&useSSL=false&serverTimezone=UTC",
        "mysql://{user}@localhost/{name}?socket={folder}/socket",
        "mysql://{user}@{encoded_folder}%2Fsocket/{name}",
    ],
    "sqlite": [
        "sqlite3:{name}?pool=5&timeout=5000",
        "sqlite3://{name}",
        "file:{name}?connection_limit=1",
        "jdbc:sqlite:{name}",
        "'sqlite+aiosqlite:///{name}'\n",
    ],
}


def pending_at(url):
    [settings] = discover(url, 20).values()
    watch = Watch(settings)
    with closing(watch.source):
        return watch().pending.count


def test_a_pasted_url_gives_the_figures_of_the_plain_one(database):
    database.create().enqueue("mail")
    url, folder = database.engine.url, str(database.server and database.server.folder)
    parts = {"host": url.host, "port": url.port, "name": url.database, "user": url.username}
    parts |= {"folder": folder, "encoded_folder": folder.replace("/", "%2F")}
    for form in PASTED[database.backend]:
        assert pending_at(form.format(at=database.url.partition("://")[2], **parts)) == 1, form


@pytest.mark.parametrize("database", ["postgres"], indirect=True)
def test_the_schema_of_a_url_is_where_a_table_is_looked_for(database):
    database.create().enqueue("mail")
    database.run('CREATE SCHEMA "My %shop"; ALTER TABLE jobs SET SCHEMA "My %shop"')
    assert database.watch(url=f"{database.url}?schema=My%20%25shop")().pending.count == 1


@pytest.mark.parametrize(
    ("query", "mode"),
    [
        ("ssl=true", "require"),
        ("ssl=require", "require"),
        ("sslmode=no-verify", "require"),
        ("sslMode=VERIFY_CA", "verify-ca"),
        ("sslmode=require&sslaccept=strict", "verify-full"),
        ("sslmode=require&sslaccept=accept_invalid_certs", "require"),
        ("sslmode=disable&ssl=true", "require"),
        ("ssl_ca=ca.pem", "verify-ca"),
    ],
)
def test_postgres_gets_the_strictest_mode_that_was_asked_for(query, mode):
    assert parse_database_url(f"postgres://db/app?{query}").url.query["sslmode"] == mode


@pytest.mark.parametrize("scheme", ["postgresql", "mysql"])
@pytest.mark.parametrize(
    "query",
    [
        "sslidentity=client.p12",
        "sslmdoe=require",
        "sslmode=requierd",
        "ssl=Amazon%20RDS",
        "enabledTLSProtocols=TLSv1.3",
        "trustCertificateKeyStoreUrl=file:x",
        'ssl={"minVersion":"TLSv1.3"}',
        "ssl={",
    ],
)
def test_a_tls_parameter_that_cannot_be_honoured_is_refused_by_name(scheme, query):
    problem = url_problem(f"{scheme}://user:hunter2@db/app?{query}")
    assert query.partition("=")[0] in problem
    assert "hunter2" not in problem


@pytest.mark.parametrize("database", ["postgres"], indirect=True)
@pytest.mark.parametrize("query", ["ssl=true", "sslaccept=strict"])
def test_tls_that_is_asked_for_is_not_done_without(database, query):
    with pytest.raises(Unreadable, match="SSL"):
        database.create().watch(url=f"{database.url}?{query}").all()


class WithCertificate:
    """Its certificate is for 127.0.0.1, and not for localhost."""

    def prepare(self):
        super().prepare()
        authority = trustme.CA()
        authority.cert_pem.write_to_path(self.folder / "ca.pem")
        trustme.CA().cert_pem.write_to_path(self.folder / "other.pem")
        issued = authority.issue_cert("127.0.0.1").private_key_and_cert_chain_pem
        issued.write_to_path(self.folder / "issued.pem")
        self._run("install", "-m", "600", "issued.pem", "server.pem")
        self.pem = self.folder / "server.pem"


class TlsPostgres(WithCertificate, Postgres):
    def command(self):
        files = [f"--ssl_{what}_file={self.pem}" for what in ("cert", "key")]
        return [*super().command(), "--ssl=on", *files]


class TlsMariaDB(WithCertificate, MariaDB):
    def command(self):
        return [*super().command(), f"--ssl-cert={self.pem}", f"--ssl-key={self.pem}"]


@pytest.mark.slow
@pytest.mark.parametrize("server_type", [TlsPostgres, TlsMariaDB])
def test_certificates_are_checked_as_far_as_the_url_asks(server_type):
    with server_type() as server, closing(SqlDriver(server.new_database(), server)) as app:
        app.create().enqueue("mail")

        def works(query, host="127.0.0.1"):
            url = f"{app.url.replace('127.0.0.1', host)}?{query.replace('$', str(server.folder))}"
            try:
                return app.watch(url=url)().pending.count == 1
            except Unreadable:
                return False

        assert works("ssl-mode=REQUIRED")
        assert works("sslaccept=accept_invalid_certs")
        assert works("sslaccept=strict&sslcert=$/ca.pem")
        assert works("ssl_mode=verify_identity&sslca=$/ca.pem")
        assert works("sslmode=verify-ca&sslrootcert=$/ca.pem", "localhost")
        assert not works("sslmode=verify-full&sslrootcert=$/ca.pem", "localhost")
        assert not works("sslaccept=strict")
        assert not works('ssl={"rejectUnauthorized":true}')
        assert not works("ssl_ca=$/other.pem")
        assert not works("ssl_ca=$/missing.pem")
        assert not works("sslmode=require&sslcert=$/other.pem")


@pytest.mark.parametrize("database", ["mariadb"], indirect=True)
def test_a_mysql_password_need_not_be_latin_1(database):
    database.create().enqueue("mail")
    user = database.engine.url.database
    database.run(f"CREATE USER {user}@'127.0.0.1' IDENTIFIED BY 'žé'")
    database.run(f"GRANT SELECT ON jobs TO {user}@'127.0.0.1'")
    assert pending_at(database.url.replace("root", f"{user}:%C5%BE%C3%A9")) == 1
