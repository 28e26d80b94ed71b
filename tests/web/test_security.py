import time
from http.cookies import SimpleCookie
from urllib.parse import parse_qs, urljoin, urlsplit

import pytest

from headway.config.server import ServerSettings
from headway.model.settings import UnusableInput
from headway.store.sessions import LIFETIME_S, Sessions
from headway.web.api.operations import OPERATIONS
from headway.web.app import bind, check_tokens
from headway.web.guard import COOKIE
from tests.support.processes import free_port, run_headway
from tests.support.waiting import until
from tests.web.stage import ask, broken

TOKEN, REPORT_TOKEN = "admin-Zq81x", "report-Kp27w"
PAGES = ["/", "/queue?id=shop/mail", "/cron?name=nightly", "/incidents", "/incidents/1"]
FORMS = ["/incidents/1/ack", "/incidents/1/silence", "/silences", "/silences/1/end"]


@pytest.fixture
def locked(new_stage):
    return new_stage(token=TOKEN, report_token=REPORT_TOKEN)


def session(stage, token=TOKEN, ago=0):
    return f"{COOKIE}={Sessions(stage.service.store, token).begin(time.time() - ago)}"


def passed(stage, **headers):
    """The operations and pages that the guard lets through."""
    requests = {page: ("GET", page) for page in PAGES} | {form: ("POST", form) for form in FORMS}
    for each in OPERATIONS:
        route = each.route.format(name="n", id=1, source="s", queue="q", path="p")
        requests[each.name] = route.split()
    return {
        name
        for name, (method, path) in requests.items()
        if ask(stage.port, path, method, Origin=stage.url, **headers).status not in (401, 403)
    }


def test_who_may_do_what(locked):
    anybody = {"checkHeadway", "ping", "pingWithOutput"}
    everything = {*(each.name for each in OPERATIONS), *PAGES, *FORMS}
    reporting = {"report", "reportScheduler", "startRun", "beatRun", "finishRun", "getDrill"}
    assert passed(locked) == anybody
    assert passed(locked, Authorization=f"Bearer {REPORT_TOKEN}") == anybody | reporting
    assert passed(locked, Authorization=f"Bearer {TOKEN}") == everything
    assert passed(locked, Cookie=f"other=1; {session(locked)}") == everything


@pytest.mark.parametrize(
    "headers",
    [
        {"Authorization": "Bearer wrong"},
        {"Authorization": "Bearer "},
        {"Authorization": f"Basic {TOKEN}"},
        {"Cookie": f"{COOKIE}={TOKEN}"},
        {"Cookie": f"{COOKIE}=\xe9.\xe9"},
    ],
    ids=range(5),
)
def test_wrong_credentials_get_401(locked, headers):
    reply = locked.get("/api/v1/status", **headers)
    assert (reply.status, reply.headers["WWW-Authenticate"]) == (401, "Bearer")


def test_a_session_ends_with_time_or_a_new_token(locked):
    for cookie in (session(locked, "the-old-token"), session(locked, ago=LIFETIME_S + 1)):
        assert locked.get("/api/v1/status", Cookie=cookie).status == 401


def test_logging_out_ends_that_session_on_every_server(new_stage, store_url):
    one, other = (new_stage(store_url, token=TOKEN) for _ in range(2))
    mine, yours = session(one), session(one)
    assert other.get("/api/v1/status", Cookie=mine).status == 200
    assert one.submit("/logout", {}, Cookie=mine).status == 303
    for stage in (one, other):
        statuses = [stage.get("/api/v1/status", Cookie=each).status for each in (mine, yours)]
        assert statuses == [401, 200]


def test_a_browser_logs_in_and_lands_where_it_wanted(locked, new_stage):
    wanted = "/incidents/7?x=a%2Fb%25"
    login = urljoin(wanted, locked.get(wanted, Accept="text/html").headers["Location"])
    assert locked.get(login).status == locked.get("/static/css/theme.css").status == 200
    form = {"next": parse_qs(urlsplit(login).query)["next"][0]}

    for wrong in ("", "é", REPORT_TOKEN):
        refused = locked.submit("/login", {**form, "token": wrong})
        assert (refused.status, refused.headers["Set-Cookie"]) == (403, None)

    reply = locked.submit("/login", {**form, "token": f" {TOKEN}\n"})
    assert urljoin("/login", reply.headers["Location"]) == wanted
    cookie = SimpleCookie(reply.headers["Set-Cookie"])[COOKIE]
    assert (cookie["httponly"], cookie["samesite"], cookie["secure"]) == (True, "lax", "")
    assert TOKEN not in cookie.value
    replica = new_stage(token=TOKEN)
    assert replica.get("/api/v1/status", Cookie=f"{COOKIE}={cookie.value}").status == 200


@pytest.mark.parametrize(
    "wanted", ["//b.example", "https://b.example", "\\\\b.example", "\r\nX: 1"]
)
def test_a_login_never_leads_to_another_site(locked, wanted):
    location = locked.submit("/login", {"token": TOKEN, "next": wanted}).headers["Location"]
    assert location.startswith("./")
    assert urljoin(f"{locked.url}/login", location).startswith(f"{locked.url}/")


def test_over_https_the_cookie_is_secure(new_stage):
    stage = new_stage(token=TOKEN, public_url="https://ops.example/headway")
    reply = stage.submit("/login", {"token": TOKEN}, Origin="https://ops.example")
    assert SimpleCookie(reply.headers["Set-Cookie"])[COOKIE]["secure"]


