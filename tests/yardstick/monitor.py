"""Headway beside a world: the real engine, incident rules and alert grouping, with no store."""

from collections import deque

from msgspec import msgpack
from msgspec.structs import replace

from headway.alerts.threads import turns
from headway.alerts.webhook import Webhook
from headway.config.load import Config
from headway.config.queues import limits_for
from headway.config.server import ServerSettings
from headway.incidents.readings import of_queue, say_ending
from headway.incidents.rules import Case, advance
from headway.model.incidents import OpenIncident
from headway.model.readings import Reading
from headway.model.samples import Sample
from headway.monitor.judge import Judge
from headway.window.roster import Roster
from tests.yardstick.views import QUEUE

SOURCE = "shop"
ID = f"{SOURCE}/{QUEUE}"
CHANNEL = Webhook(kind="webhook", url="http://127.0.0.1/unused")


class Monitor:
    def __init__(self, kind, entries, poll, now):
        self._kind, self.entries = kind, entries
        self.messages = []
        self._samples, self._processes = deque(maxlen=2000), {}
        self._incident, self._incidents, self._threads = None, 0, []
        self.start(poll, now)

    def start(self, poll, now):
        """Begin afresh, knowing only what was stored."""
        self.limits = limits_for(ID, self.entries, poll)
        config = Config(ServerSettings(poll=poll), queues=self.entries)
        self._roster = Roster(self._processes.values(), now)
        self._judge = Judge(config, self._roster, self._recall)
        self._judge.add_source(SOURCE, self._kind)
        self._case = Case()
        if incident := self._incident:
            self._case = Case(problem=incident.problem, troubled_since=incident.opened_at)

    def poll(self, reading, reports, now):
        """Returns the verdict."""
        self._processes |= {p.report.process: p for p in self._roster.take(reports, now)}
        for gone in self._roster.forget(now):
            del self._processes[gone]
        [verdict] = self._judge.read(SOURCE, Reading((reading,)), now).queues
        self._samples.extend(self._judge.take_samples().values())
        self._alert(verdict, now)
        return verdict

    def _recall(self, _, after, before):
        stored = msgpack.encode([each for each in self._samples if after < each.at < before])
        return msgpack.decode(stored, type=list[Sample])

    def _alert(self, verdict, now):
        reading = of_queue(verdict, self.limits)
        self._case, _ = advance(self._case, reading, now)
        before, problem, endings = self._incident, self._case.problem, {}
        if problem:
            self._incidents += before is None
            self._incident = replace(
                before or OpenIncident(self._incidents, ID, problem, now),
                problem=problem,
                withheld="default_limits" if problem.quiet else None,
                recovering=self._case.well_since is not None,
            )
        elif before:
            self._incident, endings = None, {before.id: say_ending(reading, now - before.opened_at)}
        else:
            return
        incidents = [self._incident] if self._incident else []
        for thread, is_news in list(turns(CHANNEL, self._threads, incidents, endings, now)):
            self._threads = [] if thread.last.event == "resolved" else [thread]
            if is_news:
                self.messages.append(thread.last)
