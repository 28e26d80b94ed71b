"""Mail that some of its recipients refuse."""

import pytest

from headway.alerts.mail import Email
from headway.alerts.own_alarm import OwnAlarm
from tests.incidents.bench import CALM, STALLED, finding, on_both_stores

STORY = ["shop/mail: warning", "shop/mail: critical", "shop/mail: resolved"]


@pytest.fixture
def server(smtp):
    return smtp()


def channel(server, *names):
    to = [f"{name}@example.com" for name in names]
    return (
        f'[alerts.m]\nkind = "email"\nurl = "{server[1]["url"]}"\nfrom = "h@example.com"\nto = {to}'
    )


@on_both_stores
def test_a_deferred_recipient_gets_it_all_later_and_holds_nobody_up(bench, server):
    mailbox, config = server[0], channel(server, "ann", "full", "nobody")
    bench.start(config)
    bench.poll(3, mail=finding("stalled", "warning"))
    bench.poll(2, mail=STALLED)
    assert (mailbox.subjects("ann"), mailbox.subjects("full")) == (STORY[:2], [])
    bench.start(config)
    bench.poll(1, mail=STALLED)
    del mailbox.refusals["full"]
    bench.poll(CALM + 30, mail=None)
    assert mailbox.subjects("ann") == mailbox.subjects("full") == STORY
    assert bench.actions.counts().outbox_pending == 0


def test_recipients_who_all_fall_behind_keep_their_order(bench, server):
    mailbox = server[0]
    bench.start(channel(server, "ann", "full", "bob"))
    bench.poll(3, mail=finding("stalled", "warning"))
    mailbox.refusals |= {"ann": "451 later", "bob": "550 gone"}
    bench.poll(2, mail=STALLED)
    mailbox.refusals = {"bob": "550 gone"}
    bench.poll(CALM + 30, mail=None)
    assert mailbox.subjects("ann") == mailbox.subjects("full") == STORY
    assert bench.actions.counts().outbox_pending == 0


def test_a_recipient_who_leaves_the_config_is_owed_nothing(bench, server):
    bench.start(channel(server, "ann", "full"))
    bench.poll(3, mail=STALLED)
    server[0].refusals.clear()
    bench.start(channel(server, "ann"))
    bench.poll(3, mail=STALLED)
    assert (server[0].subjects("full"), bench.actions.counts().outbox_pending) == ([], 0)


def test_the_alert_about_headway_itself_reaches_each_recipient_once(server):
    mailbox, settings = server
    to = ("ann@example.com", "full@example.com", "nobody@example.com")
    alarm = OwnAlarm(Email(kind="email", **settings | {"to": to}), lambda: ["it is stuck"], "", 0)
    alarm.step()
    alarm.step()
    del mailbox.refusals["full"]
    alarm.step()
    alarm.step()
    assert mailbox.subjects("ann") == mailbox.subjects("full") == ["headway/self: critical"]