@pytest.mark.parametrize("token", [None, TOKEN])
def test_another_site_cannot_acknowledge_or_silence(new_stage, token):
    stage = new_stage(token=token, hosts=("ops.example",), auth="proxy")
    stage.open_incident(broken("mail"))
    mine = {"Cookie": session(stage)}
    foreign = [
        {"Origin": "https://b.example"},
        {"Origin": "null"},
        {"Origin": "http://127.0.0.1:1"},
        {"Origin": "https://ops.example:8443"},
        {"Sec_Fetch_Site": "cross-site"},
        {"Sec_Fetch_Site": "same-site", "Origin": "http://ops.example"},
    ]
    for headers in foreign:
        for path in ("/api/v1/incidents/1/ack", "/api/v1/incidents/1/silence"):
            assert stage.post(path, {"for": "1h"}, **mine, **headers).status == 403
    for headers in [*foreign, {}]:
        for path in FORMS:
            assert ask(stage.port, path, "POST", "for=1h", **mine, **headers).status == 403
    assert stage.get("/incidents/1/ack", **mine).status == 405
    incident = stage.get("/api/v1/incidents/1", **mine).json()
    assert (incident["acknowledged_at"], incident["silenced_until"]) == (None, None)
    assert stage.submit("/incidents/1/ack", {}, **mine, Origin="https://ops.example").status == 303


def test_a_cookie_alone_changes_nothing(locked):
    assert locked.post("/api/v1/silences", {"for": "1h"}, Cookie=session(locked)).status == 403


def test_a_foreign_host_is_refused(new_stage):
    stage = new_stage(hosts=("Ops.Example",), auth="proxy")
    for host in ("ops.example", "OPS.example:443", "localhost:8460", "[::1]:8460"):
        assert stage.get("/", Host=host).status == 200
    for host in ("b.example", "localhost.b.example", "127.0.0.1.b.example"):
        assert "server.hosts" in stage.get("/", Host=host).json()["error"]


@pytest.mark.parametrize(
    ("token", "said"), [("t", "must differ"), ("", "is empty"), ("é", "ASCII")]
)
def test_an_unusable_report_token_is_refused(token, said):
    ((key, message),) = ServerSettings(token="t", report_token=token).problems()
    assert key == "report_token"
    assert said in message


@pytest.mark.parametrize(
    "settings",
    [
        {"public_url": "https://ops.example/headway"},
        {"public_url": "http://[2001:db8::1]:8460"},
        {"hosts": ("localhost", "ops.example:8443")},
        {"listen": "0.0.0.0:8460"},
    ],
)
def test_a_server_that_others_can_reach_needs_a_token_or_a_proxys_login(settings):
    with pytest.raises(UnusableInput, match=r'needs a token.*auth = "proxy"'):
        check_tokens(ServerSettings(**settings))
    check_tokens(ServerSettings(**settings, token=TOKEN))
    check_tokens(ServerSettings(**settings, auth="proxy"))


def test_names_for_this_machine_need_no_token():
    hosts = ("LocalHost:9000", "headway.localhost", "[::1]:80", "::1")
    check_tokens(ServerSettings(public_url="http://127.0.0.1:9000/", hosts=hosts))


@pytest.mark.parametrize(("auth", "status"), [("token", 403), ("proxy", 200)])
def test_with_no_token_a_forwarded_request_needs_the_proxys_login(new_stage, auth, status):
    stage = new_stage(auth=auth)
    for name in ("Forwarded", "X_Forwarded_For", "X_Forwarded_Proto", "X_Real_IP", "Via", "Host"):
        assert stage.get("/api/v1/status", **{name: "192.0.2.7"}).status == status, name
        assert stage.get("/static/icon.svg", **{name: "192.0.2.7"}).status == 200
    assert stage.get("/api/v1/status").status == 200


def test_a_token_that_is_set_is_needed_behind_a_proxy_too(new_stage):
    assert new_stage(auth="proxy", token=TOKEN).get("/api/v1/status").status == 401


def test_a_report_token_alone_is_refused():
    with pytest.raises(UnusableInput, match="protects nothing"):
        bind(ServerSettings(listen="127.0.0.1:0", report_token="r"))


@pytest.mark.slow
def test_a_job_reports_with_the_report_token_and_no_reply_holds_a_secret(serve, tmp_path):
    nowhere = f"127.0.0.1:{free_port()}"
    ping_id = "3f2b8c1e-0000-4000-8000-00000000abcd"
    monitor = serve(
        f'[sources.shop]\nkind = "celery"\nurl = "redis://:s3cret@{nowhere}/0"\n'
        f'[crons.nightly]\nping_id = "{ping_id}"\ncommand = "backup --key s3cret"\nevery = "1d"\n'
        f'[alerts.ops]\nkind = "webhook"\nurl = "http://{nowhere}/s3cret"\n',
        server=f'token = "{TOKEN}"\nreport_token = "{REPORT_TOKEN}"\npoll = "100ms"\n'
        'ping_key = "s3cret-s3cret-s3cret"',
        args=[f"redis://:s3cret@{nowhere}/1"],
    )
    env = {"HEADWAY_URL": monitor.url, "HEADWAY_TOKEN": REPORT_TOKEN, "HEADWAY_STATE_DIR": tmp_path}
    assert run_headway("run", "nightly", "--", "false", env=env).returncode == 1
    assert "only lets workers" in run_headway("check", "--server", monitor.url, env=env).stderr

    def get(path):
        return ask(monitor.port, path, Authorization=f"Bearer {TOKEN}")

    assert get("/api/v1/crons/nightly/runs").json()["runs"][0]["state"] == "failed"
    until(
        lambda: "Next attempt" in get("/incidents/1").text and "refused" in get("/incidents/1").text
    )
    for path in [*PAGES, "/metrics", "/api/v1/status", "/api/v1/incidents/1", "/login", "/healthz"]:
        body = get(path).body
        assert not any(secret in body for secret in ("s3cret", TOKEN, REPORT_TOKEN, ping_id)), path
