from email.utils import formatdate
from time import time

import pytest

from headway.model.incidents import Counts
from headway.store.incidents import outbox as incident_outbox
from tests.incidents.bench import CALM, MAIL_API, STALLED, finding, on_both_stores

DOWN = (503, {}, "")


def test_routing_by_level_and_queue(bench):
    url = bench.receiver.url
    bench.start(
        f'[alerts.sms]\nkind = "webhook"\nurl = "{url}/sms"\nqueues = ["shop/s*"]',
        ops='level = "critical"',
    )
    warning = finding("stalled", "warning")
    bench.poll(3, mail=warning, sms=warning)
    bench.poll(1, mail=STALLED, sms=warning)
    bench.poll(CALM, mail=warning, sms=warning)
    bench.poll(CALM, mail=None, sms=None)
    assert bench.told() == ["opened shop/mail critical stalled", "resolved shop/mail ok stalled"]
    assert bench.told("/sms") == ["opened shop/sms warning stalled", "resolved shop/sms ok stalled"]


@on_both_stores
def test_queues_that_share_a_dependency_are_one_message(bench):
    pager = f'[alerts.pd]\nkind = "pagerduty"\nrouting_key = "k"\nurl = "{bench.receiver.url}/pd"'
    bench.start(pager)
    bench.poll(4, a=MAIL_API, b=MAIL_API, c=None)
    bench.start(pager)
    bench.poll(4, a=MAIL_API, b=MAIL_API, c=MAIL_API)
    bench.poll(CALM, a=None, b=None, c=MAIL_API)
    assert bench.told() == ["opened shop/a critical dependency"]
    assert bench.bodies()[0]["summary"].endswith("Also affected: shop/b.")
    bench.poll(CALM, a=None, b=None, c=None)
    assert bench.told()[1:] == ["resolved shop/a ok dependency"]
    assert bench.bodies()[1]["targets"] == ["shop/a", "shop/b", "shop/c"]
    trigger, resolve = bench.bodies("/pd")
    assert (trigger["event_action"], resolve["event_action"]) == ("trigger", "resolve")
    assert trigger["dedup_key"] == resolve["dedup_key"]
    assert {each.incident_id for each in bench.detail(3).deliveries} == {1}


def test_a_queue_in_a_shared_message_can_still_make_news(bench):
    mild = finding("dependency", "warning", "mail-api")
    bench.poll(3, a=mild, b=mild, c=finding("dependency", "warning", "sms-api"))
    bench.poll(1, a=mild, b=MAIL_API, c=finding("dependency", "warning", "sms-api"))
    bench.poll(2, a=mild, b=STALLED, c=finding("dependency", "warning", "sms-api"))
    assert bench.told() == [
        "opened shop/a warning dependency",
        "opened shop/c warning dependency",
        "changed shop/a critical dependency",
        "changed shop/a critical stalled",
    ]
    assert bench.bodies()[-1]["summary"].startswith("shop/b: It is stalled.")


@on_both_stores
def test_retries_back_off_keep_their_id_and_their_order(bench):
    bench.start(ops='remind = "2s"')
    bench.receiver.replies = [DOWN] * 4
    bench.poll(2, mail=STALLED)
    bench.poll(4, mail=STALLED)
    bench.poll(7, mail=None)
    bench.poll(2, mail=STALLED)
    assert (len(bench.receiver.tried), bench.actions.counts()) == (4, Counts(1, 3, 0))
    assert bench.detail().deliveries[0].error == "HTTP 503"
    bench.poll(6, mail=STALLED)
    order = [(body["event"], body["incident_id"]) for body in bench.bodies()]
    assert order[:3] == [("opened", 1), ("resolved", 1), ("opened", 2)]
    assert len({taken.json["delivery_id"] for taken in bench.receiver.tried[:5]}) == 1


@pytest.mark.parametrize("form", [str, lambda s: formatdate(time() + s, usegmt=True)])
def test_retry_after_holds_the_whole_channel(bench, form):
    bench.receiver.replies = [(429, {"Retry-After": form(30)}, "")]
    bench.poll(20, mail=STALLED, sms=STALLED)
    assert len(bench.receiver.tried) == 1
    bench.poll(14, mail=STALLED, sms=STALLED)
    assert bench.events() == ["opened", "opened"]


