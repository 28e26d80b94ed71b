import time
from contextlib import suppress
from types import MappingProxyType

import redis

from tests.sources.systems.foreign import OnRedis

NO_DELAYS = "a stream has no delayed entries"


class StreamsDriver(OnRedis):
    """Its groups are named after their streams, and so are the queues."""

    kind = "streams"
    cannot = MappingProxyType(
        {
            "test_a_future_job_is_scheduled_and_then_waits_from_its_due_time": NO_DELAYS,
            "test_a_job_in_back_off_is_retrying_and_then_pending": NO_DELAYS,
            "test_a_backlog_shows_its_flow_and_a_stall_shows_none": NO_DELAYS,
            "test_lists_of_jobs_are_bounded_and_hold_no_arguments": NO_DELAYS,
            "test_a_bare_url_is_enough_and_nothing_is_written": NO_DELAYS,
            "test_jobs_that_pass_between_two_reads_are_counted_and_timed": "acks have no time",
            "test_the_latest_dead_jobs_are_listed_with_their_errors": "nothing is ever dead",
            "test_malformed_entries_and_fast_clocks_are_reported": "entries have no format",
        }
    )

    def enqueue(self, queue, entry_id="*", count=1, **options):
        with suppress(redis.ResponseError):
            self.redis.xgroup_create(queue, queue, "0", mkstream=True)
        with self.redis.pipeline(transaction=False) as pipeline:
            for _ in range(count):
                pipeline.xadd(queue, {"to": self.argument}, entry_id, **options)
            return pipeline.execute()[-1].decode()

    def hold(self, queue, count=1, group=None, consumer="w1"):
        time.sleep(0.005)  # Idle times are whole milliseconds.
        found = self.redis.xreadgroup(group or queue, consumer, {queue: ">"}, count)
        return [entry_id for _, entries in found for entry_id, _ in entries]

    def complete(self, queue, count=1):
        if ids := self.hold(queue, count):
            self.redis.xack(queue, queue, *ids)


DRIVERS = {"streams": StreamsDriver}
