"""A stand-in for the server that decodes reports as the real one does, and keeps them."""

import threading
from collections import Counter
from contextlib import suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import msgspec

from headway.engine.observe.flow import _tasks
from headway.model.reports import MAX_BODY, Envelope
from headway.model.samples import add_tasks
from tests.support.waiting import until


class Collector(ThreadingHTTPServer):
    def __init__(self):
        super().__init__(("127.0.0.1", 0), Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.status = 204
        """What it answers. With None it never does."""
        self.requests, self.refusals, self.received, self.stored = [], [], [], {}
        self.closing = threading.Event()

    def __enter__(self):
        threading.Thread(target=self.serve_forever, args=(0.02,), daemon=True).start()
        return self

    def __exit__(self, *_):
        self.closing.set()
        self.shutdown()
        self.server_close()

    @property
    def reports(self):
        return list(self.stored.values())

    def tallies(self, queue):
        return [report.queues[queue] for report in self.reports if queue in report.queues]

    def total(self, queue, counter):
        return sum(getattr(tally, counter) for tally in self.tallies(queue))

    def counts(self, queue):
        names = ("enqueued", "started", "first_starts", "succeeded", "done", "failed", "dead")
        return {name: total for name in names if (total := self.total(queue, name))}

    def buckets(self, queue, field):
        return sum((Counter(getattr(tally, field)) for tally in self.tallies(queue)), Counter())

    def task_runs(self, queue):
        """Each task's run times, as the engine takes them from the reports."""
        flows = add_tasks(_tasks(tally) for tally in self.tallies(queue))
        return {name: flow.runs for name, flow in flows.items()}

    def outcomes(self, queue, field):
        found = {}
        for tally in self.tallies(queue):
            for name, (passes, failures) in getattr(tally, field).items():
                before = found.get(name, (0, 0))
                found[name] = (before[0] + passes, before[1] + failures)
        return found

    def failures(self, queue):
        """Each job's latest failure, by its id."""
        every = [failure for tally in self.tallies(queue) for failure in tally.failures]
        return {failure.id: failure for failure in sorted(every, key=lambda one: one.attempt)}

    def recovered(self, queue):
        return [job_id for tally in self.tallies(queue) for job_id in tally.recovered]

    def running(self):
        return [job for report in self.reports for job in report.running]

    def ends(self, end):
        return [report for report in self.reports if report.end == end]

    def wait_for(self, queue, **counts):
        until(lambda: self.counts(queue) == counts, 30, lambda: self.counts(queue))


class Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"

    def handle(self):
        with suppress(ConnectionError):
            super().handle()

    def do_POST(self):
        server, status = self.server, self.server.status
        size = int(self.headers["Content-Length"])
        if len(body := self.rfile.read(size)) < size:
            return
        try:
            assert len(body) <= MAX_BODY
            reports = msgspec.json.decode(body, type=Envelope).reports
        except (AssertionError, msgspec.DecodeError) as error:
            server.refusals.append(repr(error))
            reports, status = [], 400
        server.received += reports
        if status == 204:
            for report in reports:
                server.stored.setdefault((report.process, report.seq), report)
        server.requests.append((self.path, self.headers, body))
        if status is None:
            server.closing.wait()
            return
        self.send_response(status)
        self.send_header("Content-Length", "0")
        self.end_headers()

    def log_message(self, *_):
        pass
