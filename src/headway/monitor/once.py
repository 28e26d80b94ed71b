"""A short watch with no store and no SDK reports, for `headway check`."""

import time

from headway.config.load import Config
from headway.engine.engine import Inputs
from headway.engine.observe.registry import ProcessRegistry
from headway.model.status import StatusDocument, Verdicts
from headway.monitor.document import status_document
from headway.monitor.watch import Watch, engine_for


def watch_once(config: Config, seconds: float) -> StatusDocument:
    """Watch each source for that long from its first answer, or until it proves unreadable."""
    watch = Watch(config, engine_for(config, ProcessRegistry((), time.time())))
    latest: dict[str, Verdicts] = {}
    first_at: dict[str, float] = {}
    enough = max(seconds, 3 * config.server.poll) - config.server.poll / 4
    done: set[str] = set()
    watch.start()
    try:
        while not done.issuperset(watch.names()):
            for verdicts in watch.step(watch.collect(), Inputs()).verdicts:
                name, now = verdicts.source.name, time.monotonic()
                latest[name] = verdicts
                if now - first_at.setdefault(name, now) >= enough or verdicts.source.error:
                    done.add(name)
    finally:
        watch.stop()
    return status_document([latest[name] for name in watch.names()], [], time.time())
