import msgspec
import pytest

from headway.model.canary import Canary
from headway.model.quarantine import DeadJob
from headway.model.readings import Job, QueueReading, Reading
from headway.model.redaction import redact
from headway.model.reports import Report
from headway.sources.base import Unreadable

KEY = "-----BEGIN RSA PRIVATE KEY-----\nMIIEow\nIBAAKC\n-----END RSA PRIVATE KEY-----"

# What stands between « and » is the secret.
SECRETS = [
    "cannot reach redis://:«s3cret»@cache:6379/0",
    "postgresql://app:«p@ss/w:rd»@db/shop refused",
    "smtp://ops@example.com:«hunter»@mail:587",
    "redis://a:26379,redis://u:«pw»@b:26379",
    "fatal: https://«0123456789abcdef01234567»@git.example.com/x.git",
    "401 for url: https://api.example.com/v1?api_key=«abc123»&page=2",
    "HTTPError('https://maps.example.com/?q=a&key=«abcdef»')",
    '{"url":"https://x.example.com/?access_token=«abc»","status":401}',
    "GET /o?X-Amz-Credential=«AK%2F1»&X-Amz-Signature=«9f8e»&X-Amz-Expires=60",
    "Server=db;Pwd=«a;b»;Database=shop",
    "host=db password=«a&b» dbname=shop",
    "connect(user='app', password='«two words»', port=5432)",
    "Authorization: Bearer «abc.def-123» was refused",
    "sent bearer «sekrit», got 401",
    "{'Authorization': 'Token «9944b09199c62bcf»', 'Accept': '*/*'}",
    "Authorization: «9944b09199c62bcf»",
    "with Basic «dXNlcjpwYXNz»",
    "X-Api-Key: «k-12345»",
    "Cookie: session=«abc; other=def»",
    '{"user": "ann", "password": "«a \\" b»", "n": 1}',
    '{"clientSecret":"«word»"}',
    '"{\\"api_key\\": \\"«abc»\\", \\"n\\": 1}"',
    '{:token=>"«abc»", "db_password" => "«x»"}',
    "password: «hunter»\nhost: db",
    "aws_secret_access_key = «wJalrXUtnFEMI/K7MDENG»",
    "<password>«hunter»</password>",
    "+ PGPASSWORD=«hunter2» pg_dump shop",
    "+ PGPASSWORD='«it'\\''s long»'",
    "+ export 'DB_PASS=«two words»'",
    "+ export A=1 'RESTIC_PASSWORD=«two words»' B=2",
    "+ docker run -e 'DB_PASSWORD_PROD=«two words»' shop",
    "+ DB_PASSWORD_PROD=«a» TOKEN2=«b» GITHUB_TOKEN_RO=«c» API_KEYS=«d» SECRET_KEY_V2_OLD=«e» ./go",
    "+ pass=«hunter»\n+ dbpass=«hunter»\n++ PW=«hunter»",
    "environ({'STRIPE_KEY': '«abc»', 'DB_PASSWORD_PROD': '«def»', 'HOME': '/root'})",
    "cannot open app:«hunter»@tcp(db:3306)/shop",
    "+ openssl enc -aes-256-cbc -pass pass:«hunter» -in dump",
    "+ sqlcmd -U sa -P «hunter» -Q x",
    "+ zip -P «hunter» a.zip dump\n+ 7z a -p«hunter» a.7z dump",
    "+ ldapsearch -D cn=ann -w «hunter»",
    "+ lftp -u ann,«hunter» host\n+ smbclient -U ann%«hunter» //host/share",
    "+ sqlplus ann/«hunter@shop»",
    "+ STRIPE_KEY=«abc» MYSQL_PWD=«def» ./bill",
    "+ mysqldump -u root -p«hunter2» shop",
    "+ curl -fsS -u ann:«hunter» https://example.com",
    "+ curl --user 'ann:«hunter»' https://example.com",
    "+ curl -H 'Authorization: Bearer «abc»' https://example.com",
    "+ redis-cli -h cache -a «hunter» ping",
    "+ sshpass -p «hunter» ssh -p 22 host",
    "+ docker login -u ann -p «hunter» registry",
    "+ tool --password «hunter» --api-key «k123» --token=«abc» run",
    "+ curl https://headway.example.com/ping/«0b1c2d3e-aaaa-bbbb-cccc-0123456789ab»/start",
    "POST https://hooks.slack.com/services/«T0/B0/xyz» failed",
    "ALTER ROLE app WITH PASSWORD '«hunter»'",
    "Invalid API Key provided: «sk_" + "live_4eC39HqLyjWDarjt»",
    "bad credentials «ghp_" + "a1" * 18 + "» and «AKIA" + "A1" * 8 + "».",
    "expired «eyJhbGciOiJIUzI1NiJ9.eyJzdWIiOiIxIn0.c2ln»",
    f"cannot load «{KEY}» from disk",
    f"cut short: «{KEY[:40]}»",
    f"«{KEY[35:]}»\nbegan inside",
]

