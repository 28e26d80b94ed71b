import time
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime, timedelta

import pytest
from click.testing import CliRunner

from headway.cli.incidents import command
from headway.crons.messages import Finish
from headway.incidents.silence_targets import checked
from headway.model.incidents import AckRequest, SilenceRequest
from headway.model.settings import UnusableInput
from tests.incidents.bench import CALM, MAIL_API, STALLED, on_both_stores
from tests.web.stage import ask, healthy

DOWN = (503, {}, "")
KNOWN = ["shop/*", "shop/mail", "shop/a, b", "cron/*", "cron/backup"]


def silence(bench, target="shop/mail", span="1h"):
    return bench.actions.silence(SilenceRequest(span, target=target), bench.now)


@on_both_stores
def test_a_message_that_waits_for_a_retry_is_silenced_too_and_told_afterwards(bench):
    bench.receiver.replies = [DOWN]
    bench.poll(2, mail=STALLED)
    silence(bench, span="10s")
    bench.poll(9, mail=STALLED)
    assert len(bench.receiver.tried) == 1
    [dropped] = bench.detail().deliveries
    assert (dropped.state, dropped.error) == ("dropped", "it was silenced before it could be sent")
    bench.poll(2, mail=STALLED)
    assert [(body["event"], body["reminder"]) for body in bench.bodies()] == [("opened", False)]


def test_a_silence_too_short_for_the_monitor_to_notice_loses_nothing(bench):
    bench.receiver.replies = [DOWN]
    bench.poll(2, mail=STALLED)
    made = silence(bench)
    bench.alerting.senders["ops"].deliver(bench.now + 2)
    assert bench.events() == []
    bench.actions.end_silence(made.id, bench.now)
    bench.poll(4, mail=STALLED)
    assert bench.events() == ["opened"]


def test_a_fault_that_is_over_and_was_never_delivered_stays_silent(bench):
    bench.receiver.replies = [(503, {"Retry-After": 20}, "")]
    bench.poll(2, mail=STALLED)
    bench.poll(CALM, mail=None)
    silence(bench)
    bench.poll(CALM, mail=None)
    assert [each.state for each in bench.detail().deliveries] == ["dropped", "dropped"]


def test_a_waiting_message_is_sent_if_one_of_its_group_is_not_silenced(bench):
    bench.receiver.replies = [(503, {"Retry-After": 6}, "")]
    bench.poll(2, mail=MAIL_API, sms=None)
    bench.poll(2, mail=MAIL_API, sms=MAIL_API)
    silence(bench)
    bench.poll(6, mail=MAIL_API, sms=MAIL_API)
    assert bench.events() == ["opened"]


@pytest.mark.parametrize(
    ("text", "fault"),
    [
        ("Cron/x", 'did you mean "cron/x"'),
        ("shop/MAIL", 'did you mean "shop/mail"'),
        ("shop/M*", "case matters"),
        ("a, b", "is a list"),
        ("shop/mail,cron/backup", "is a list"),
        ("shop/mail cron/backup", "is a list"),
        ("shop/{mail,sms}", "is a list"),
        ("mail", 'did you mean "shop/mail"'),
        ("", "give a queue id"),
    ],
)
def test_a_slip_is_refused_by_name(text, fault):
    with pytest.raises(UnusableInput, match=fault):
        checked(text, KNOWN)


def test_a_target_is_taken_as_it_was_pasted():
    taken = [checked(text, KNOWN) for text in (' "shop/mail"\r\n', "shop/a, b", "shop/new one")]
    assert taken == ["shop/mail", "shop/a, b", "shop/new one"]


def test_a_silence_that_fits_nothing_says_so_until_it_does(pages):
    site = pages()
    site.show(healthy("mail"), healthy("sms"))
    made = site.post("/api/v1/silences", {"target": "shop/mails", "for": "1h"}).json()
    assert made["matches"] == 0
    assert made["warning"].endswith('silences nothing for now. Did you mean "shop/mail"?')
    assert "Fits nothing." in site.get("/incidents").text
    assert site.submit("/silences", {"target": "Cron/x", "for": "1h"}).status == 400
    site.show(healthy("mails"))
    [listed] = site.get("/api/v1/silences").json()["silences"]
    assert (listed["matches"], listed["warning"]) == (1, None)


