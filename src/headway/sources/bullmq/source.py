"""BullMQ on Redis. It keeps Bull's keys and adds to them: the map is in bull/source.py."""

from headway.sources.bull.source import BullSource


class BullMqSource(BullSource):
    kind = "bullmq"