ORDINARY = [
    "KeyError: 'password'",
    'FATAL: password authentication failed for user "app"',
    "Access denied for user 'app'@'10.0.0.1' (using password: YES)",
    "permission denied for table password_reset_jobs",
    "SyntaxError: Unexpected token: }",
    "Invalid token: expired",
    "ExpiredToken: The security token included in the request is expired",
    "Validation failed: password: can't be blank",
    "Bearer token is missing",
    'WWW-Authenticate: Bearer realm="api"',
    "Basic authentication failed",
    "Authorization: required",
    "404 for http://api:8080/users/ann@example.com",
    "ssh://git@example.com:22/shop.git",
    "max_tokens=100 routing_key=celery key=7 bypass=1 PWD=/srv",
    "MAX_TOKENS=100 DB_PASSWORD_FILE=/run/db TOKEN_TTL=60 AWS_ACCESS_KEY_ID=x pass=3 fail=0",
    "+ bypass=1\n+ unzip -p a.zip\n+ sqlplus /nolog @sql/nightly.sql",
    "if token == expected:",
    '{"token": null, "credentials": {"user": "ann"}}',
    "+ mkdir -p /backups && psql -p 5432 && mysql -P3306 -p shop",
    "server.token: ${HEADWAY_TOKEN} is not set",
    "task-0123456789abcdef0123456789 failed",
    "--- PASS: TestMail2",
]


@pytest.mark.parametrize("marked", SECRETS)
def test_a_credential_is_masked_and_the_rest_stays(marked):
    first, *rest = marked.split("«")
    masked = first + "".join("***" + each.partition("»")[2] for each in rest)
    assert redact(marked.replace("«", "").replace("»", "")) == masked
    assert redact(masked) == masked


@pytest.mark.parametrize("text", ORDINARY)
def test_an_ordinary_error_stays_as_it_is(text):
    assert redact(text) == text


@pytest.mark.slow
@pytest.mark.parametrize(
    "piece",
    ["://a:", "token=", 'token: "', "eyJ", "curl -u", "-----BEGIN ", "token>", " 'TOKEN=", "--a"],
)
def test_text_made_to_be_slow_is_masked_too(piece):
    assert redact(piece * (200_000 // len(piece)) + "\n?api_key=abc").endswith("?api_key=***")


LEAK = "401 for https://api.example.com/?api_key=s3cret"


@pytest.mark.parametrize(
    "make",
    [
        lambda: Job("1", "dead", error=LEAK, dependency=LEAK),
        lambda: Reading((QueueReading("mail", error=LEAK),), notes=(LEAK,)),
        lambda: DeadJob("1", error=LEAK, reason=LEAK),
        lambda: Canary("sending", error=LEAK),
        lambda: Unreadable(LEAK),
    ],
)
def test_what_a_source_says_is_masked_as_it_is_made(make):
    assert "api_key=***" in repr(make())
    assert "s3cret" not in repr(make())


def test_a_report_is_masked_and_still_fits_its_limits():
    full = "x" * 247 + " token=1"
    failure = {"id": "1", "error": LEAK, "dependency": LEAK, "where": full}
    tally = {"failures": [failure], "dependencies": {LEAK: [1, 2], f"{LEAK}2": [3, 4]}}
    progress = {"stage": "writing", "picked_up_at": 0, "error": LEAK, "failed_checks": {"a": LEAK}}
    sent = {"process": "p", "seq": 1, "since": 0, "at": 1, "queues": {"mail": tally}}
    sent["running"] = [{"queue": "mail", "id": "2", "started_at": 0, "dependency": LEAK}]
    sent["canaries"] = {"mail": ["3", progress]}
    stored = msgspec.msgpack.encode(msgspec.convert(sent, Report))
    assert b"s3cret" not in stored
    report = msgspec.msgpack.decode(stored, type=Report)
    assert report.queues["mail"].dependencies == {redact(LEAK): (4, 6)}
