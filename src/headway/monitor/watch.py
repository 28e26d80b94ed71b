"""Keeps a poller running for every source, and has their readings judged."""

import time
from contextlib import suppress
from queue import Empty, SimpleQueue

from headway.config.load import SDK_SOURCE, Config
from headway.model.samples import Sample
from headway.model.status import Verdicts
from headway.monitor.judge import Judge
from headway.monitor.pollers import Poll, Poller, SourcePoller, UrlPoller, suffixes
from headway.monitor.writing import Writing
from headway.sources.base import SourceSettings, Unreadable


class Watch:
    def __init__(self, config: Config, judge: Judge, writing: Writing | None = None) -> None:
        """Without `writing` it only reads."""
        self._writing = writing
        self._poll = config.server.poll
        self._judge = judge
        self._polls: SimpleQueue[Poll | None] = SimpleQueue()
        self._sources: dict[str, SourcePoller] = {}
        self._urls = [
            UrlPoller(url, suffix, self._poll, self._polls.put)
            for url, suffix in suffixes(config.urls).items()
        ]
        self._judged: set[str] = set()
        self._sdk_due = 0.0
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
        return [*names, SDK_SOURCE] if self._judge.has_sdk_queues() else names

    def awaited(self) -> list[Verdicts]:
        """Unknown verdicts for the sources that have not answered yet."""
        return [
            self._judge.unreadable(poller.name, poller.kind, "no answer yet", time.time())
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

    def judge(self, polls: list[Poll]) -> tuple[list[Verdicts], dict[str, Sample]]:
        """The new verdicts, and the new sample of each queue."""
        verdicts = []
        for poll in polls:
            poller, result = poll.poller, poll.result
            if isinstance(result, dict):
                assert isinstance(poller, UrlPoller)
                self._adopt(poller, result)
            elif not isinstance(result, Unreadable):
                if self._writing:
                    result = self._writing.amend(poller.name, result, poll.at)
                verdicts.append(self._judge.read(poller.name, result, poll.at))
            elif poller in self._pollers():
                now = time.time()
                verdicts.append(self._judge.unreadable(poller.name, poller.kind, str(result), now))
        self._judged.update(each.source.name for each in verdicts)
        if time.monotonic() >= self._sdk_due:
            self._sdk_due = time.monotonic() + 0.9 * self._poll
            verdicts += self._judge.read_sdk_queues(time.time())
        self._direct_pollers()
        return verdicts, self._judge.take_samples()

    def _pollers(self) -> list[Poller]:
        """A bare URL is shown as a source of its own only until something is found there."""
        return [*self._sources.values(), *(url for url in self._urls if not url.found)]

    def _add(self, name: str, settings: SourceSettings) -> SourcePoller:
        poller = self._sources[name] = SourcePoller(name, settings, self._poll, self._polls.put)
        poller.named = self._judge.add_source(name, settings.kind)
        if self._writing:
            poller.leave_out(self._writing.add_source(name, settings))
        return poller

    def _adopt(self, url: UrlPoller, found: dict[str, SourceSettings]) -> None:
        new = {name: settings for name, settings in found.items() if settings.kind not in url.found}
        for name, settings in new.items():
            name += url.suffix
            self._add(f"{name}-url" if name in self._sources else name, settings).start()
            url.found.add(settings.kind)

    def _direct_pollers(self) -> None:
        named, missing_kinds = self._judge.named_by_reports()
        for name, poller in self._sources.items():
            if extra := named.get(name, set()).difference(poller.named):
                poller.named = {*poller.named, *extra}
        for url in self._urls:
            url.hurry = missing_kinds
