import base64
import email.policy
import hashlib
import hmac
import ssl

import pytest
import trustme
from aiosmtpd.smtp import AuthResult
from msgspec.structs import replace

from headway.alerts.channel import Outgoing, Undelivered
from headway.alerts.heartbeat import Heartbeat
from headway.alerts.registry import channel_type
from headway.config.load import load_config
from headway.model.alerts import Message
from headway.model.settings import UnusableInput

LINK = "https://headway.example.com/incidents/7"
PLAIN = Message(
    event="opened",
    incident_id=7,
    target="shop/mail",
    status="critical",
    cause="dependency",
    subject="mail-api",
    summary="The oldest of 120 jobs has waited 40 min.",
    evidence={"pending": 120, "oldest_pending_s": 2400.0},
    advice="Check mail-api.",
    targets=("shop/mail",),
    opened_at=1.8e9,
    at=1.8e9,
)
TEXT = """\
The oldest of 120 jobs has waited 40 min.

Cause: dependency (mail-api)
Evidence: pending 120; oldest pending 40 min
Advice: Check mail-api."""
AWKWARD = replace(
    PLAIN,
    target="shop/<!channel> *é*\r\nBcc: x@example.com =?utf-8?q?=0A?=" + "&" * 300,
    subject="<" * 900,
    summary="<b>" + "&" * 9000,
)


def send(kind, message=PLAIN, **settings):
    channel = channel_type(kind)(kind=kind, **settings)
    assert list(channel.problems()) == []
    channel.send(Outgoing(message, "d-1", LINK))


def failure(kind, **settings):
    with pytest.raises(Undelivered) as caught:
        send(kind, **settings)
    return caught.value


def test_a_webhook_is_signed(receiver):
    send("webhook", url=receiver.url.replace("://", "://me:p%40ss@") + "/in?k=1", secret="key")
    [taken] = receiver.taken
    assert taken.json == {
        "event": "opened",
        "incident_id": 7,
        "target": "shop/mail",
        "status": "critical",
        "cause": "dependency",
        "summary": "The oldest of 120 jobs has waited 40 min.",
        "subject": "mail-api",
        "evidence": {"pending": 120, "oldest_pending_s": 2400.0},
        "advice": "Check mail-api.",
        "targets": ["shop/mail"],
        "opened_at": "2027-01-15T08:00:00Z",
        "at": "2027-01-15T08:00:00Z",
        "reminder": False,
        "drill": False,
        "test": False,
        "delivery_id": "d-1",
        "link": LINK,
    }
    stamp = taken.headers["X-Headway-Timestamp"]
    digest = hmac.new(b"key", stamp.encode() + b"." + taken.body, hashlib.sha256).hexdigest()
    assert taken.headers["X-Headway-Signature"] == f"sha256={digest}"
    assert int(stamp) == pytest.approx(taken.at, abs=30)
    assert taken.headers["Authorization"] == "Basic " + base64.b64encode(b"me:p@ss").decode()
    assert taken.path == "/in?k=1"


@pytest.mark.parametrize(
    ("reply", "permanent"),
    [((code, {}, ""), code in (302, 400, 410)) for code in (302, 400, 408, 410, 429, 500)]
    + [((503, {"Retry-After": "soon"}, ""), False), ("hang", False), ("trickle", False)],
)
def test_which_answers_are_worth_a_retry(receiver, reply, permanent):
    receiver.replies = [reply]
    error = failure("webhook", url=receiver.url, timeout=0.2 if isinstance(reply, str) else 10)
    assert (error.permanent, error.wait) == (permanent, 0)
    assert str(error).count("no answer within" if isinstance(reply, str) else "HTTP") == 1


def test_a_dead_receiver_is_named_without_its_path(receivers):
    dead = receivers()
    error = failure("slack", url=f"{dead.url}/services/s3cret")
    assert (str(error), error.permanent) == (f"127.0.0.1:{dead.port}: Connection refused", False)


