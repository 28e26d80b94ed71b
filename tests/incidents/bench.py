"""The real incidents, outbox and channels, given verdicts and the time by the test."""

import pytest

from headway.config.load import load_config
from headway.crons.service import CronService
from headway.engine.verdict import unknown_verdicts
from headway.incidents.actions import IncidentActions
from headway.model.causes import row_of
from headway.model.status import Basis, Finding, QueueStatus, SourceStatus, Verdicts
from headway.monitor.alerting import Alerting
from headway.store.incidents.views import IncidentQuery

on_both_stores = pytest.mark.parametrize("store", ["sqlite", "postgres"], indirect=True)

SOURCE = '[sources.shop]\nkind = "sql"\nurl = "sqlite:///jobs.db"\ntable = "jobs"\n'
LIMITS = '[queues."shop/*"]\nwait = { warn = "4s", critical = "8s" }\n'
CALM = 12
"""Enough polls for any hold under LIMITS."""


def finding(cause, status="critical", subject=None, **basis):
    if row_of(cause).family == "slowness":
        basis.setdefault("limit", "wait")
    if cause == "bad_worker":
        basis.setdefault("worker", subject)
    return Finding(cause, status, f"It is {cause}.", "Mend it.", subject, basis=Basis(**basis))


def verdict(queue_id, *findings):
    status, cause = (findings[0].status, findings[0].cause) if findings else ("ok", "flowing")
    return QueueStatus(id=queue_id, status=status, cause=cause, summary="Fine.", findings=findings)


STALLED = finding("stalled")
MAIL_API = finding("dependency", subject="mail-api")


class Bench:
    """One poll a second of the source "shop", and the webhook "ops"."""

    def __init__(self, store, folder, receiver):
        self.store, self.folder, self.receiver = store, folder, receiver
        self.actions = IncidentActions(store)
        self.now = 1_800_000_000.0
        self.crons = None
        self.start()

    def start(
        self,
        more="",
        *,
        ops="",
        limits=LIMITS,
        source=SOURCE,
        urls=(),
        path="/ops",
        redis=None,
        poll="1s",
    ):
        """Start the monitor afresh, with nothing but the store to go on."""
        file = self.folder / "headway.toml"
        file.write_text(
            f'[server]\npoll = "{poll}"\n{source}\n{limits}\n{more}\n'
            f'[alerts.ops]\nkind = "webhook"\nurl = "{self.receiver.url}{path}"\n{ops}'
        )
        self.config = load_config(file, urls)
        if self.crons:
            self.crons.stop()
        self.crons = CronService(self.store, self.config.crons, redis_url=redis, ping_key=None)
        self.alerting = Alerting(self.config, self.store, self.crons)

    def poll(self, times=1, **queues):
        """Each queue is given a finding, a list of them, or None."""
        found = tuple(
            verdict(f"shop/{name}", *(each if isinstance(each, list) else filter(None, [each])))
            for name, each in queues.items()
        )
        self.feed(times, Verdicts(SourceStatus("shop", "sql", "ok"), found, 0))

    def unreadable(self, times, *queues, source="shop"):
        ids = [f"{source}/{name}" for name in queues]
        self.feed(times, unknown_verdicts(source, "sql", ids, "connection refused", 0))

    def feed(self, times=1, *verdicts):
        for _ in range(times):
            self.now += 1
            self.alerting.hand(verdicts, [v.source.name for v in verdicts] or self.config.sources)
            self.alerting.weigh(self.now)
            for sender in self.alerting.senders.values():
                while not sender.deliver(self.now):
                    pass

    def bodies(self, path="/ops"):
        return [taken.json for taken in self.receiver.taken if taken.path == path]

    def told(self, path="/ops"):
        return [
            " ".join(map(b.get, ("event", "target", "status", "cause"))) for b in self.bodies(path)
        ]

    def events(self, path="/ops"):
        return [body["event"] for body in self.bodies(path)]

    def incidents(self, **query):
        return self.actions.page(IncidentQuery(**query), self.now).incidents

    def detail(self, incident_id=1):
        return self.actions.detail(incident_id, self.now)

    def timeline(self, kind, incident_id=1):
        return [entry.text for entry in self.detail(incident_id).timeline if entry.kind == kind]