@on_both_stores
def test_clicks_at_once_make_one_silence_and_one_acknowledgement(bench):
    bench.poll(2, mail=STALLED)

    def click(number):
        bench.actions.acknowledge(1, AckRequest(by="ana"), bench.now)
        return bench.actions.silence(SilenceRequest("1h"), bench.now + number / 10, "shop/mail").id

    with ThreadPoolExecutor(4) as threads:
        assert set(threads.map(click, range(4))) == {1}
    assert bench.timeline("acknowledged") == ["Acknowledged by ana."]
    longer = silence(bench, span="4h")
    assert (longer.id, longer.ends_at.timestamp()) == (
        1,
        pytest.approx(bench.now + 4 * 3600, abs=1),
    )
    other = bench.actions.silence(SilenceRequest("1h", "bob"), bench.now, "shop/mail")
    assert other.id == 2


def test_a_form_starts_a_silence_later_in_the_readers_zone(bench, pages):
    bench.crons.ledger.finish("backup", "1", Finish("failed"), bench.now)
    bench.feed()
    site, day = pages(), datetime.now(UTC).date() + timedelta(2)
    form = {"for": "4h", "starts_at": f"{day}T22:00", "zone": "Asia/Tokyo"}
    assert site.submit("/incidents/1/silence", form).status == 303
    [made] = site.get("/api/v1/silences").json()["silences"]
    assert (made["starts_at"], made["ends_at"]) == (f"{day}T13:00:00Z", f"{day}T17:00:00Z")
    assert "To be silenced" in site.get("/incidents/1").text
    for wrong, fault in (({"zone": "Mars"}, "not a time zone"), ({"starts_at": "x"}, "not a time")):
        assert fault in site.submit("/incidents/1/silence", form | wrong).text


def test_an_incidents_page_ends_its_silence_and_its_acknowledgement(bench, pages):
    bench.poll(2, mail=STALLED)
    bench.actions.acknowledge(1, AckRequest(), bench.now)
    bench.actions.silence(SilenceRequest("2h", target="shop/*"), bench.now)
    bench.poll(mail=STALLED)
    site = pages()
    actions = [attrs["action"] for tag, attrs in site.get("/incidents/1").tags if tag == "form"]
    assert {"1/unack", "../silences/1/end"} <= set(actions)
    ended = site.submit("/silences/1/end", {"incident": "1"})
    assert ended.headers["Location"] == "../../incidents/1"
    bench.poll(mail=STALLED)
    assert bench.events() == ["opened"]
    site.submit("/incidents/1/unack", {})
    assert ask(site.port, "/api/v1/incidents/1/ack", "DELETE").json()["acknowledged_at"] is None
    bench.now = time.time()
    bench.poll(mail=STALLED)
    assert bench.bodies()[1]["reminder"]
    assert len(bench.timeline("unacknowledged")) == 1


def test_the_commands_warn_search_and_end_an_acknowledgement(bench, pages):
    bench.poll(2, mail=MAIL_API, sms=MAIL_API)
    bench.actions.acknowledge(1, AckRequest(), bench.now)
    site = pages()

    def run(*words):
        result = CliRunner().invoke(command, [*words, "--server", site.url])
        assert result.exit_code == 0, result.output
        return result.output

    assert 'Did you mean "shop/mail"?' in run("silence", "shop/mial")
    assert run("unack", "1") == "Incident 1 (shop/mail) is not acknowledged.\n"
    assert "Sent together with shop/sms." in run("show", "1")
    found = run("list", "--search", "SMS", "--since", "2020-01-01")
    assert "shop/sms" in found and "shop/mail" not in found