def test_slack_gets_plain_text_within_its_limits(receiver):
    send("slack", url=receiver.url)
    send("slack", AWKWARD, url=receiver.url)
    plain, awkward = (taken.json for taken in receiver.taken)
    assert plain["text"] == "shop/mail: critical. The oldest of 120 jobs has waited 40 min."
    assert [block["text"] for block in plain["blocks"][1:3]] == [
        {"type": "plain_text", "text": part, "emoji": False} for part in TEXT.split("\n\n")
    ]
    assert plain["blocks"][3]["elements"][0]["text"] == f"<{LINK}|Incident 7>"
    header, summary, details = (block["text"]["text"] for block in awkward["blocks"][:3])
    assert len(header) <= 150 and header.endswith("&amp;…")
    assert max(len(summary), len(details)) <= 3000 and details.endswith("Advice: Check mail-api.")
    assert "<" not in header + summary + details + awkward["text"]


def test_pagerduty_gets_an_event_within_its_limits(receiver):
    for message in (PLAIN, replace(AWKWARD, status="unknown"), replace(PLAIN, event="resolved")):
        send("pagerduty", message, url=receiver.url, routing_key="k" * 32)
    trigger, awkward, resolve = (taken.json for taken in receiver.taken)
    assert trigger["payload"] == {
        "summary": "shop/mail: critical. The oldest of 120 jobs has waited 40 min.",
        "source": "shop/mail",
        "severity": "critical",
        "timestamp": "2027-01-15T08:00:00Z",
        "class": "dependency",
        "custom_details": {"details": TEXT},
    }
    assert trigger["links"][0]["href"] == LINK
    assert (len(awkward["payload"]["summary"]), awkward["payload"]["severity"]) == (1024, "error")
    key = trigger["dedup_key"]
    assert resolve == {"routing_key": "k" * 32, "event_action": "resolve", "dedup_key": key}


@pytest.mark.slow
def test_apprise(receiver, caplog):
    url = receiver.url.replace("http", "json") + "/s3cret-path"
    send("apprise", url=url)
    taken = receiver.taken[0].json
    assert (taken["title"], taken["type"]) == ("shop/mail: critical", "failure")
    assert taken["message"].splitlines() == [*TEXT.splitlines(), "", LINK]
    receiver.replies = [(404, {}, "no /s3cret-path")]
    assert not failure("apprise", url=url).permanent
    assert "s3cret" not in caplog.text


def test_the_heartbeat_is_sent_only_while_headway_is_well(receiver, caplog):
    problems = []
    heartbeat = Heartbeat(f"{receiver.url}/s3cret-path", lambda: problems)
    receiver.replies = [(404, {}, "no /s3cret-path")]
    heartbeat.step()
    heartbeat.step()
    problems.append("the polling loop is stuck")
    heartbeat.step()
    assert len(receiver.tried) == 2
    assert "cannot be pinged: HTTP 404 no ***" in caplog.text


@pytest.fixture
def tls(tmp_path):
    authority, context = trustme.CA(), ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
    authority.issue_cert("127.0.0.1").configure_cert(context)
    authority.cert_pem.write_to_path(tmp_path / "ca.pem")
    return context


def test_mail(smtp):
    mailbox, settings = smtp()
    send("email", **settings)
    send("email", AWKWARD, **settings)
    plain, awkward = (
        email.message_from_bytes(e.content, policy=email.policy.default) for e in mailbox.taken
    )
    assert plain["Subject"] == "shop/mail: critical. The oldest of 120 jobs has waited 40 min."
    assert plain.get_content().splitlines() == [*TEXT.splitlines(), "", LINK]
    assert awkward["Subject"].startswith("shop/<!channel> *é*  Bcc: x@example.com")
    assert (awkward["Bcc"], awkward.get_content_type()) == (None, "text/plain")
    assert [(e.mail_from, e.rcpt_tos) for e in mailbox.taken] == [
        ("hw@example.com", ["a@example.com"])
    ] * 2


def test_mail_refusals(smtp):
    mailbox, settings = smtp()
    error = failure("email", **settings | {"to": "nobody@example.com"})
    assert (str(error), error.permanent) == ("nobody@example.com: 550 no such user", True)
    assert not failure("email", **settings | {"to": "full@example.com"}).permanent
    to = ("a@example.com", "nobody@example.com", "Full <full@example.com>")
    assert failure("email", **settings | {"to": to}).deferred == ("full@example.com",)
    assert "offers no STARTTLS" in str(failure("email", **settings, username="me", password="pw"))
    assert len(mailbox.taken) == 1


