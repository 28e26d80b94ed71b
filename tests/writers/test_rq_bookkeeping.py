"""Headway's moves must leave RQ as RQ's own would. Each story is told both ways, and compared."""

import time
from contextlib import closing

import pytest
import redis
from rq import Queue, RateLimit, Retry, SimpleWorker
from rq.job import Dependency
from rq.webhook import Webhook

from headway.model.quarantine import Order
from headway.sources.rq.settings import RqSettings
from headway.writers import open_writer
from headway.writers.base import Refused

FAILS = "tests.sdk.rq_jobs.broken"
ONE_AT_A_TIME = RateLimit("mail-api", 1)
POISON = Order("mail", "poison", "It keeps failing.")


class Site:
    def __init__(self, server, database):
        url = f"redis://127.0.0.1:{server.port}/{database}"
        self.redis = redis.Redis.from_url(url)
        self.mail, self.other = (Queue(name, connection=self.redis) for name in ("mail", "other"))
        self.writer = open_writer(RqSettings(kind="rq", url=url), 20)

    def close(self):
        self.writer.close()
        self.redis.close()

    def run_one(self):
        taken = Queue.dequeue_any([self.mail], None, connection=self.redis)
        SimpleWorker([self.mail], connection=self.redis).execute_job(*taken)

    def books(self):
        """Every job's status, and who is in which list, registry and limiter."""
        found, db = {}, self.redis
        for key in map(bytes.decode, db.keys()):
            kind = db.type(key)
            if key.startswith("rq:job:") and kind == b"hash":
                found[key] = db.hget(key, "status").decode()
            elif key.startswith(("rq:queue:", "rq:job:", "rq:rl", "rq:failed:", "rq:deferred:")):
                members = db.sort(key, by="nosort") if kind == b"list" else None
                found[key] = (
                    db.hgetall(key) if kind == b"hash" else members or db.sort(key, alpha=True)
                )
        return {key: value for key, value in found.items() if not key.endswith(":intermediate")}


@pytest.fixture
def sites(redis_server):
    with closing(Site(redis_server, 0)) as by_rq, closing(Site(redis_server, 1)) as by_headway:
        yield by_rq, by_headway


@pytest.mark.parametrize("limit", [None, ONE_AT_A_TIME], ids=["free", "limited"])
def test_quarantine_is_a_last_failure(sites, limit):
    by_rq, by_headway = sites
    for site in sites:
        poison = site.mail.enqueue(FAILS, 1, job_id="poison", retry=Retry(1), rate_limit=limit)
        site.run_one()
        slow = site.other.enqueue("time.time", job_id="slow")
        site.other.enqueue("time.time", job_id="next", rate_limit=limit)
        for job_id, depends_on, options in [
            ("strict", poison, {}),
            ("lenient", Dependency([poison], allow_failure=True, enqueue_at_front=True), {}),
            ("limited", Dependency([poison], allow_failure=True), {"rate_limit": ONE_AT_A_TIME}),
            ("patient", Dependency([poison, slow], allow_failure=True), {}),
        ]:
            site.other.enqueue("time.time", job_id=job_id, depends_on=depends_on, **options)
    by_rq.run_one()
    assert by_headway.writer.quarantine(POISON, time.time())
    books = by_headway.books()
    assert books == by_rq.books()
    statuses = [books[f"rq:job:{each}"] for each in ("next", "lenient", "strict", "patient")]
    assert statuses == ["queued", "queued", "deferred", "deferred"]


@pytest.mark.parametrize(("is_slot_taken", "status"), [(True, "rate_limited"), (False, "queued")])
def test_a_release_waits_for_the_rate_limiter(sites, is_slot_taken, status):
    by_rq, by_headway = sites
    for site in sites:
        site.mail.enqueue(FAILS, 1, job_id="poison", rate_limit=ONE_AT_A_TIME)
        site.run_one()
        if is_slot_taken:
            site.mail.enqueue("time.time", job_id="next", rate_limit=ONE_AT_A_TIME)
    by_rq.mail.failed_job_registry.requeue("poison")
    assert by_headway.writer.release("mail", "poison", time.time())
    assert by_headway.books() == by_rq.books()
    assert by_headway.books()["rq:job:poison"] == status


def test_a_job_whose_failure_must_be_announced_is_left_to_a_worker(sites, redis_server):
    site = sites[0]
    webhooks = [Webhook(f"http://127.0.0.1:{redis_server.port}/", "failed")]
    site.mail.enqueue(FAILS, 1, job_id="poison", retry=Retry(5), webhooks=webhooks)
    site.run_one()
    before = site.books()
    with pytest.raises(Refused, match="has a webhook"):
        site.writer.quarantine(POISON, time.time())
    assert site.books() == before
