"""Headway beside a world: the real engine, incident rules and alert grouping, with no store."""

from collections import deque

from msgspec import msgpack
from msgspec.structs import replace

from headway.alerts.threads import turns
from headway.alerts.webhook import Webhook
from headway.config.load import Config
from headway.config.queues import limits_for
from headway.config.server import ServerSettings
from headway.engine.engine import Inputs, SourceRead
from headway.engine.observe.registry import ProcessRegistry
from headway.incidents.assessments import of_queue, say_ending
from headway.incidents.rules import TargetState, advance, resumed
from headway.model.baselines import Baseline
from headway.model.incidents import OpenIncident
from headway.model.readings import Reading
from headway.model.samples import Sample
from headway.monitor.watch import engine_for
from headway.sources import kind_of
from tests.yardstick.views import QUEUE

SOURCE = "shop"
ID = f"{SOURCE}/{QUEUE}"
CHANNEL = Webhook(kind="webhook", url="http://127.0.0.1/unused")


class Monitor:
    def __init__(self, kind, entries, poll, now, kept=600):
        self._kind, self.entries = kind, entries
        self.messages = []
        self._baseline = None
        self.stored, self._processes = deque(maxlen=kept), {}
        self._incident, self._incidents, self._threads = None, 0, []
        self.start(poll, now)

    def start(self, poll, now):
        """Begin afresh, knowing only what was stored."""
        self.limits = limits_for(ID, self.entries, poll)
        config = Config(ServerSettings(poll=poll), queues=self.entries)
        registry = ProcessRegistry(self._processes.values(), now)
        self.engine = engine_for(config, registry, self)
        self.engine.add_source(SOURCE, kind_of(self._kind))
        self._state = resumed(TargetState(), self._incident)

    def stop(self):
        """A clean stop, unlike a crash, stores the baseline."""
        if baseline := self.engine.baselines().get(ID):
            self._baseline = msgpack.encode(baseline)

    def poll(self, reading, reports, now):
        """Returns the verdict."""
        out = self.engine.step(Inputs([SourceRead(SOURCE, now, Reading((reading,)))], reports), now)
        self._processes |= {process.report.process: process for process in out.changed}
        for gone in out.forgotten:
            del self._processes[gone]
        self.stored.append(out.samples[ID])
        if baseline := out.baselines.get(ID):
            self._baseline = msgpack.encode(baseline)
        [verdict] = out.verdicts[0].queues
        self._alert(verdict, now)
        return verdict

    def baseline(self, _):
        return self._baseline and msgpack.decode(self._baseline, type=Baseline)

    def samples(self, _, after, before):
        stored = msgpack.encode([each for each in self.stored if after < each.at < before])
        return msgpack.decode(stored, type=list[Sample])

    def _alert(self, verdict, now):
        assessment = of_queue(verdict, self.limits)
        self._state, _ = advance(self._state, assessment, now)
        before, problem, endings = self._incident, self._state.problem, {}
        if problem:
            self._incidents += before is None
            self._incident = replace(
                before or OpenIncident(self._incidents, ID, problem, now),
                problem=problem,
                withheld="default_limits" if problem.quiet else None,
                recovering=self._state.well_since is not None,
            )
        elif before:
            self._incident, endings = (
                None,
                {before.id: say_ending(assessment, before, now)},
            )
        else:
            return
        incidents = [self._incident] if self._incident else []
        for thread, is_news in list(turns(CHANNEL, self._threads, incidents, endings, now)):
            self._threads = [] if thread.last.event == "resolved" else [thread]
            if is_news:
                self.messages.append(thread.last)