@pytest.mark.filterwarnings("ignore:Session.login_data")
@pytest.mark.parametrize("scheme", ["smtp", "smtps"])
def test_mail_over_tls_with_a_login(smtp, tls, tmp_path, monkeypatch, scheme):
    def check(server, session, envelope, mechanism, login):
        return AuthResult(success=login.password == b"p@ss/word", handled=False)

    options = {"tls_context": tls, "require_starttls": True, "auth_required": True}
    if scheme == "smtps":
        options = {"ssl_context": tls, "auth_require_tls": False}
    mailbox, settings = smtp(scheme, authenticator=check, **options)
    settings |= {"username": "me", "password": "p@ss/word"}
    assert "certificate verify failed" in str(failure("email", **settings))
    monkeypatch.setenv("SSL_CERT_FILE", str(tmp_path / "ca.pem"))
    assert failure("email", **settings | {"password": "wrong"}).permanent
    send("email", **settings)
    assert len(mailbox.taken) == 1


HOOK = '[alerts.a]\nkind = "webhook"\nurl = "https://example.com/s3cret"\n'
MAIL = '[alerts.a]\nkind = "email"\nurl = "smtp://me:s3cret@example.com"\n'
ADDRESSED = MAIL + 'from = "a@example.com"\n'


@pytest.mark.parametrize(
    ("toml", "message"),
    [
        ('[alerts.a]\nkind = "slak"', 'alerts.a.kind: "slak" is not valid; did you mean "slack"?'),
        ('[alerts]\nkind = "slack"', "must be a table under [alerts.NAME]"),
        ('[alerts.a]\nkind = "slack"', "alerts.a.url: is required"),
        (HOOK.replace("https://", ""), "alerts.a.url: must start with https://"),
        (HOOK.replace(".com/", ".com:"), "alerts.a.url: is not a URL"),
        (HOOK.replace('cret"', 'cret\\n"'), "alerts.a.url: must not hold spaces or line breaks"),
        (HOOK + 'level = "warn"', 'did you mean "warning"?'),
        (HOOK + 'secret = ""', "alerts.a.secret: is empty"),
        (HOOK + 'secret = "${NO_SUCH}"', "NO_SUCH is not set"),
        (HOOK + 'queues = ["mail"]', "alerts.a.queues: an id is source/queue"),
        (HOOK + "queues = []", "alerts.a.queues: is empty"),
        (HOOK + "remind = 5", "is not a duration"),
        ('[alerts.a]\nkind = "pagerduty"\nrouting_key = "s3cret"', "must be the 32 characters"),
        ('[alerts.a]\nkind = "apprise"\nurl = "nope://s3cret"', "is not a URL that Apprise knows"),
        (MAIL + 'to = "a@example.com"', "alerts.a.from: is required"),
        (ADDRESSED + 'to = "a@example.com, b@example.com"', "is not one address"),
        (ADDRESSED + "to = []", "alerts.a.to: is empty"),
        (ADDRESSED.replace("smtp:", "mail:") + 'to = "a@b"', "alerts.a.url: must be smtp://"),
        ('[server]\nheartbeat_url = "example.com/s3cret"', "server.heartbeat_url: must start"),
        ('[server]\npublic_url = "https://me:s3cret@example.com"', "must be a bare address"),
        ('[queues."*"]\nrestart = { command = "x" }', "restart.idempotent: must be true"),
        ('[queues."cron/*"]\nmax_attempts = 2', "only mode applies to crons"),
    ],
)
def test_bad_settings_are_refused_without_their_secrets(tmp_path, toml, message):
    (tmp_path / "c.toml").write_text(toml)
    with pytest.raises(UnusableInput) as caught:
        load_config(tmp_path / "c.toml")
    assert message in str(caught.value)
    assert "s3cret" not in str(caught.value).replace(str(tmp_path), "")
