import json
from contextlib import closing

import redis

from headway.sources.celery.dead import MARK
from headway.sources.celery.settings import DEAD, CelerySettings
from headway.sources.redis.link import Link
from headway.writers import open_writer
from headway.writers.redis import FRONT, run


def test_a_script_reads_no_more_than_8_mb_of_a_list(redis_server):
    with redis.Redis.from_url(redis_server.url) as db, closing(Link(redis_server.url, 20)) as link:
        db.lpush("mail", *["x" * 1_000_000] * 20)
        assert [run(link, f"{FRONT}return #front(KEYS[1], {n})", ["mail"]) for n in (3, 99)] == [
            3,
            8,
        ]


def test_large_dead_messages_are_read_a_few_at_a_time(redis_server):
    with redis.Redis.from_url(redis_server.url) as db:
        for number in range(20):
            headers = {
                "id": f"j{number}",
                "task": "send",
                MARK: {"at": 1.8e9, "attempts": 5, "reason": "It fails."},
            }
            message = {"body": "x" * 1_000_000, "headers": headers, "properties": {}}
            db.lpush(f"{DEAD}mail", json.dumps(message))
        with closing(
            open_writer(CelerySettings(kind="celery", url=redis_server.url), 20)
        ) as writer:
            assert [job.id for job in writer.dead("mail", 50)] == [f"j{19 - n}" for n in range(20)]
        assert db.info("commandstats")["cmdstat_lrange"]["calls"] >= 20 / 4
