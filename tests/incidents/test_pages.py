from datetime import UTC, datetime, timedelta
from urllib.parse import parse_qsl, urlsplit

import pytest
from msgspec.structs import replace

from headway.crons.messages import Finish
from headway.engine.verdict import unknown_verdicts
from headway.model.incidents import SilenceRequest
from headway.model.status import Verdicts
from headway.store.incidents import views
from tests.incidents.bench import CALM, STALLED, finding, on_both_stores
from tests.web.stage import SHOP, broken, healthy

WAITING = replace(STALLED, evidence={"pending": 120})
TOKEN = "a-token-that-is-long-enough"


def lose_the_source(site, *names):
    gone = unknown_verdicts("shop", "sql", [f"shop/{name}" for name in names], "refused", 0)
    site.show(*gone.queues, source=gone.source)


def test_figures_that_stand_still_say_when_they_are_from(bench, pages):
    bench.start(ops='remind = "10m"')
    bench.poll(2, mail=WAITING)
    seen = f"{datetime.fromtimestamp(bench.now, UTC):%H:%M:%S} UTC"
    bench.now += 1200
    bench.unreadable(4, "mail")
    assert bench.bodies()[1]["summary"] == "As of 20 min ago: It is stalled."
    site = pages()
    site.show(broken("mail"))
    assert "how it stood" not in site.get("/incidents/1").text
    site.show(healthy("mail"))
    assert "The queue looks well now." in site.get("/incidents/1").text
    lose_the_source(site, "mail")
    text = site.get("/incidents/1").text
    assert "The queue cannot be read now" in text and f"{seen} , 1 h ago" in text
    assert f"{seen} : It is stalled." in site.get("/incidents").text


@pytest.mark.parametrize("names", [("mail", "sms"), ()])
def test_the_overview_keeps_the_open_incidents_of_a_source_that_is_gone(bench, pages, names):
    bench.poll(2, mail=WAITING, sms=None)
    site = pages()
    lose_the_source(site, *names)
    page = site.get("/")
    assert page.text.startswith("1 critical, 1 unknown")
    cards = [attrs["data-key"] for tag, attrs in page.tags if tag == "article"]
    assert cards == ["shop/*", "shop/mail"]
    assert "The queue cannot be read now. This is how it stood at" in page.text
    assert "It is stalled." in site.get("/?q=critical").text


def test_a_queue_that_alone_cannot_be_read_has_its_own_card(bench, pages):
    [unread] = unknown_verdicts("shop", "sql", ["shop/mail"], "its node is down", 0).queues
    bench.feed(CALM, Verdicts(SHOP, (unread,), 0))
    site = pages()
    site.show(unread, healthy("sms"))
    page = site.get("/")
    assert [attrs["data-key"] for tag, attrs in page.tags if tag == "article"] == ["shop/mail"]
    assert "Incident 1: acknowledge" in page.text


def test_a_resolved_cron_incident_does_not_say_how_long_ago(bench, pages):
    failed = f"A run failed at {datetime.fromtimestamp(round(bench.now, 3), UTC):%H:%M:%S} UTC"
    bench.crons.ledger.finish("backup", "1", Finish("failed"), bench.now)
    bench.feed(15)
    assert bench.incidents()[0].summary == "A run failed 15 s ago."
    bench.crons.ledger.finish("backup", "2", Finish("succeeded"), bench.now)
    bench.feed()
    site = pages()
    for path in ("/incidents", "/incidents/1"):
        assert failed in site.get(path).text and "15 s ago" not in site.get(path).text


def test_what_was_sent_is_told_truly(bench, pages):
    hook = f'kind = "webhook"\nurl = "{bench.receiver.url}/other"'
    keys = [
        'queues = ["cron/*"]',
        'labels = { a = "b" }',
        'causes = ["hung"]',
        'level = "critical"',
    ]
    more = "".join(f"[alerts.c{n}]\n{hook}\n{key}\n" for n, key in enumerate(keys))
    bench.start(more, ops='remind = "3s"')
    bench.poll(6, mail=finding("stalled", "warning"))
    bench.actions.silence(SilenceRequest("30s", target="*"), bench.now)
    bench.receiver.replies = [(503, {"Retry-After": 3000}, "")]
    bench.poll(CALM, mail=None)
    site = pages()
    text = site.get("/incidents/1").text
    for words in (
        "Silenced after it was sent. 1 alert not delivered yet",
        "A reminder to ops",
        "c0 is not told: shop/mail is not among its queues (cron/*).",
        "c1 is not told: it takes only incidents with the labels a=b.",
        "c2 is not told: stalled is not among its causes (hung).",
        "c3 is not told: its level is critical.",
    ):
        assert words in text
    assert "Not sent" not in text and "Changed" not in text
    for path in ("/", "/incidents"):
        assert "1 alert not delivered to ops yet." in site.get(path).text


