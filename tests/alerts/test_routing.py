import email.policy

import pytest

from headway.alerts.webhook import Webhook
from headway.crons.messages import Finish
from headway.incidents.assessments import of_scheduler
from headway.model.schedulers import SchedulerStatus
from headway.model.settings import UnusableInput
from headway.monitor.labeller import Labeller
from tests.incidents.bench import CALM, STALLED, finding

LABELLED = """
[queues."*"]
labels = { env = "prod" }
runbook = "https://wiki.example.com/all"
[queues."shop/mail"]
labels = { team = "growth" }
runbook = "https://wiki.example.com/mail?a=1&b=|"
[tasks."bill*"]
labels = { team = "money" }
runbook = "https://wiki.example.com/bills"
[crons.backup]
labels = { team = "growth" }
"""


def channel(bench, name, keys, kind="webhook"):
    return f'[alerts.{name}]\nkind = "{kind}"\nurl = "{bench.receiver.url}/{name}"\n{keys}\n'


def test_channels_route_by_labels_and_causes(bench):
    more = channel(bench, "growth", 'labels = { team = "growth", env = "prod" }')
    more += channel(bench, "money", 'labels = { team = "money" }\ncauses = ["failing"]')
    more += channel(bench, "stalls", 'causes = ["stalled"]\nqueues = ["shop/s*"]')
    bench.start(LABELLED + more)
    bench.crons.ledger.finish("backup", "1", Finish("failed"), bench.now)
    bills = finding("failing", subject="KeyError", task="billing.run")
    bench.poll(2, mail=STALLED, sms=STALLED, orders=bills, spam=finding("hung", task="billing.run"))
    bench.unreadable(4, "mail", "sms", "orders", "spam")

    def targets(path):
        return [body["target"] for body in bench.bodies(path)]

    assert targets("/growth") == ["cron/backup", "shop/mail", "shop/*"]
    assert (targets("/money"), targets("/stalls")) == (["shop/orders"], ["shop/sms"])
    told = {body["target"]: (body["runbook"][25:], body["labels"]) for body in bench.bodies()}
    assert told["shop/orders"] == ("bills", {"env": "prod", "team": "money"})
    assert told["cron/backup"] == ("all", {"env": "prod", "team": "growth"})
    assert told["shop/sms"] == ("all", {"env": "prod"})


def test_a_channel_is_told_of_the_end_though_the_cause_has_left_its_list(bench):
    bench.start(ops='causes = ["stalled"]')
    bench.poll(2, mail=STALLED)
    bench.poll(4, mail=finding("failing", subject="KeyError"))
    bench.poll(CALM, mail=None)
    assert bench.events() == ["opened", "resolved"]


def test_each_kind_of_channel_has_the_runbook_and_labels(bench, smtp):
    mailbox, mail = smtp()
    more = channel(bench, "chat", "", "slack") + channel(
        bench, "pd", 'routing_key = "k"', "pagerduty"
    )
    more += '[alerts.mail]\nkind = "email"\n' + "".join(f'{k} = "{v}"\n' for k, v in mail.items())
    bench.start(LABELLED + more)
    bench.poll(2, mail=STALLED)
    url, labels = "https://wiki.example.com/mail?a=1&b=|", "Labels: env=prod, team=growth"
    *_, details, links = bench.bodies("/chat")[0]["blocks"]
    assert details["text"]["text"].endswith(labels)
    assert links["elements"][1]["text"] == "<https://wiki.example.com/mail?a=1&amp;b=%7C|Runbook>"
    [page] = bench.bodies("/pd")
    assert page["links"][1] == {"href": url, "text": "Runbook"}
    assert page["payload"]["custom_details"]["labels"] == {"env": "prod", "team": "growth"}
    letter = email.message_from_bytes(mailbox.taken[0].content, policy=email.policy.default)
    assert [labels, f"Runbook: {url}"] == letter.get_content().splitlines()[-4:-2]


@pytest.mark.parametrize(
    ("more", "ops", "fault"),
    [
        ("", 'causes = ["dead jobs"]', 'did you mean "dead_jobs"'),
        ("", 'causes = ["idle"]', "is not a cause of an incident"),
        ("", "causes = []", "causes: is empty"),
        ("", "rate = { messages = 0 }", "rate.messages"),
        ("", "labels = { team = 1 }", "ops.labels: Expected text"),
        ('[tasks.a]\nrunbook = "javascript:alert(1)"', "", "tasks.a.runbook: must be a link"),
        ('[queues."*"]\nrunbook = "wiki/mail"', "", "runbook: must be a link"),
        ('[crons.a]\nlabels = { "my team" = "x" }', "", "is not a label's name"),
        ('[crons.a]\nlabels = { team = "a\\nb" }', "", "must be one line"),
    ],
)
def test_settings_that_cannot_work_are_refused(bench, more, ops, fault):
    with pytest.raises(UnusableInput, match=fault):
        bench.start(more, ops=ops)


def test_a_crons_channel_hears_that_its_scheduler_is_silent(bench):
    bench.start(LABELLED + '[crons.other]\nlabels = { team = "ops" }')
    status = SchedulerStatus(
        name="beat",
        kind="celery",
        status="critical",
        summary="It is silent.",
        cause="scheduler_silent",
        missed=("backup",),
        missed_count=1,
    )
    problem = Labeller(bench.config, bench.crons).label(of_scheduler(status), {}).problem

    def misfit(**keys):
        return Webhook(kind="webhook", url="", **keys).misfit("scheduler/beat", problem)

    assert misfit(queues=("cron/backup",), labels={"team": "growth"}) is None
    assert (misfit(queues=("cron/other",)), misfit(labels={"team": "ops"})) == ("queues", "labels")