def test_what_is_pending_is_tried_at_once_after_a_restart(bench):
    bench.receiver.replies = [(503, {"Retry-After": 3000}, "")]
    bench.poll(3, mail=STALLED)
    bench.start()
    bench.feed()
    assert bench.events() == ["opened"]


@on_both_stores
def test_only_one_server_gets_a_message(bench):
    bench.receiver.replies = [DOWN]
    bench.poll(2, mail=STALLED)
    with bench.store.write() as db:
        pending = incident_outbox.next_pending(db, "ops")
        assert [incident_outbox.claim(db, pending, bench.now + 5) for _ in "ab"] == [True, False]
    bench.poll(4, mail=STALLED)
    assert bench.events() == []
    bench.poll(1, mail=STALLED)  # The server that claimed it has died.
    assert bench.events() == ["opened"]


def test_a_refusal_is_shown_and_an_end_is_not_told_without_its_opening(bench):
    bench.start(path="/T0/s3cret-path")
    bench.receiver.replies = [(404, {}, "Cannot POST /T0/s3cret-path")]
    bench.poll(CALM, mail=STALLED)
    bench.start(path="/T0/s3cret-path")
    bench.poll(CALM, mail=None)
    assert len(bench.receiver.tried) == 1
    assert [(each.state, each.error) for each in bench.detail().deliveries] == [
        ("failed", "HTTP 404 Cannot POST ***"),
        ("dropped", "its opening never arrived"),
    ]
    assert (bench.incidents()[0].failed_deliveries, bench.actions.counts()) == (1, Counts(0, 0, 1))


def test_after_a_refused_opening_the_next_change_opens(bench):
    bench.receiver.replies = [(400, {}, "")]
    bench.poll(2, mail=STALLED)
    bench.poll(2, mail=MAIL_API)
    assert bench.told() == ["opened shop/mail critical dependency"]


def test_a_mended_channel_is_told_of_what_is_still_open(bench):
    bench.start(path="/wrong")
    bench.receiver.replies = [(404, {}, "")]
    bench.poll(2, mail=STALLED)
    bench.start()
    bench.poll(mail=STALLED)
    assert bench.events() == ["opened"]


def test_nothing_stays_pending_for_ever(bench):
    bench.start(f'[alerts.old]\nkind = "webhook"\nurl = "{bench.receiver.url}/old"')
    bench.receiver.replies = [DOWN] * 99
    bench.poll(2, mail=STALLED)
    bench.start()
    for _ in range(11):
        bench.now += 86400 / 3
        bench.poll(mail=STALLED)
    assert {each.channel: (each.state, each.error) for each in bench.detail().deliveries} == {
        "old": ("failed", "the channel left the config"),
        "ops": ("failed", "given up after 3 days: HTTP 503"),
    }


def test_an_acknowledgement_in_pagerduty_swallows_nothing_worse_or_new(bench):
    pager = f'[alerts.pd]\nkind = "pagerduty"\nrouting_key = "k"\nurl = "{bench.receiver.url}/pd"'
    bench.start(pager)
    bench.poll(3, mail=finding("stalled", "warning"))
    bench.poll(1, mail=STALLED)
    bench.start(pager)
    bench.poll(4, mail=MAIL_API)
    bench.poll(CALM, mail=finding("dependency", "warning", "mail-api"))
    bench.poll(CALM, mail=None)
    # Somebody acknowledges each alert at once, so only a key that is not open pages.
    open_keys, pages, still_open = set(), [], []
    for event in bench.bodies("/pd"):
        if event["event_action"] == "resolve":
            open_keys.discard(event["dedup_key"])
        elif event["dedup_key"] not in open_keys:
            open_keys.add(event["dedup_key"])
            pages.append(f"{event['payload']['severity']} {event['payload']['class']}")
        still_open.append(len(open_keys))
    assert pages == ["warning stalled", "critical stalled", "critical dependency"]
    assert set(still_open[still_open.index(0) :]) == {0}
    assert max(still_open) == 2
