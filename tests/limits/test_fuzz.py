"""Our own parsers on seeded, damaged input. `make chaos` runs many more cases."""

import json
import os
import random
from contextlib import suppress

import msgspec
import pytest

from headway.config.load import Config
from headway.crons.crontab import read_crontab
from headway.engine.engine import Inputs, SourceRead
from headway.engine.observe.registry import ProcessRegistry
from headway.model.durations import LONGEST, parse_duration
from headway.model.processes import Received
from headway.model.readings import QueueReading, Reading
from headway.model.reports import Envelope, Report
from headway.model.samples import Sample
from headway.model.status import Verdicts
from headway.monitor.watch import engine_for
from headway.sources import kind_of
from tests.sources.conftest import app, rq_apps
from tests.support.processes import ROOT

__all__ = ["app", "rq_apps"]

CASES = int(os.environ.get("FUZZ_CASES", "2000"))
ODD = [
    *(None, True, 0, -1, 1, 2**40, 2**63, 10**30, -1e11, 1e11, 1e308, 1e-320),
    *(
        "",
        "x",
        "~",
        "\0",
        "\ud800",
        "é" * 255,
        "9" * 400,
        "NaN",
        "inf",
        "0001-01-01",
        "9999-12-31T23:59:59-23:59",
    ),
    *([], {}, [[]], [None], {"": {}}, [0, 0], ["a", {}]),
]
REPORT = {
    "process": "p",
    "since": 0,
    "at": 1,
    "system": "celery",
    "worker": "w",
    "parent": None,
    "serves": ["mail"],
    "slots": 2,
    "holds": ["1"],
    "end": None,
    "running": [
        {
            "queue": "mail",
            "id": "1",
            "started_at": 0.5,
            "attempt": 2,
            "dependency": "api",
            "stack": ["f"],
        }
    ],
    "queues": {
        "mail": {
            "enqueued": 1,
            "started": 3,
            "first_starts": 2,
            "succeeded": 1,
            "succeeded_at": 0.9,
            "done": 1,
            "failed": 2,
            "dead": 1,
            "waits": {"3": 1},
            "runs": {"9": 1},
            "recovered": ["4"],
            "tasks": {"send": [1, 2]},
            "dependencies": {"api": [1, 2]},
            "failures": [
                {
                    "id": "2",
                    "error": "E",
                    "count": 2,
                    "attempt": 7,
                    "task": "send",
                    "dependency": "api",
                    "final": False,
                    "at": 0.7,
                }
            ],
        }
    },
}


def damaged(value, chance):
    """With something odd in place of one part."""
    if isinstance(value, dict) and value and chance.random() < 0.95:
        key = chance.choice(list(value))
        return value | {key: damaged(value[key], chance)}
    if isinstance(value, list) and value and chance.random() < 0.9:
        at = chance.randrange(len(value))
        return [*value[:at], damaged(value[at], chance), *value[at + 1 :]]
    return chance.choice(ODD)


def garbled(text, chance, pieces):
    for _ in range(chance.randint(1, 4)):
        at = chance.randint(0, len(text))
        text = text[:at] + chance.choice(pieces) + text[at + chance.randint(0, 3) :]
    return text


def test_any_report_that_is_accepted_gives_a_verdict_that_can_be_stored():
    chance, accepted = random.Random(1), 0
    for case in range(CASES):
        if case % 25 == 0:
            engine = engine_for(Config(), ProcessRegistry((), 1e9))
            engine.add_source("shop", kind_of("celery"))
        now, report = 1e9 + 20 * case, damaged(REPORT | {"seq": case}, chance)
        with suppress(ValueError):
            body = json.dumps({"sent_at": 1, "reports": [report]}).encode()
            [report] = msgspec.json.decode(body, type=Envelope).reports
        if not isinstance(report, Report):
            continue
        accepted += 1
        read = SourceRead("shop", now, Reading((QueueReading("mail"),)))
        out = engine.step(Inputs([read], [Received(report, now, 1)]), now)
        for value, kind in ((out.verdicts, list[Verdicts]), (out.samples, dict[str, Sample])):
            msgspec.msgpack.decode(msgspec.msgpack.encode(value), type=kind)
    assert CASES / 10 < accepted < CASES / 2


@pytest.mark.slow
@pytest.mark.parametrize(
    "app", ["celery", "rq", "dramatiq", "bullmq", "bull", "sidekiq"], indirect=True
)
def test_no_message_in_a_broker_stops_a_read(app):
    """One value at a time is damaged, of all that the real library has written."""
    app.back_off("mail")
    app.enqueue("mail")
    app.enqueue("mail", delay=3600)
    chance, client, watch = random.Random(2), app.redis, app.watch()
    watch()
    kept = {key: (client.type(key), client.dump(key)) for key in sorted(client.keys())}
    keys = [key for key, (kind, _) in kept.items() if kind in (b"list", b"hash", b"zset")]

    def spoilt(raw):
        try:
            value = damaged(json.loads(raw), chance)
        except ValueError:
            value = chance.choice(ODD)
        return (value if isinstance(value, str) else json.dumps(value)).encode(errors="replace")

    for _ in range(CASES // 8):
        key = chance.choice(keys)
        kind, whole = kept[key]
        if kind == b"list":
            client.lset(key, 0, spoilt(client.lindex(key, 0)))
        elif kind == b"hash":
            field, raw = chance.choice(sorted(client.hgetall(key).items()))
            client.hset(key, field, spoilt(raw))
        else:
            score = chance.choice([0, -1, 1e18, 1e308, "inf", "-inf"])
            client.zadd(key, {spoilt(client.zrange(key, 0, 0)[0]): score})
        fresh = app.watch()
        assert "mail" in fresh.all()
        fresh.source.close()
        client.restore(key, 0, whole, replace=True)


def test_a_duration_is_in_range_or_refused():
    chance, pieces, read = (
        random.Random(3),
        [*"0123456789.smhd -+e", "ms", "٣", "\n", "9" * 30, ""],
        0,
    )
    for _ in range(CASES):
        with suppress(ValueError):
            assert 0 < parse_duration(garbled("1h30m", chance, pieces)) <= LONGEST
            read += 1
    assert 0 < read < CASES


@pytest.mark.parametrize("name", ["user", "system"])
def test_any_crontab_can_be_read(name):
    sample = (ROOT / f"tests/crons/samples/{name}.crontab").read_text()
    chance, pieces = (
        random.Random(4),
        [*"*/-,%\\\"'=#@ \t\r\n\0", "99", "L", "é", "CRON_TZ=", "\ufeff"],
    )
    found = set()
    for _ in range(CASES // 4):
        text = garbled(sample, chance, pieces)
        found.add(len(read_crontab(text, system=name == "system", zone="UTC", headway="h").jobs))
    assert len(found) > 1
