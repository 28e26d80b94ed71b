"""Keeps a poller running for every source, and has their readings judged."""

import time
from contextlib import suppress
from queue import Empty, SimpleQueue

from msgspec.structs import replace

from headway import sources
from headway.config.load import Config
from headway.config.queues import is_glob
from headway.engine.engine import Engine, FailedRead, Inputs, Memory, Outputs, SourceRead
from headway.engine.observe.registry import ProcessRegistry
from headway.model.status import Verdicts
from headway.model.targets import SDK_SOURCE, Target
from headway.monitor.pollers import Poll, Poller, SourcePoller, UrlPoller, suffixes, timeout_for
from headway.monitor.writing import Writing
from headway.sources.base import SourceSettings, Unreadable


def engine_for(config: Config, registry: ProcessRegistry, memory: Memory | None = None) -> Engine:
    poll = config.server.poll
    return Engine(config.limits_of, poll, timeout_for(poll), registry, memory)


class Watch:
    def __init__(self, config: Config, engine: Engine, writing: Writing | None = None) -> None:
        """Without `writing` it only reads."""
        self._writing = writing
        self._poll = config.server.poll
        self.engine = engine
        self._configured = [Target.parse(each) for each in config.queues if not is_glob(each)]
        self._polls: SimpleQueue[Poll | None] = SimpleQueue()
        self._sources: dict[str, SourcePoller] = {}
        self._urls = [
            UrlPoller(url, suffix, self._poll, self._polls.put)
            for url, suffix in suffixes(config.urls).items()
        ]
        self._judged: set[str] = set()
        for name, settings in config.sources.items():
            self._add(name, settings)

    def start(self) -> None:
        for poller in self._pollers():
            poller.start()

    def stop(self) -> None:
        for poller in [*self._sources.values(), *self._urls]:
            poller.stop()
        self._polls.put(None)

    def names(self) -> list[str]:
        """The sources that have verdicts to show."""
        names = [poller.name for poller in self._pollers()]
        return [*names, SDK_SOURCE] if self.engine.has_sdk_queues else names

    def awaited(self) -> list[Verdicts]:
        """Unknown verdicts for the sources that have not answered yet."""
        return [
            self.engine.unknown(FailedRead(poller.name, poller.kind, "no answer yet"), time.time())
            for poller in self._pollers()
            if poller.name not in self._judged
        ]

    def collect(self, seconds: float | None = None) -> list[Poll]:
        """Wait for a poll, for one period at most, and return all that have come."""
        polls = []
        with suppress(Empty):
            polls.append(self._polls.get(timeout=max(0, min(self._poll, seconds or self._poll))))
            while True:
                polls.append(self._polls.get_nowait())
        hung = [Poll(p, time.time(), error) for p in self._pollers() if (error := p.hung())]
        # Of two polls of one source only the later counts: the earlier is stale.
        return list({poll.poller: poll for poll in [*polls, *hung] if poll}.values())

    def step(self, polls: list[Poll], inputs: Inputs) -> Outputs:
        """Hand the polls to the engine, with whatever else has come in."""
        reads: list[SourceRead | FailedRead] = []
        moved: dict[str, dict[str, float]] = {}
        for poll in polls:
            poller, result = poll.poller, poll.result
            if isinstance(result, dict):
                assert isinstance(poller, UrlPoller)
                self._adopt(poller, result)
            elif not isinstance(result, Unreadable):
                if self._writing:
                    result = self._writing.amend(poller.name, result, poll.at)
                    moved |= self._writing.moved(poller.name, result, poll.at)
                reads.append(SourceRead(poller.name, poll.at, result))
            elif poller in self._pollers():
                reads.append(FailedRead(poller.name, poller.kind, str(result), poll.interval_s))
        outputs = self.engine.step(replace(inputs, reads=reads, moved=moved), time.time())
        self._judged.update(read.source for read in reads)
        for name, poller in self._sources.items():
            poller.named = self._named(name) | outputs.look_for.get(name, set())
        for url in self._urls:
            url.hurry = outputs.has_unknown_systems
        return outputs

    def _pollers(self) -> list[Poller]:
        """A bare URL is shown as a source of its own only until something is found there."""
        return [*self._sources.values(), *(url for url in self._urls if not url.found)]

    def _named(self, source: str) -> set[str]:
        configured = {queue.name for queue in self._configured if queue.source == source}
        return configured | self.engine.in_use(source)

    def _add(self, name: str, settings: SourceSettings) -> SourcePoller:
        poller = self._sources[name] = SourcePoller(name, settings, self._poll, self._polls.put)
        poller.named = self._named(name)
        self.engine.add_source(name, sources.kind_of(settings.kind))
        if self._writing:
            poller.leave_out(self._writing.add_source(name, settings))
        return poller

    def _adopt(self, url: UrlPoller, found: dict[str, SourceSettings]) -> None:
        new = {name: settings for name, settings in found.items() if settings.kind not in url.found}
        for name, settings in new.items():
            name += url.suffix
            self._add(f"{name}-url" if name in self._sources else name, settings).start()
            url.found.add(settings.kind)