def test_an_incident_shows_its_runbook_its_labels_and_its_group(bench, pages):
    labelled = 'runbook = "https://wiki.example.com/a?b=<c>"\nlabels = { team = "<b>" }'
    bench.start(f'[queues."*"]\n{labelled}\n[crons.backup]')
    bench.poll(2, a=STALLED, b=STALLED, c=STALLED)
    site = pages()
    site.show(broken("a"), healthy("fine"))
    for path in ("/incidents/2", "/", "/queue?id=shop/fine", "/cron?name=backup"):
        page = site.get(path)
        assert "team=<b>" in page.text
        assert "https://wiki.example.com/a?b=<c>" in [attrs.get("href") for _, attrs in page.tags]
    assert "Sent together with 2 others 2 still open shop/a" in site.get("/incidents/2").text


@on_both_stores
def test_a_search_knows_the_words_on_the_screen(bench, monkeypatch):
    queues = {"Žluť": finding("no_consumer"), "mail": finding("failing", subject="KeyError")}
    bench.start('[queues."shop/sms"]\nlabels = { team = "growth" }')
    bench.poll(2, **queues, sms=STALLED)

    def found(text):
        return [each.id for each in bench.incidents(q=text)]

    asked = ("zlut", "No Worker", "keyerror shop/", "team=growth", "#2", "critical", "100%", " ")
    assert list(map(found, asked)) == [[1], [1], [2], [3], [2], [3, 2, 1], [], [3, 2, 1]]
    assert bench.actions.page(views.IncidentQuery(q="shop", limit=2), bench.now).next_before == 2
    monkeypatch.setattr(views, "MAX_SEARCHED", 2)
    first = bench.actions.page(views.IncidentQuery(q="zlut"), bench.now)
    assert (first.incidents, first.next_before) == ([], 2)


def test_the_list_takes_days_in_the_readers_zone_and_heads_each(bench, pages):
    day = datetime.now(UTC).replace(hour=20) - timedelta(3)
    for name, at in (("a", day), ("b", day), ("c", day + timedelta(1))):
        bench.now = at.replace(minute=0).timestamp()
        bench.crons.ledger.finish(name, "1", Finish("failed"), bench.now + 0.1)
        bench.crons.ledger.finish(name, "2", Finish("succeeded"), bench.now + 0.2)
        bench.feed()
    site = pages()
    headings = [
        "hidden" in attrs for _, attrs in site.get("/incidents").tags if "data-day" in attrs
    ]
    assert headings == [False, False, True]
    days = f"from={day.date() + timedelta(1)}&to={day.date() + timedelta(1)}&q="
    for zone, names in (("UTC", "c"), ("Asia/Tokyo", "ab")):
        text = site.get(f"/incidents?{days}&zone={zone}").text
        assert "".join(name for name in "abc" if f"cron/{name}" in text) == names
    assert "is not a day" in site.get("/incidents?from=yesterday").text
    assert site.get("/incidents?from=0001-01-01&to=9999-12-31&zone=Asia/Tokyo").status == 200


@pytest.mark.parametrize(
    ("page", "back"), [("/ops/incidents/1?x=1", "/ops/incidents/1?x=1"), ("//b.example", "./")]
)
def test_a_form_sent_while_logged_out_is_answered_and_leads_back(new_stage, page, back):
    site = new_stage(token=TOKEN)
    turned = site.submit("/incidents/1/ack", {}, Accept="text/html", Referer=site.url + page)
    query = urlsplit(turned.headers["Location"]).query
    assert "Your form was not sent" in site.get(f"/login?{query}").text
    form = dict(parse_qsl(query))
    assert "Your form was not sent" in site.submit("/login", form | {"token": "x"}).text
    assert site.submit("/login", form | {"token": TOKEN}).headers["Location"] == back
